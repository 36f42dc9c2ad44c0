"""The rewrite that makes a calibrated model really int8.

As paddle2onnx writes PaddleSlim's model, weights stay float behind quantizers, activations are signed, ReLUs stand
between quantizers, and biases are on the wrong scale, so ONNX Runtime runs many layers in float. The rewrite takes only
the ranges, and writes the quantizers again where ONNX Runtime fuses them into int8 kernels.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, add_node, bounds, by_name, constant, inputs, insert_after, operator, tidy
from edge_export.convert.model_io import NORMALISED, PLANES
from edge_export.int8.layers import channels_read, is_conv, is_matrix, layer_name
from edge_export.int8.padding import LANES
from edge_export.int8.plan import HARD_SWISH_FLAT, Grid, Plan
from edge_export.int8.weights import RoundedLayer
from edge_train.models.cpu.matrices import multiply_in_int8

# An exact sum often lies midway between two levels, which x86 rounds to the even one and Arm away from zero.
_NO_TIES = np.float32(1 + 2**-13)


def rewrite(model: ir.Model, plan: Plan, layers: Mapping[str, RoundedLayer]) -> None:
    """Turns the float graph that the plan was made for into the int8 one."""
    matrices = {key: (layers[key].levels, layers[key].scales) for key in map(layer_name, plan.matrices)}
    _Rewriter(model.graph, plan, layers).run()
    multiply_in_int8(tidy(model), matrices)
    tidy(model)


class _Rewriter:
    def __init__(self, graph: ir.Graph, plan: Plan, layers: Mapping[str, RoundedLayer]) -> None:
        self.graph, self.plan, self.grids, self.layers = graph, plan, plan.grids, layers
        self.quantized: dict[ir.Value, ir.Value] = {}

    def run(self) -> None:
        nodes, named = list(self.graph), by_name(self.graph)
        if self.plan.reads_pixels:
            self.quantized[named[NORMALISED]] = named[PLANES]
        for node in nodes:
            if is_conv(node) or is_matrix(node):
                self._set_weights(node, self.layers[layer_name(node)])
            if node in self.plan.carriers:
                self._carry(node)
            elif node in self.plan.swishes:
                self._hard_swish(node)
            elif operator(node) == "AveragePool" and self.grids.keys() >= {*node.inputs, *node.outputs}:
                self._pool_by_convolution(node)
            for position, value in enumerate(node.inputs):
                if value in self.quantized:
                    node.replace_input_with(position, self._read(value, node))
            for output in node.outputs:
                if output in self.grids and output not in self.quantized:
                    self._quantize(output, node)

    def _quantize(self, value: ir.Value, node: ir.Node) -> None:
        grid, limits = self.grids[value], bounds(node)
        scale = grid.scale / _NO_TIES if value in self.plan.sums else grid.scale
        levels = add(self.graph, "QuantizeLinear", inputs(node)[0] if limits else value, scale, grid.zero)
        self.quantized[value] = self._clipped(levels, grid, limits) if limits else levels

    def _clipped(self, levels: ir.Value, grid: Grid, limits: tuple[float, float]) -> ir.Value:
        """Mostly a quantizer's own bounds have rectified already."""
        low, high = map(grid.level, limits)
        return levels if (low, high) == (0, 255) else add(self.graph, "Clip", levels, np.uint8(low), np.uint8(high))

    def _carry(self, node: ir.Node) -> None:
        data, grid = self.plan.carriers[node], self.grids[node.outputs[0]]
        if limits := bounds(node):
            self.quantized[node.outputs[0]] = self._clipped(self.quantized[data[0]], grid, limits)
            return
        sources = [self.quantized[value] if value in data else value for value in node.inputs]
        if operator(node) == "Pad":
            sources[2:3] = [constant(self.graph, grid.zero)]
        copy = add_node(self.graph, node.op_type, sources, node.attributes.values(), len(node.outputs))
        self.quantized.update(zip(node.outputs, copy.outputs, strict=True))

    def _hard_swish(self, node: ir.Node) -> None:
        x, grid, result = inputs(node)[0], self.grids[inputs(node)[0]], self.grids[node.outputs[0]]
        levels = self._clipped(self.quantized[x], grid, (HARD_SWISH_FLAT, -HARD_SWISH_FLAT))
        factor = add(self.graph, "DequantizeLinear", levels, np.float32(grid.scale / 6), np.uint8(0))
        product = add(self.graph, "Mul", self._read(x, node), factor)
        self.quantized[node.outputs[0]] = add(self.graph, "QuantizeLinear", product, result.scale, result.zero)

    def _pool_by_convolution(self, node: ir.Node) -> None:
        """ONNX Runtime's int8 AveragePool takes ten times as long as a depthwise convolution of ones."""
        graph, attributes, result = self.graph, node.attributes, self.grids[node.outputs[0]]
        reader, kernel = next(filter(is_conv, node.outputs[0].consumers()), None), attributes["kernel_shape"].as_ints()
        is_padded = any(attributes.get_ints("pads", ())) or attributes.get_string("auto_pad", "").startswith("SAME")
        if attributes.get_int("ceil_mode") or (is_padded and not attributes.get_int("count_include_pad")):
            return  # It divides by less at the edges.
        if reader is None or (channels := channels_read(reader)) % LANES:
            return
        ones, share = np.ones((channels, 1, *kernel), "i1"), np.float32(1 / np.prod(kernel))
        sources = [self._read(inputs(node)[0], node), add(graph, "DequantizeLinear", ones, share, np.int8(0))]
        kept = [one for key, one in attributes.items() if key not in ("ceil_mode", "count_include_pad")]
        (mean,) = add_node(graph, "Conv", sources, [*kept, ir.AttrInt64("group", channels)], 1).outputs
        self.quantized[node.outputs[0]] = add(graph, "QuantizeLinear", mean, result.scale, result.zero)

    def _read(self, value: ir.Value, reader: ir.Node) -> ir.Value:
        graph, grid = self.graph, self.grids[value]
        if operator(reader) == "Shape":
            return self.quantized[value]
        if operator(reader) not in ("Conv", "MatMul", "Gemm") or reader in self.plan.convs:
            return add(graph, "DequantizeLinear", self.quantized[value], grid.scale, grid.zero)
        # Between quantizers, ONNX Runtime would round a float layer's weights itself, and coarsely.
        levels = add(graph, "Cast", self.quantized[value], to=ir.DataType.FLOAT)
        return add(graph, "Mul", add(graph, "Sub", levels, np.float32(grid.zero)), grid.scale)

    def _set_weights(self, layer: ir.Node, rounded: RoundedLayer) -> None:
        graph = self.graph
        if layer in self.plan.convs:
            zeros, step = np.zeros(len(rounded.scales), "i1"), rounded.scales * self.grids[inputs(layer)[0]].scale
            bias = np.round(rounded.bias / step.astype(np.float64)).clip(-(2**30), 2**30).astype(np.int32)
            layer.replace_input_with(1, add(graph, "DequantizeLinear", rounded.levels, rounded.scales, zeros, axis=0))
            layer.replace_input_with(2, add(graph, "DequantizeLinear", bias, step, axis=0))
            return
        if is_conv(layer):
            layer.replace_input_with(2, constant(graph, rounded.bias))
        else:
            insert_after(layer.outputs[0], "Add", rounded.bias)
        if layer not in self.plan.matrices:
            # Stored as int8 and run as float: ONNX Runtime works the product out once, when it loads the model.
            weight = add(graph, "Cast", rounded.levels, to=ir.DataType.FLOAT)
            for factor in rounded.factors:
                weight = add(graph, "Mul", weight, factor)
            layer.replace_input_with(1, weight)
