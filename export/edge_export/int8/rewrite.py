"""The rewrite that makes a calibrated model really int8.

As paddle2onnx writes PaddleSlim's model, weights stay float behind quantizers, activations are signed, ReLUs stand
between quantizers, and biases are on the wrong scale, so ONNX Runtime runs many layers in float. The rewrite takes only
the ranges, and writes the quantizers again where ONNX Runtime fuses them into int8 kernels.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, add_node, array, bounds, by_name, constant, inputs, name, operator, tidy
from edge_export.convert.model_io import NORMALISED, PLANES, ModelIO
from edge_export.int8.calibration import Ranges
from edge_export.int8.channels import channels_read, is_conv, is_depthwise
from edge_export.int8.padding import LANES, pad_channels
from edge_export.int8.plan import HARD_SWISH_FLAT, Grid, Plan, gives_the_answer
from edge_export.int8.stem import fold_normalisation
from edge_export.int8.weights import quantize_conv, quantize_matrix
from edge_train.models.cpu.matrices import quantize_matrices

# An exact sum often lies midway between two levels, which x86 rounds to the even one and Arm away from zero.
_NO_TIES = np.float32(1 + 2**-13)
# From this many weights a matrix is worth running in int8. The last one's errors go straight into the answer.
_LARGE_MATRIX, _LARGE_LAST_MATRIX = 16_000, 250_000


def layers_of(model: ir.Model) -> list[str]:
    """The convolutions and the large matrices, by their weights' names."""
    return [name(inputs(node)[1]) for node in model.graph if operator(node) == "Conv" or _is_large_matrix(node)]


def _is_large_matrix(node: ir.Node) -> bool:
    if operator(node) != "MatMul" or (weight := array(node.inputs[1])) is None or weight.ndim != 2:
        return False
    return weight.size >= (_LARGE_LAST_MATRIX if gives_the_answer(node) else _LARGE_MATRIX)


def rewrite(
    wrapped: ir.Model,
    ranges: Ranges,
    io: ModelIO,
    float_layers: Collection[str] = (),
    means: Mapping[str, np.ndarray] | None = None,
    limit_pairs: bool = True,
) -> ir.Model:
    """`wrapped` is a Calibrated graph inside its ModelIO. Without `limit_pairs`, sums saturate on some CPUs."""
    model = wrapped.clone()
    io, means = fold_normalisation(model.graph, io, means or {})
    means = pad_channels(tidy(model).graph, means)
    plan = Plan(model.graph, ranges, float_layers)
    _Rewriter(model.graph, plan, means, limit_pairs).run(io)
    quantize_matrices(tidy(model), but=float_layers)
    return tidy(model)


class _Rewriter:
    def __init__(self, graph: ir.Graph, plan: Plan, means: Mapping[str, np.ndarray], limit_pairs: bool) -> None:
        self.graph, self.plan, self.grids, self.means = graph, plan, plan.grids, means
        self.limit_pairs = limit_pairs
        self.quantized: dict[ir.Value, ir.Value] = {}

    def run(self, io: ModelIO) -> None:
        nodes, named = list(self.graph), by_name(self.graph)
        first = named[NORMALISED]
        if io.pixels_are_quantized_input and first in self.grids and not self.plan.carriers.keys() & first.consumers():
            self.grids[first] = Grid(np.float32(1 / io.std[0]), np.uint8(io.mean[0]))
            self.quantized[first] = named[PLANES]
        for node in nodes:
            self._quantize_weights(node)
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

    def _quantize_weights(self, node: ir.Node) -> None:
        graph, arrays = self.graph, list[Any](map(array, node.inputs))
        if node in self.plan.convs:
            input_scale, (weight, bias) = self.grids[inputs(node)[0]].scale, arrays[1:]
            limit_pairs = self.limit_pairs and not is_depthwise(node)  # Those widen first.
            means = self.means.get(name(inputs(node)[1]))
            weight, scale, bias = quantize_conv(weight, bias, input_scale, limit_pairs, means)
            zeros = np.zeros(len(scale), "i1")
            node.replace_input_with(1, add(graph, "DequantizeLinear", weight, scale, zeros, axis=0))
            node.replace_input_with(2, add(graph, "DequantizeLinear", bias, scale * input_scale, axis=0))
        elif operator(node) == "MatMul" and np.ndim(arrays[1]) == 2 and not _is_large_matrix(node):
            # Stored as int8, run as float: it is a thousandth of the work.
            weight, scale = quantize_matrix(arrays[1])
            node.replace_input_with(1, add(graph, "Mul", add(graph, "Cast", weight, to=ir.DataType.FLOAT), scale))
