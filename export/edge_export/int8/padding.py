"""Adding empty channels where that makes depthwise convolutions quicker.

ONNX Runtime's fast int8 kernel for them takes only multiples of 16 channels, and the other takes four times as long.
"""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import array, constant, inputs, operator
from edge_export.int8.channels import Span, span_of
from edge_export.int8.layers import bias_of, groups_of, is_depthwise, layer_name, weight_of

LANES = 16
_BY_CHANNEL = ("Relu", "Clip", "HardSwish", "HardSigmoid", "Sigmoid", "Mul", "Add", "MaxPool", "GlobalAveragePool")


def pad_channels(graph: ir.Graph, float_layers: Collection[str]) -> None:
    """Changes the graph, but not its answers."""
    for node in graph:
        if not is_depthwise(node) or layer_name(node) in float_layers:
            continue
        if (extra := -groups_of(node) % LANES) and (span := _span(node)):
            spread = [one for value in span.tensors if (one := value.producer()) and is_depthwise(one)]
            for conv in span.writers + spread:
                _lengthen(conv, extra, axis=0)
                conv.replace_input_with(2, constant(graph, _longer(bias_of(conv), extra)))
            for conv in spread:
                conv.attributes["group"] = ir.AttrInt64("group", len(weight_of(conv)))
            for conv in span.readers:
                _lengthen(conv, extra, axis=1)


def _lengthen(conv: ir.Node, extra: int, axis: int) -> None:
    layer = inputs(conv)[1]
    layer.const_value, layer.shape = ir.tensor(_longer(weight_of(conv), extra, axis)), None


def _longer(values: np.ndarray, extra: int, axis: int = 0) -> np.ndarray:
    return np.pad(values, [(0, extra * (at == axis)) for at in range(values.ndim)])


def _carried(node: ir.Node) -> list[ir.Value] | None:
    is_plain = operator(node) in _BY_CHANNEL and all(np.asarray(array(one)).size == 1 for one in node.inputs)
    is_carrier = is_plain or is_depthwise(node)
    return [one for one in inputs(node) if array(one) is None] if is_carrier else None


def _span(depthwise: ir.Node) -> Span | None:
    span = span_of(depthwise.outputs[0], _carried)
    if span is None or any(groups_of(conv) != 1 for conv in span.writers + span.readers):
        return None
    return span if all(len(weight_of(conv)) == groups_of(depthwise) for conv in span.writers) else None
