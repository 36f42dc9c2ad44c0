"""Following a convolution's channels through the steps that treat each one by itself."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import array, inputs, operator


@dataclass(frozen=True)
class Span:
    """Tensors that have the same channels, and that nothing sees but convolutions."""

    tensors: list[ir.Value]
    writers: list[ir.Node]
    readers: list[ir.Node]


def span_of(start: ir.Value, carried: Callable[[ir.Node], list[ir.Value] | None]) -> Span | None:
    """`carried` gives the inputs whose channels a step passes on. None if another step would notice a change."""
    span = Span([start], [], [])
    for value in span.tensors:
        if (source := value.producer()) is None or value.is_graph_output():
            return None
        for node in (source, *value.consumers()):
            if node.graph is not start.graph:
                return None
            if (sources := carried(node)) is not None and (node is source or value in sources):
                span.tensors.extend({one: None for one in (*sources, *node.outputs) if one not in span.tensors})
            elif is_conv(node):
                (span.writers if node is source else span.readers).append(node)
            else:
                return None
    return span


def is_conv(node: ir.Node) -> bool:
    """One on pictures, with a bias and with weights that are its own."""
    is_whole = operator(node) == "Conv" and len(node.inputs) == 3 and array(node.inputs[2]) is not None
    return is_whole and weight_of(node).ndim == 4 and len(inputs(node)[1].uses()) == 1


def is_depthwise(node: ir.Node) -> bool:
    return is_conv(node) and weight_of(node).shape[1] == 1 < groups_of(node) == len(weight_of(node))


def is_global_pool(node: ir.Node) -> bool:
    """Or the mean over height and width that timm's networks take in its place."""
    if operator(node) != "ReduceMean" or not node.attributes.get_int("keepdims", 1):
        return operator(node) == "GlobalAveragePool"
    axes = array(node.inputs[1]) if node.inputs[1:] else node.attributes.get_ints("axes")
    return axes is not None and {axis % 4 for axis in axes} == {2, 3}


def groups_of(conv: ir.Node) -> int:
    return conv.attributes.get_int("group", 1)


def channels_read(conv: ir.Node) -> int:
    return weight_of(conv).shape[1] * groups_of(conv)


def weight_of(conv: ir.Node) -> np.ndarray:
    return np.asarray(array(conv.inputs[1]))


def bias_of(conv: ir.Node) -> np.ndarray:
    return np.asarray(array(conv.inputs[2]))
