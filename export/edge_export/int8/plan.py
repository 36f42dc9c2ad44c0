"""Which tensors of a float graph become int8, and on which grids."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import array, bounds, by_name, inputs, name, operator, sole_source
from edge_export.convert.model_io import NORMALISED, ModelIO
from edge_export.int8.channels import only_reader, swish_of
from edge_export.int8.layers import gives_the_answer, is_conv, is_large_matrix, layer_name

# The least and the greatest value that each tensor's levels cover, by its name.
Ranges = dict[str, tuple[float, float]]
# These only pick and move values, so they run on the integers, and their results keep the grid.
_CARRIERS = ("MaxPool", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Split", "Slice", "Gather", "Pad")
_GATES = ("Sigmoid", "HardSigmoid")
# Hard swish is x × clip(x + 3, 0, 6) / 6. Further from 0 than the second, a sigmoid in 255 levels is 0 or 1.
HARD_SWISH_FLAT, SIGMOID_FLAT = -3.0, 6.25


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
    def __init__(self, graph: ir.Graph, ranges: Ranges, float_layers: Collection[str], io: ModelIO) -> None:
        self._graph = graph
        self._ranges = {value: ranges[name(value)] for node in graph for value in node.outputs if name(value) in ranges}
        self._ranges |= {node.outputs[0]: (0, 1) for node in graph if operator(node) in _GATES}
        self.convs = {node for node in graph if self._can_be_int8(node) and layer_name(node) not in float_layers}
        self.matrices = {node for node in graph if is_large_matrix(node) and layer_name(node) not in float_layers}
        ends = {end for node in self.convs for end in (inputs(node)[0], self._result(node))}
        self.grids = {value: Grid.spanning(*self._ranges[value]) for value in ends}
        self.carriers: dict[ir.Node, list[ir.Value]] = {}
        """Nodes that run on the integers, with the inputs that are those."""
        self.sums: set[ir.Value] = set()
        self.swishes: set[ir.Node] = set()
        for node in graph:
            self._extend(node)
        self._make_sums_exact()
        first = by_name(graph)[NORMALISED]
        is_carried = any(reader in self.carriers for reader in first.consumers())
        self.reads_pixels = io.pixels_are_quantized_input and first in self.grids and not is_carried
        """Whether the pixels, as they are, are the levels of the first tensor."""
        if self.reads_pixels:
            self.grids[first] = Grid(np.float32(1 / io.std[0]), np.uint8(io.mean[0]))

    def grids_by_name(self) -> dict[str, tuple[np.float32, np.uint8]]:
        """The scale and the zero point of each tensor that is rounded."""
        return {name(value): (grid.scale, grid.zero) for value, grid in self.grids.items()}

    def _can_be_int8(self, node: ir.Node) -> bool:
        is_calibrated = is_conv(node) and {node.inputs[0], self._result(node)} <= self._ranges.keys()
        return is_calibrated and not gives_the_answer(node)

    def _result(self, node: ir.Node) -> ir.Value:
        """The node's output, or that of a rectifier that alone reads it: a quantizer there does its work."""
        reader = only_reader(node.outputs[0])
        return reader.outputs[0] if reader and bounds(reader) else node.outputs[0]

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


def useful_range(value: ir.Value) -> tuple[float, float]:
    """The range that a tensor can take, as far as its readers can tell its values apart."""
    source = value.producer()
    if source is not None and (limits := bounds(source)):
        return limits
    if source is not None and operator(source) in _GATES:
        return 0, 1
    if swish := swish_of(value):
        return HARD_SWISH_FLAT if operator(swish) == "HardSwish" else -SIGMOID_FLAT, np.inf
    if (reader := only_reader(value)) is None:
        return -np.inf, np.inf
    if operator(reader) == "HardSigmoid" and (slope := reader.attributes.get_float("alpha", 0.2)) > 0:
        middle = reader.attributes.get_float("beta", 0.5)
        return -middle / slope, (1 - middle) / slope
    if operator(reader) == "Sigmoid":
        return -SIGMOID_FLAT, SIGMOID_FLAT
    return bounds(reader) or (-np.inf, np.inf)


def _is_plain(node: ir.Node) -> bool:
    """Not a MaxPool that also says where, nor a Pad with another value than 0."""
    if operator(node) == "Pad" and node.inputs[2:3] not in ((), (None,)):
        return (filler := array(node.inputs[2])) is not None and not filler.any()
    return operator(node) == "Split" or len(node.outputs) == 1
