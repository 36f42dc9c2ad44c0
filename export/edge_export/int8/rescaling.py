"""Putting channel scales into a float graph, which then gives the same answers from better-filled tensors."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, constant, inputs, insert_after, name, operator, tidy
from edge_export.int8.channel_scales import ChannelScales
from edge_export.int8.channels import swish_of
from edge_export.int8.layers import bias_of, groups_of, layer_name, weight_by_input, weight_of
from edge_export.int8.plan import SIGMOID_FLAT, Ranges
from edge_export.int8.spans import hard_excitations, scalable_spans


def with_scales(model: ir.Model, scales: ChannelScales, float_layers: Collection[str]) -> tuple[ir.Model, Ranges]:
    """A copy that gives the same answers within the ranges, and the ranges of its tensors."""
    scaled = model.clone()
    edits = _Edits(scaled.graph, dict(scales.ranges))
    spans = list(scalable_spans(scaled.graph))
    for conv, gate, product in list(hard_excitations(scaled.graph)):
        if (tops := scales.gate_tops.get(layer_name(conv))) is not None:
            edits.stretch_gate(conv, gate, product, tops)
    for span in spans:
        if (factors := scales.factors.get(layer_name(span.writers[0]))) is None:
            continue
        for conv in span.readers:
            edits.scale_inputs(conv, factors)
        for conv in span.writers:
            swish = swish_of(conv.outputs[0])
            if swish and layer_name(conv) in float_layers:
                edits.scale_after(swish, 1 / factors)
                continue
            edits.scale_outputs(conv, 1 / factors)
            if swish:
                edits.give_true_input(swish, conv, factors)
    return tidy(scaled), edits.ranges


@dataclass(frozen=True)
class _Edits:
    """Changes to a graph, which keep the ranges of its tensors up to date."""

    graph: ir.Graph
    ranges: Ranges

    def scale_outputs(self, conv: ir.Node, factors: np.ndarray, terms: np.ndarray | float = 0) -> None:
        inputs(conv)[1].const_value = ir.tensor(weight_of(conv) * factors.reshape(-1, 1, 1, 1))
        conv.replace_input_with(2, constant(self.graph, bias_of(conv) * factors + terms))

    def scale_inputs(self, conv: ir.Node, factors: np.ndarray) -> None:
        weight = weight_by_input(conv) * factors.reshape(groups_of(conv), 1, -1, 1, 1)
        inputs(conv)[1].const_value = ir.tensor(weight.reshape(weight_of(conv).shape))

    def scale_after(self, node: ir.Node, factors: np.ndarray) -> None:
        scaled = insert_after(node.outputs[0], "Mul", factors.reshape(-1, 1, 1))
        self.ranges[name(scaled)] = self.ranges.pop(name(node.outputs[0]))

    def stretch_gate(self, conv: ir.Node, gate: ir.Value, product: ir.Value, tops: np.ndarray) -> None:
        """A large channel often has a gate that stays near 0. Each gate gets all the levels, inside its convolution."""
        node = gate.producer()
        assert node is not None
        slope, middle = node.attributes.get_float("alpha", 0.2), node.attributes.get_float("beta", 0.5)
        self.scale_outputs(conv, slope / tops, middle / tops)
        gate.replace_all_uses_with(self._unit_clip(conv.outputs[0]))
        self.graph.remove(node, safe=True)
        for reader in product.consumers():
            self.scale_inputs(reader, tops)

    def give_true_input(self, swish: ir.Node, writer: ir.Node, factors: np.ndarray) -> None:
        """A swish's gate depends on the true value, which a depthwise convolution of one weight gives back."""
        x, is_hard = writer.outputs[0], operator(swish) == "HardSwish"
        slopes, terms = (factors / 6, np.full_like(factors, 0.5)) if is_hard else (factors, np.zeros_like(factors))
        weight = ir.val(f"{layer_name(writer)}:gate", const_value=ir.tensor(slopes.reshape(-1, 1, 1, 1)))
        self.graph.register_initializer(weight)
        line = add(self.graph, "Conv", x, weight, terms, group=len(factors), kernel_shape=[1, 1])
        if is_hard:
            product = add(self.graph, "Mul", x, self._unit_clip(line))
            self.ranges[name(product)] = self.ranges.pop(name(swish.outputs[0]))
            swish.outputs[0].replace_all_uses_with(product)
            self.graph.remove(swish, safe=True)
        else:
            self.ranges[name(line)] = -SIGMOID_FLAT, SIGMOID_FLAT
            next(node for node in x.consumers() if operator(node) == "Sigmoid").replace_input_with(0, line)

    def _unit_clip(self, value: ir.Value) -> ir.Value:
        gate = add(self.graph, "Clip", value, np.float32(0), np.float32(1))
        self.ranges[name(gate)] = 0, 1
        return gate
