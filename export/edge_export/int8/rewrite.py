"""The rewrite that makes PaddleSlim's model really int8.

As paddle2onnx writes it, weights stay float behind quantizers, activations are signed, ReLUs stand between
quantizers, and biases are on the wrong scale, so ONNX Runtime runs many layers in float. The rewrite lifts PaddleSlim's
ranges off that graph and writes the quantizers again where ONNX Runtime fuses them into int8 kernels.
"""

import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from edge_export.convert.graphs import Graph, Node
from edge_export.convert.model_io import ModelIO
from edge_export.int8.weights import quantize_conv, quantize_matrix

_KEEP_SIGN = ("MaxPool", "AveragePool", "GlobalAveragePool", "Reshape", "Flatten", "Mul", "Concat")
# Hard swish is 0 for every input below -3, and never less than -0.375.
_HARD_SWISH_FLAT, _HARD_SWISH_MIN = -3.0, -0.375


@dataclass(frozen=True)
class Calibrated:
    """A float graph, and the largest magnitude that PaddleSlim allows each of its activations."""

    graph: Graph
    ranges: dict[str, float]

    @classmethod
    def lift(cls, converted: Graph, original: Graph) -> "Calibrated":
        """Weights come from the `original` float graph, so that they are rounded once, or not at all."""
        graph, pairs = converted, ("QuantizeLinear", "DequantizeLinear")
        ranges = {
            node.inputs[0]: 127 * float(graph.constants[node.inputs[1]].item())
            for node in graph.nodes
            if node.op == "QuantizeLinear" and node.inputs[0] not in graph.constants
        }
        graph.bypass({node.output: node.inputs[0] for node in graph.nodes if node.op in pairs})
        biases = {node.inputs[1]: node.inputs[2] for node in original.nodes if node.op == "Conv" and node.inputs[2:]}
        for node in graph.nodes:
            if node.op in ("Conv", "MatMul") and (weight := node.inputs[1]) in original.constants:
                graph.constants[weight] = original.constants[weight]
                if weight in biases:
                    node.inputs[2:] = [graph.constant(original.constants[biases[weight]])]
        return cls(graph, ranges)

    @property
    def layers(self) -> list[str]:
        """The convolutions, by their weights' names."""
        return [node.inputs[1] for node in self.graph.nodes if node.op == "Conv"]


@dataclass(frozen=True)
class _Grid:
    scale: np.float32
    zero: np.uint8

    @classmethod
    def spanning(cls, low: float, high: float) -> "_Grid":
        scale = max(high - low, 1e-6) / 255
        return cls(np.float32(scale), np.uint8(round(-low / scale)))


def rewrite(
    wrapped: Graph,
    ranges: dict[str, float],
    io: ModelIO,
    float_layers: Collection[str] = (),
    limit_pairs: bool = True,
) -> Graph:
    """`wrapped` is a Calibrated graph inside its io. Without `limit_pairs`, sums saturate on some CPUs."""
    return _Rewriter(wrapped, ranges, io, float_layers, limit_pairs).run()


class _Rewriter:
    def __init__(
        self, source: Graph, ranges: dict[str, float], io: ModelIO, float_layers: Collection[str], limit: bool
    ) -> None:
        self.source, self.ranges, self.io, self.limit_pairs = source, dict(ranges), io, limit
        self.consumers, self.graph = source.consumers(), source.emptied()
        self.float_layers = float_layers
        self.grids: dict[str, _Grid] = {}
        self.quantized: dict[str, str] = {}
        self.floors = self._floors()

    def run(self) -> Graph:
        pixels = self.source.nodes[0].output
        image = next(node.output for node in self.source.nodes if node.op == "Mul")  # The normalisation's last step.
        self._plan()
        for node in self.source.nodes:
            if node.output == image and self.io.pixels_are_quantized_input and image in self.grids:
                self.grids[image] = _Grid(np.float32(1 / self.io.std[0]), np.uint8(self.io.mean[0]))
                self.quantized[image] = pixels
            else:
                self._emit(node)
        return self.graph

    def _floors(self) -> dict[str, float]:
        """Known lower bounds of activations. PaddleSlim's ranges are symmetric, which would waste half the levels."""
        floors: dict[str, float] = {}
        for node in self.source.nodes:
            data = node.inputs[: 1 if node.op == "Reshape" else None]
            if node.op == "HardSigmoid" or self._ceiling(node) is not None:
                floors[node.output] = 0.0
            elif node.op == "HardSwish":
                floors[node.output] = _HARD_SWISH_MIN
            elif node.op in _KEEP_SIGN and all(name in floors for name in data):
                floors[node.output] = min(floors[name] for name in data)
            elif [consumer.op for consumer in self.consumers[node.output]] == ["HardSwish"]:
                floors[node.output] = _HARD_SWISH_FLAT
        return floors

    def _ceiling(self, node: Node) -> float | None:
        """The upper bound of a ReLU or ReLU6. None for any other node."""
        if node.op == "Clip":
            bounds = [self.source.constants.get(name) for name in node.inputs[1:]]
            if len(bounds) == 2 and bounds[0] == 0 and bounds[1] is not None:
                return float(bounds[1].item())
        return np.inf if node.op == "Relu" else None

    def _result(self, node: Node) -> str:
        """The node's output, or that of a rectifier that alone reads it: a quantizer there does its work."""
        readers = self.consumers[node.output]
        if len(readers) != 1 or (ceiling := self._ceiling(readers[0])) is None:
            return node.output
        if (limit := self.ranges.get(readers[0].output, self.ranges.get(node.output))) is not None:
            self.ranges[readers[0].output] = min(limit, ceiling)
        return readers[0].output

    def _is_int8(self, node: Node) -> bool:
        ends = (node.inputs[0], self._result(node))
        return node.op == "Conv" and node.inputs[1] not in self.float_layers and all(end in self.ranges for end in ends)

    def _plan(self) -> None:
        """Choose the tensors to quantize: both ends of each int8 convolution, and sums of quantized tensors."""
        tensors = set()
        for node in self.source.nodes:
            if self._is_int8(node):
                tensors |= {node.inputs[0], self._result(node)}
        for node in self.source.nodes:
            if node.op == "Add" and tensors.issuperset(node.inputs) and self._result(node) in self.ranges:
                tensors.add(self._result(node))
        for name in tensors:
            high = self.ranges[name]
            self.grids[name] = _Grid.spanning(max(-high, self.floors.get(name, -high)), high)
        self._make_sums_exact()
        for node in self.source.nodes:
            if node.op == "MaxPool" and node.inputs[0] in self.grids:
                self.grids[node.output] = self.grids[node.inputs[0]]  # With one grid it pools the integers.

    def _make_sums_exact(self) -> None:
        """Widen grids a little, so that each term of a sum has a scale that is a short binary fraction of the sum's.

        An int8 addition works in float. CPUs with and without fused multiply-add would round it differently now and
        then, and later layers would magnify that. With these scales there is nothing to round.
        """
        settled = set()
        for node in reversed(self.source.nodes):
            total = self._result(node)
            if node.op == "Add" and self.grids.keys() >= {total, *node.inputs}:
                for name in (name for name in (total, *node.inputs) if name not in settled):
                    unit = np.float32(1) if name == total else self.grids[total].scale
                    mantissa, exponent = np.frexp(self.grids[name].scale / unit)
                    ratio = np.float32(np.ldexp(np.ceil(32 * mantissa) / 32, exponent))
                    self.grids[name] = _Grid(ratio * unit, self.grids[name].zero)
                    settled.add(name)

    def _emit(self, node: Node) -> None:
        graph = self.graph
        if self._is_int8(node):
            inputs = [self._read(node.inputs[0]), *self._conv_parameters(node)]
        elif node.op == "MatMul" and np.ndim(graph.constants.get(node.inputs[1], 0)) == 2:
            weight, scale = quantize_matrix(graph.constants[node.inputs[1]])
            # Stored as int8, run as float: it is a thousandth of the work, and its output is the answer.
            inputs = [
                self._read(node.inputs[0]),
                graph.add("Mul", graph.add("Cast", weight, to=TensorProto.FLOAT), scale),
            ]
        else:
            inputs = [self._read(name, disguised=node.op == "Conv") for name in node.inputs]
        if node.output in self.grids and self._ceiling(node) is not None:
            value = inputs[0]  # The quantizer's own bounds rectify.
        else:
            graph.nodes.append(Node(node.op, inputs, node.outputs, node.attributes))
            value = node.output
        if grid := self.grids.get(node.output):
            self.quantized[node.output] = graph.add("QuantizeLinear", value, grid.scale, grid.zero)

    def _read(self, name: str, disguised: bool = False) -> str:
        if name not in self.quantized:
            return name
        graph, grid = self.graph, self.grids[name]
        if not disguised:
            return graph.add("DequantizeLinear", self.quantized[name], grid.scale, grid.zero)
        # Between quantizers, ONNX Runtime would round a float layer's weights itself, and coarsely.
        levels = graph.add("Cast", self.quantized[name], to=TensorProto.FLOAT)
        return graph.add("Mul", graph.add("Sub", levels, np.float32(grid.zero)), grid.scale)

    def _conv_parameters(self, conv: Node) -> list[str]:
        graph, input_scale = self.graph, self.grids[conv.inputs[0]].scale
        weight, bias = (graph.constants[name] for name in conv.inputs[1:])
        is_depthwise = weight.shape[1] == 1 and conv.attributes.get("group") == len(weight)  # Those widen first.
        weight, scale, bias = quantize_conv(weight, bias, input_scale, self.limit_pairs and not is_depthwise)
        return [
            graph.add("DequantizeLinear", weight, scale, np.zeros(len(scale), np.int8), axis=0),
            graph.add("DequantizeLinear", bias, scale * input_scale, axis=0),
        ]


def conv_kernels(model: bytes) -> tuple[int, int]:
    """How many convolutions ONNX Runtime runs as int8 kernels on this CPU, and how many in float."""
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(optimized := Path(folder, "optimized.onnx"))
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        ops = [node.op_type for node in onnx.load(optimized).graph.node]
    return ops.count("QLinearConv"), ops.count("Conv") + ops.count("FusedConv")
