"""Which tensors of a float graph become int8, and on which grids."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import array, inputs, name

_KEEP_SIGN = ("MaxPool", "AveragePool", "GlobalAveragePool", "Reshape", "Flatten", "Mul", "Concat")
# Hard swish is 0 for every input below -3, and never less than -0.375.
_HARD_SWISH_FLAT, _HARD_SWISH_MIN = -3.0, -0.375


@dataclass(frozen=True)
class Grid:
    scale: np.float32
    zero: np.uint8

    @classmethod
    def spanning(cls, low: float, high: float) -> "Grid":
        scale = max(high - low, 1e-6) / 255
        return cls(np.float32(scale), np.uint8(round(-low / scale)))


def operator(node: ir.Node) -> str:
    """Its type, if it is one of ONNX's own. Another domain's `Relu` need not be one."""
    return "" if node.domain else node.op_type


def ceiling(node: ir.Node) -> float | None:
    """The upper bound of a ReLU or ReLU6. None for any other node."""
    if operator(node) == "Clip" and len(node.inputs) == 3:
        low, high = map(array, node.inputs[1:])
        if low == 0 and high is not None:
            return float(high.item())
    return np.inf if operator(node) == "Relu" else None


class Plan:
    """`ranges` has the largest magnitude of each activation that was calibrated, by its name."""

    def __init__(self, graph: ir.Graph, ranges: Mapping[str, float], float_layers: Collection[str]) -> None:
        self._graph = graph
        self._ranges = {value: ranges[name(value)] for node in graph for value in node.outputs if name(value) in ranges}
        self.convs = {node for node in graph if self._can_be_int8(node) and name(inputs(node)[1]) not in float_layers}
        # Both ends of each int8 convolution are quantized, and so are sums of quantized tensors.
        tensors = {end for node in self.convs for end in (inputs(node)[0], self._result(node))}
        self.sums: set[ir.Value] = set()
        for node in graph:
            if operator(node) == "Add" and tensors.issuperset(node.inputs) and self._result(node) in self._ranges:
                tensors.add(self._result(node))
                self.sums.add(self._result(node))
        floors = self._floors()
        self.grids = {
            value: Grid.spanning(max(-self._ranges[value], floors.get(value, -np.inf)), self._ranges[value])
            for value in tensors
        }
        self._make_sums_exact()
        for node in graph:
            if operator(node) == "MaxPool" and (grid := self.grids.get(inputs(node)[0])):
                self.grids[node.outputs[0]] = grid  # With one grid it pools the integers.

    def _can_be_int8(self, node: ir.Node) -> bool:
        if operator(node) != "Conv" or len(node.inputs) != 3 or any(array(one) is None for one in node.inputs[1:]):
            return False
        return (
            getattr(array(node.inputs[1]), "ndim", 0) == 4
            and {node.inputs[0], self._result(node)} <= self._ranges.keys()
        )

    def _result(self, node: ir.Node) -> ir.Value:
        """The node's output, or that of a rectifier that alone reads it: a quantizer there does its work."""
        output, readers = node.outputs[0], node.outputs[0].consumers()
        if len(readers) != 1 or readers[0].graph is not self._graph or (top := ceiling(readers[0])) is None:
            return output
        rectified = readers[0].outputs[0]
        if (limit := self._ranges.get(rectified, self._ranges.get(output))) is not None:
            self._ranges[rectified] = min(limit, top)
        return rectified

    def _floors(self) -> dict[ir.Value, float]:
        """Known lower bounds of activations. PaddleSlim's ranges are symmetric, which would waste half the levels."""
        floors: dict[ir.Value, float] = {}
        for node in self._graph:
            kind, output = operator(node), node.outputs[0]
            data = inputs(node)[: 1 if kind == "Reshape" else None]
            if kind == "HardSigmoid" or ceiling(node) is not None:
                floors[output] = 0.0
            elif kind == "HardSwish":
                floors[output] = _HARD_SWISH_MIN
            elif kind in _KEEP_SIGN and all(value in floors for value in data):
                floors[output] = min(floors[value] for value in data)
            elif list(map(operator, output.consumers())) == ["HardSwish"]:
                floors[output] = _HARD_SWISH_FLAT
        return floors

    def _make_sums_exact(self) -> None:
        """Widen grids a little, so that each term of a sum has a scale that is a short binary fraction of the sum's.

        An int8 addition works in float. CPUs with and without fused multiply-add would round it differently now and
        then, and later layers would magnify that. With these scales there is nothing to round.
        """
        settled = set()
        for node in reversed(self._graph):
            total = self._result(node)
            if operator(node) == "Add" and self.grids.keys() >= {total, *node.inputs}:
                for value in (value for value in (total, *inputs(node)) if value not in settled):
                    unit = np.float32(1) if value is total else self.grids[total].scale
                    mantissa, exponent = np.frexp(self.grids[value].scale / unit)
                    ratio = np.float32(np.ldexp(np.ceil(32 * mantissa) / 32, exponent))
                    self.grids[value] = Grid(ratio * unit, self.grids[value].zero)
                    settled.add(value)
