"""Which tensors of a float graph become int8, and on which grids."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import array, bounds, inputs, name, operator, sole_source
from edge_export.int8.calibration import Ranges

# These only pick and move values, so they run on the integers, and their results keep the grid.
_CARRIERS = ("MaxPool", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Split", "Slice", "Gather", "Pad")
_POOLS = ("AveragePool", "GlobalAveragePool", "ReduceMean")
_GATES = ("Sigmoid", "HardSigmoid")
# Hard swish is x × clip(x + 3, 0, 6) / 6, and never less than -0.375.
HARD_SWISH_FLAT, HARD_SWISH_MIN = -3.0, -0.375


@dataclass(frozen=True)
class Grid:
    scale: np.float32
    zero: np.uint8

    @classmethod
    def spanning(cls, low: float, high: float) -> "Grid":
        low, high = min(low, 0), max(high, 0)
        scale = max(high - low, 1e-6) / 255
        return cls(np.float32(scale), np.uint8(round(-low / scale)))

    @property
    def span(self) -> tuple[float, float]:
        return -int(self.zero) * float(self.scale), (255 - int(self.zero)) * float(self.scale)

    def level(self, value: float) -> int:
        return int(np.clip(np.round(value / float(self.scale)) + int(self.zero), 0, 255))


class Plan:
    def __init__(self, graph: ir.Graph, ranges: Ranges, float_layers: Collection[str]) -> None:
        self._graph = graph
        self._ranges = {value: ranges[name(value)] for node in graph for value in node.outputs if name(value) in ranges}
        self._narrow_ranges()
        self.convs = {node for node in graph if self._can_be_int8(node) and name(inputs(node)[1]) not in float_layers}
        ends = {end for node in self.convs for end in (inputs(node)[0], self._result(node))}
        self.grids = {value: Grid.spanning(*self._ranges[value]) for value in ends}
        self.carriers: dict[ir.Node, list[ir.Value]] = {}
        """Nodes that run on the integers, with the inputs that are those."""
        self.sums: set[ir.Value] = set()
        self.swishes: set[ir.Node] = set()
        for node in graph:
            self._extend(node)
        self._make_sums_exact()

    def _can_be_int8(self, node: ir.Node) -> bool:
        if operator(node) != "Conv" or len(node.inputs) != 3 or any(array(one) is None for one in node.inputs[1:]):
            return False
        is_calibrated = {node.inputs[0], self._result(node)} <= self._ranges.keys()
        return is_calibrated and getattr(array(node.inputs[1]), "ndim", 0) == 4 and not gives_the_answer(node)

    def _result(self, node: ir.Node) -> ir.Value:
        """The node's output, or that of a rectifier that alone reads it: a quantizer there does its work."""
        output, readers = node.outputs[0], node.outputs[0].consumers()
        is_rectified = len(readers) == 1 and readers[0].graph is self._graph and bounds(readers[0])
        return readers[0].outputs[0] if is_rectified else output

    def _narrow_ranges(self) -> None:
        """To what each operator can give. PaddleSlim's ranges are symmetric, which would waste half the levels."""
        known: dict[ir.Value, tuple[float, float]] = {}
        for node in self._graph:
            kind, output = operator(node), node.outputs[0]
            data = inputs(node)[: None if kind in ("Mul", "Concat") else 1]
            if limits := bounds(node):
                known[output] = limits
                if output not in self._ranges and data[0] in self._ranges:
                    self._ranges[output] = self._ranges[data[0]]
            elif kind in _GATES:
                known[output] = self._ranges[output] = (0, 1)
            elif kind == "HardSwish":
                known[output] = (HARD_SWISH_MIN, np.inf)
            elif kind in (*_CARRIERS, *_POOLS, "Concat") and kind != "Pad" and all(value in known for value in data):
                known |= dict.fromkeys(node.outputs, (min(known[value][0] for value in data), np.inf))
            elif kind == "Mul" and any(known.get(value) == (0, 1) for value in data):
                known[output] = (min(0, *(known.get(value, (-np.inf,))[0] for value in data)), np.inf)
            elif list(map(operator, output.consumers())) == ["HardSwish"]:
                known[output] = (HARD_SWISH_FLAT, np.inf)
        for value in known.keys() & self._ranges.keys():
            low, high = np.clip(self._ranges[value], *known[value]).tolist()
            self._ranges[value] = low, high

    def _extend(self, node: ir.Node) -> None:
        """What reads only quantized tensors gives one too, if an int8 kernel can compute it."""
        kind, values, output = operator(node), inputs(node), node.outputs[0]
        data = values if kind in ("Add", "Mul", "Concat") else values[:1]
        if not data or not all(value in self.grids for value in data):
            return
        result = self._result(node) if kind == "Add" else output
        if kind == "Concat":
            self._join(node)
        elif bounds(node) or (kind in _CARRIERS and _is_plain(node)):
            self.carriers[node] = data
            self.grids |= dict.fromkeys(node.outputs, self.grids[data[0]])
        elif kind in ("Add", "Mul", "AveragePool", "HardSwish", *_GATES) and result in self._ranges:
            readers = list(map(operator, result.consumers()))
            if (kind in _GATES and readers != ["Mul"]) or (kind == "HardSwish" and readers == ["GlobalAveragePool"]):
                return
            self.grids[result] = Grid.spanning(*self._ranges[result])
            self.sums |= {result} if kind == "Add" else set()
            if kind == "HardSwish":
                self._align_to_hard_swish(node)

    def _join(self, node: ir.Node) -> None:
        """On a grid that holds them all. A convolution that writes only here takes it, and is rounded once."""
        spans = np.array([self.grids[value].span for value in inputs(node)])
        widest = self.grids[inputs(node)[np.argmax(spans[:, 1] - spans[:, 0])]]
        holds_all = widest.span == (spans.min(), spans.max())
        self.grids[node.outputs[0]] = grid = widest if holds_all else Grid.spanning(spans.min(), spans.max())
        for value in inputs(node):
            last = sole_source(value)
            conv = last and (sole_source(inputs(last)[0]) if bounds(last) else last)
            if conv in self.convs and (last is conv or self.grids[value].zero == grid.zero):
                self.grids[value] = grid

    def _align_to_hard_swish(self, node: ir.Node) -> None:
        """With -3 at the grid's lowest level, the factor is a Clip of the same integers."""
        low, high = self.grids[x := inputs(node)[0]].span
        zero = int(255 * -HARD_SWISH_FLAT / (high - HARD_SWISH_FLAT))
        if sole_source(x) in self.convs and zero >= 4 and high - HARD_SWISH_FLAT <= 1.5 * (high - low):
            self.grids[x] = Grid(np.float32(-HARD_SWISH_FLAT / zero), np.uint8(zero))
            self.swishes.add(node)

    def _make_sums_exact(self) -> None:
        """Widen grids a little, so that each term of a sum has a scale that is a short binary fraction of the sum's.

        An int8 addition works in float. CPUs with and without fused multiply-add would round it differently now and
        then, and later layers would magnify that. With these scales there is nothing to round.
        """
        settled = {inputs(node)[0] for node in self.swishes}
        for node in reversed(self._graph):
            total = self._result(node)
            if operator(node) == "Add" and self.grids.keys() >= {total, *node.inputs}:
                for value in (total, *map(self._origin, inputs(node))):
                    if value not in settled:
                        unit = np.float32(1) if value is total else self.grids[total].scale
                        mantissa, exponent = np.frexp(self.grids[value].scale / unit)
                        ratio = np.float32(np.ldexp(np.ceil(32 * mantissa) / 32, exponent))
                        self.grids[value] = Grid(ratio * unit, self.grids[value].zero)
                        settled.add(value)
        for node in self._graph:
            if node in self.carriers:
                self.grids |= dict.fromkeys(node.outputs, self.grids[inputs(node)[0]])
            elif operator(node) == "Concat" and node.outputs[0] in self.grids:
                is_shared = len(set(map(self.grids.get, (*inputs(node), *node.outputs)))) == 1
                self.carriers |= {node: inputs(node)} if is_shared else {}

    def _origin(self, value: ir.Value) -> ir.Value:
        """The tensor whose grid it has."""
        while (node := value.producer()) in self.carriers and node is not None:
            value = inputs(node)[0]
        return value


def gives_the_answer(layer: ir.Node) -> bool:
    """Whether no other layer and no pooling follows, to average its rounding errors out."""
    seen, waiting = set[ir.Node](), list(layer.successors())
    while waiting:
        if operator(node := waiting.pop()) in ("Conv", "MatMul", "Gemm", *_POOLS):
            return False
        waiting += set(node.successors()) - seen
        seen.update(waiting)
    return True


def _is_plain(node: ir.Node) -> bool:
    """Not a MaxPool that also says where, nor a Pad with another value than 0."""
    if operator(node) == "Pad" and node.inputs[2:3] not in ((), (None,)):
        return (filler := array(node.inputs[2])) is not None and not filler.any()
    return operator(node) == "Split" or len(node.outputs) == 1
