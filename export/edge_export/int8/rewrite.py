"""The rewrite that makes PaddleSlim's model really int8.

As paddle2onnx writes it, weights stay float behind quantizers, activations are signed, ReLUs stand between
quantizers, and biases are on the wrong scale, so ONNX Runtime runs many layers in float. The rewrite lifts PaddleSlim's
ranges off that graph and writes the quantizers again where ONNX Runtime fuses them into int8 kernels.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, array, constant, inputs, name, tidy
from edge_export.convert.model_io import NORMALISED, PLANES, ModelIO
from edge_export.int8.plan import Grid, Plan, ceiling, operator
from edge_export.int8.weights import quantize_conv, quantize_matrix

# An exact sum often lies midway between two levels, which x86 rounds to the even one and Arm away from zero.
_NO_TIES = np.float32(1 + 2**-13)


@dataclass(frozen=True)
class Calibrated:
    """A float graph, and the largest magnitude that PaddleSlim allows each of its activations."""

    model: ir.Model
    ranges: dict[str, float]

    @classmethod
    def lift(cls, converted: ir.Model, original: ir.Model) -> "Calibrated":
        """Weights come from the `original` float graph, so that they are rounded once, or not at all."""
        graph, ranges = converted.graph, {}
        for node in list(graph):
            if operator(node) in ("QuantizeLinear", "DequantizeLinear"):
                source, scale = inputs(node)[0], array(node.inputs[1])
                if operator(node) == "QuantizeLinear" and array(source) is None and scale is not None:
                    ranges[NORMALISED if source.is_graph_input() else name(source)] = 127 * float(scale.item())
                node.outputs[0].replace_all_uses_with(source, replace_graph_outputs=True)
        layers = {name(inputs(node)[1]): node for node in original.graph if operator(node) in ("Conv", "MatMul")}
        for node in graph:
            if operator(node) not in ("Conv", "MatMul") or array(weight := inputs(node)[1]) is None:
                continue
            if (exact := layers.get(name(weight))) is not None:
                weight.const_value = inputs(exact)[1].const_value
                if (bias := array(exact.inputs[-1])) is not None and len(exact.inputs) == 3:
                    node.resize_inputs(3)
                    node.replace_input_with(2, constant(graph, bias))
        return cls(tidy(converted), ranges)

    @property
    def layers(self) -> list[str]:
        return conv_layers(self.model)


def conv_layers(model: ir.Model) -> list[str]:
    """The convolutions, by their weights' names."""
    return [name(inputs(node)[1]) for node in model.graph if operator(node) == "Conv"]


def rewrite(
    wrapped: ir.Model,
    ranges: Mapping[str, float],
    io: ModelIO,
    float_layers: Collection[str] = (),
    means: Mapping[str, np.ndarray] | None = None,
    limit_pairs: bool = True,
) -> ir.Model:
    """`wrapped` is a Calibrated graph inside its ModelIO. Without `limit_pairs`, sums saturate on some CPUs."""
    model = wrapped.clone()
    _Rewriter(model.graph, Plan(model.graph, ranges, float_layers), means or {}, limit_pairs).run(io)
    return tidy(model)


class _Rewriter:
    def __init__(self, graph: ir.Graph, plan: Plan, means: Mapping[str, np.ndarray], limit_pairs: bool) -> None:
        self.means = means
        self.graph, self.plan, self.grids, self.limit_pairs = graph, plan, plan.grids, limit_pairs
        self.quantized: dict[ir.Value, ir.Value] = {}

    def run(self, io: ModelIO) -> None:
        named = {name(value): value for node in self.graph for value in node.outputs}
        if io.pixels_are_quantized_input and named[NORMALISED] in self.grids:
            self.grids[named[NORMALISED]] = Grid(np.float32(1 / io.std[0]), np.uint8(io.mean[0]))
            self.quantized[named[NORMALISED]] = named[PLANES]
        for node in list(self.graph):
            self._quantize_weights(node)
            for position, value in enumerate(node.inputs):
                if value in self.quantized:
                    disguised = operator(node) == "Conv" and node not in self.plan.convs
                    node.replace_input_with(position, self._read(value, disguised))
            for output in node.outputs:
                if (grid := self.grids.get(output)) and output not in self.quantized:
                    source = output if ceiling(node) is None else inputs(node)[0]  # A quantizer's own bounds rectify.
                    scale = grid.scale / _NO_TIES if output in self.plan.sums else grid.scale
                    self.quantized[output] = add(self.graph, "QuantizeLinear", source, scale, grid.zero)

    def _read(self, value: ir.Value, disguised: bool) -> ir.Value:
        graph, grid = self.graph, self.grids[value]
        if not disguised:
            return add(graph, "DequantizeLinear", self.quantized[value], grid.scale, grid.zero)
        # Between quantizers, ONNX Runtime would round a float layer's weights itself, and coarsely.
        levels = add(graph, "Cast", self.quantized[value], to=ir.DataType.FLOAT)
        return add(graph, "Mul", add(graph, "Sub", levels, np.float32(grid.zero)), grid.scale)

    def _quantize_weights(self, node: ir.Node) -> None:
        graph, arrays = self.graph, list[Any](map(array, node.inputs))
        if node in self.plan.convs:
            input_scale, (weight, bias) = self.grids[inputs(node)[0]].scale, arrays[1:]
            is_depthwise = weight.shape[1] == 1 and node.attributes.get_int("group") == len(
                weight
            )  # Those widen first.
            means = self.means.get(name(inputs(node)[1]))
            weight, scale, bias = quantize_conv(weight, bias, input_scale, self.limit_pairs and not is_depthwise, means)
            node.replace_input_with(
                1, add(graph, "DequantizeLinear", weight, scale, np.zeros(len(scale), "i1"), axis=0)
            )
            node.replace_input_with(2, add(graph, "DequantizeLinear", bias, scale * input_scale, axis=0))
        elif operator(node) == "MatMul" and np.ndim(arrays[1]) == 2:
            # Stored as int8, run as float: it is a thousandth of the work, and its output is the answer.
            weight, scale = quantize_matrix(arrays[1])
            node.replace_input_with(1, add(graph, "Mul", add(graph, "Cast", weight, to=ir.DataType.FLOAT), scale))
