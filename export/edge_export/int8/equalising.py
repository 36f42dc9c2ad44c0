"""A scale for each channel, on kernels that take one for the whole tensor.

In a MobileNetV3 some channels are fifty times the size of others, which are then left with a few levels. The
convolution that writes a small channel can magnify it, and those that read it shrink it again, at no cost.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, array, bounds, constant, inputs, name, operator, sole_source, tidy
from edge_export.int8.calibration import Calibrated, Ranges
from edge_export.int8.channels import (
    Span,
    bias_of,
    channels_read,
    groups_of,
    is_conv,
    is_global_pool,
    span_of,
    weight_of,
)
from edge_export.int8.plan import HARD_SWISH_FLAT, HARD_SWISH_MIN
from edge_export.int8.statistics import Extremes, channel_extremes

# A channel that fires on few pictures exceeds what the calibration saw, and clipping it is far worse than rounding.
_HEADROOM, _LEAST_SCALE = 1.3, 1 / 64
# How many times less noise must reach the readers. Below it the calibration's own range is as good, and safer.
_LEAST_GAIN = 1.5
# Before a hard swish: how many levels above 0 there may be for each one below.
_SPLITS = (1, 2, 4, 8)
_SCALE_FREE = ("Relu", "Add", "MaxPool", "AveragePool", "HardSwish")


class Equalised(NamedTuple):
    model: ir.Model
    ranges: Ranges
    means: dict[str, np.ndarray]
    float_layers: set[str]


class Equaliser:
    def __init__(self, calibrated: Calibrated, images: np.ndarray) -> None:
        self._calibrated, graph = calibrated, calibrated.model.graph
        spanned = [value for span in _spans(graph) for value in span.tensors]
        gates = [node.outputs[0] for node in graph if _is_excitation(node)]
        gated = [gate.consumers()[0].outputs[0] for gate in gates]
        self._extremes = channel_extremes(calibrated.model, map(name, spanned + gates + gated), images)

    def apply(self, means: Mapping[str, np.ndarray], float_layers: Collection[str] = ()) -> Equalised:
        """A graph with the same answers within the ranges, and what the rewrite needs to know of it."""
        result = Equalised(self._calibrated.model.clone(), {**self._calibrated.ranges}, {**means}, {*float_layers})
        changes = _Changes(result, {key: _HEADROOM * one for key, one in self._extremes.items()})
        for node in list(result.model.graph):
            if _is_excitation(node):
                changes.stretch_gate(node)
        for span in list(_spans(result.model.graph)):
            changes.equalise(span)
        tidy(result.model)
        return result


def _is_gate(value: ir.Value) -> bool:
    source = value.producer()
    return source is not None and (operator(source) in ("Sigmoid", "HardSigmoid") or bounds(source) == (0, 1))


def _carried(node: ir.Node) -> list[ir.Value] | None:
    if operator(node) == "Mul" and len(gated := [one for one in inputs(node) if not _is_gate(one)]) == 1:
        return gated
    if is_global_pool(node):
        return inputs(node)[:1]
    return inputs(node) if operator(node) in _SCALE_FREE and len(node.outputs) == 1 else None


def _spans(graph: ir.Graph) -> Iterator[Span]:
    seen = set[ir.Value]()
    for node in graph:
        if is_conv(node) and node.outputs[0] not in seen and (span := span_of(node.outputs[0], _carried)):
            seen.update(span.tensors)
            swishes = [one for value in span.tensors for one in value.consumers() if operator(one) == "HardSwish"]
            is_fused = all(sole_source(inputs(one)[0]) in span.writers for one in swishes)
            if is_fused and span.readers and len({len(weight_of(conv)) for conv in span.writers}) == 1:
                yield span


def _is_excitation(node: ir.Node) -> bool:
    """A HardSigmoid between a convolution and a product that only convolutions read."""
    if operator(node) != "HardSigmoid" or (conv := sole_source(inputs(node)[0])) is None or not is_conv(conv):
        return False
    if not sole_source(node.outputs[0]) or operator(product := node.outputs[0].consumers()[0]) != "Mul":
        return False
    readers = product.outputs[0].consumers()
    widths = {channels_read(one) if is_conv(one) else None for one in readers}
    is_inner = not product.outputs[0].is_graph_output() and all(array(one) is None for one in product.inputs)
    return is_inner and widths == {len(weight_of(conv))} and sum(map(_is_gate, inputs(product))) == 1


def _only_reader(value: ir.Value) -> str | None:
    return operator(value.consumers()[0]) if sole_source(value) else None


def _by_input(conv: ir.Node) -> np.ndarray:
    """Its weights, with the channels that it reads along the first and the third axis."""
    return (weight := weight_of(conv)).reshape(groups_of(conv), -1, *weight.shape[1:])


class _Changes:
    def __init__(self, result: Equalised, extremes: Extremes) -> None:
        self._result, self._graph, self._extremes = result, result.model.graph, extremes

    def stretch_gate(self, gate: ir.Node) -> None:
        """A large channel often has a gate that stays near 0. Each gate gets all the levels, inside its convolution."""
        conv, product = inputs(gate)[0].producer(), gate.outputs[0].consumers()[0].outputs[0]
        assert conv is not None
        if name(product) not in self._result.ranges or name(inputs(conv)[1]) in self._result.float_layers:
            return
        tops = self._extremes[name(gate.outputs[0])][1].clip(_LEAST_SCALE, 1)
        slope, middle = gate.attributes.get_float("alpha", 0.2), gate.attributes.get_float("beta", 0.5)
        self._write(conv, slope / tops, middle / tops)
        self._replace(gate, self._clipped(conv.outputs[0]))
        self._extremes[name(product)] = extremes = self._extremes[name(product)] / tops
        self._result.ranges[name(product)] = float(extremes.min()), float(extremes.max())
        for reader in product.consumers():
            self._read(reader, tops)

    def equalise(self, span: Span) -> None:
        known, needed = self._result.ranges, {value: self._needed(value) for value in span.tensors}
        # A rectifier's input is never rounded, and a pooled tensor has too few values to matter.
        rounded = [one for one in span.tensors if _only_reader(one) != "Relu" and name(one) in known]
        rounded = [one for one in rounded if (by := one.producer()) and not is_global_pool(by)]
        is_float = all(name(inputs(conv)[1]) in self._result.float_layers for conv in span.writers + span.readers)
        if is_float or not rounded or len({one.shape for one in needed.values()}) > 1:
            return
        readers = [conv for conv in span.readers if inputs(conv)[0] in rounded]
        felt = sum((_by_input(conv) ** 2).sum(axis=(1, 3, 4)).ravel() for conv in readers)

        def scales_at(split: int) -> np.ndarray:
            sides = {one: np.array([[-split if _only_reader(one) == "HardSwish" else -1], [1]]) for one in rounded}
            sizes = np.array([(needed[one] * sides[one]).max(axis=0) for one in rounded]).clip(1e-12)
            return (sizes / sizes.max(axis=1, keepdims=True)).max(axis=0).clip(_LEAST_SCALE).astype(np.float32)

        def noise(scales: np.ndarray) -> float:
            return float(sum(np.ptp(needed[one] / scales) ** 2 for one in rounded) * np.sum(felt * scales**2))

        scales = min(map(scales_at, _SPLITS), key=noise)
        # The calibration's ranges can be symmetric, and the plan narrows them.
        widths = (known[name(one)][1] - max(known[name(one)][0], needed[one].min()) for one in rounded)
        if sum(width**2 for width in widths) * np.sum(felt) <= _LEAST_GAIN**2 * noise(scales):
            return
        for value, extremes in needed.items():
            known[name(value)] = float((extremes / scales).min()), float((extremes / scales).max())
        for conv in span.readers:
            self._read(conv, scales)
        for conv in span.writers:
            self._write(conv, 1 / scales)
            if _only_reader(conv.outputs[0]) == "HardSwish":
                self._open_hard_swish(conv, scales)

    def _needed(self, value: ir.Value) -> np.ndarray:
        """Each channel's least and greatest value that makes a difference."""
        low, high = self._extremes[name(value)]
        floor = {"HardSwish": HARD_SWISH_FLAT, "Relu": 0}.get(_only_reader(value) or "", -np.inf)
        if (source := value.producer()) and operator(source) == "HardSwish":
            floor = max(floor, HARD_SWISH_MIN)
        return np.stack([low.clip(floor, 0), high.clip(0)])

    def _open_hard_swish(self, writer: ir.Node, scales: np.ndarray) -> None:
        """Its factor depends on the true value, which a depthwise convolution of one weight gives back."""
        x, weight = writer.outputs[0], constant(self._graph, scales.reshape(-1, 1, 1, 1) / 6)
        (swish,) = x.consumers()
        line = add(self._graph, "Conv", x, weight, np.full_like(scales, 0.5), group=len(scales), kernel_shape=[1, 1])
        self._replace(swish, add(self._graph, "Mul", x, self._clipped(line)))
        if name(inputs(writer)[1]) in self._result.float_layers:
            self._result.float_layers.add(name(weight))

    def _clipped(self, value: ir.Value) -> ir.Value:
        gate = add(self._graph, "Clip", value, np.float32(0), np.float32(1))
        self._result.ranges[name(gate)] = 0, 1
        return gate

    def _replace(self, node: ir.Node, result: ir.Value) -> None:
        if name(result) not in self._result.ranges:
            result.name, node.outputs[0].name = name(node.outputs[0]), None
        node.outputs[0].replace_all_uses_with(result)
        self._graph.remove(node, safe=True)

    def _write(self, conv: ir.Node, factors: np.ndarray, terms: np.ndarray | float = 0) -> None:
        inputs(conv)[1].const_value = ir.tensor(weight_of(conv) * factors.reshape(-1, 1, 1, 1))
        conv.replace_input_with(2, constant(self._graph, bias_of(conv) * factors + terms))

    def _read(self, conv: ir.Node, scales: np.ndarray) -> None:
        weight, layer = _by_input(conv) * scales.reshape(groups_of(conv), 1, -1, 1, 1), inputs(conv)[1]
        layer.const_value = ir.tensor(weight.reshape(weight_of(conv).shape))
        if name(layer) in self._result.means:
            self._result.means[name(layer)] = self._result.means[name(layer)] / scales
