"""The layers of a graph: its convolutions and its products with a constant matrix. Each goes by its weight's name."""

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import array, inputs, name, operator

_POOLS = ("AveragePool", "GlobalAveragePool", "ReduceMean")
# From this many weights a matrix is worth running in int8. The last one's errors go straight into the answer.
_LARGE_MATRIX, _LARGE_LAST_MATRIX = 16_000, 250_000


def is_conv(node: ir.Node) -> bool:
    """Whether it is a convolution on pictures, with constant weights and a constant bias."""
    if operator(node) != "Conv" or len(node.inputs) != 3 or array(node.inputs[2]) is None:
        return False
    return weight_of(node).ndim == 4


def is_matrix(node: ir.Node) -> bool:
    """Whether it multiplies activations by a constant matrix."""
    return operator(node) == "MatMul" and weight_of(node).ndim == 2 and array(node.inputs[0]) is None


def is_large_matrix(node: ir.Node) -> bool:
    return is_matrix(node) and weight_of(node).size >= (_LARGE_LAST_MATRIX if gives_the_answer(node) else _LARGE_MATRIX)


def is_depthwise(node: ir.Node) -> bool:
    return is_conv(node) and weight_of(node).shape[1] == 1 < groups_of(node) == len(weight_of(node))


def layers_of(graph: ir.Graph) -> dict[str, ir.Node]:
    """In the order in which they run."""
    return {layer_name(node): node for node in graph if is_conv(node) or is_matrix(node)}


def layer_name(layer: ir.Node) -> str:
    return name(inputs(layer)[1])


def unshare_weights(graph: ir.Graph) -> None:
    """Gives each layer a weight of its own, so that one can be changed alone."""
    for position, node in enumerate(graph):
        if (is_conv(node) or is_matrix(node)) and len(inputs(node)[1].uses()) > 1:
            own = ir.val(f"{layer_name(node)}#{position}", const_value=inputs(node)[1].const_value)
            graph.register_initializer(own)
            node.replace_input_with(1, own)


def gives_the_answer(layer: ir.Node) -> bool:
    """Whether no other layer and no pooling follows, to average its rounding errors out."""
    seen, waiting = set[ir.Node](), list(layer.successors())
    while waiting:
        if operator(node := waiting.pop()) in ("Conv", "MatMul", "Gemm", *_POOLS):
            return False
        waiting += set(node.successors()) - seen
        seen.update(waiting)
    return True


def groups_of(conv: ir.Node) -> int:
    return conv.attributes.get_int("group", 1)


def channels_read(conv: ir.Node) -> int:
    return weight_of(conv).shape[1] * groups_of(conv)


def weight_of(layer: ir.Node) -> np.ndarray:
    return np.asarray(array(layer.inputs[1]))


def weight_by_input(conv: ir.Node) -> np.ndarray:
    """Its weights, with the channels that it reads along the first and the third axis."""
    weight = weight_of(conv)
    return weight.reshape(groups_of(conv), -1, *weight.shape[1:])


def bias_of(conv: ir.Node) -> np.ndarray:
    return np.asarray(array(conv.inputs[2]))
