"""Adding empty channels where that makes depthwise convolutions quicker.

ONNX Runtime's fast int8 kernel for them takes only multiples of 16 channels, and the other takes four times as long.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import array, constant, inputs, name, operator

_LANES = 16
_BY_CHANNEL = ("Relu", "Clip", "HardSwish", "HardSigmoid", "Sigmoid", "Mul", "Add", "MaxPool", "GlobalAveragePool")


def pad_channels(graph: ir.Graph, means: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Changes the graph, but not its answers. Returns each convolution's input `means`, lengthened to match."""
    means = dict(means)
    for node in graph:
        if is_depthwise(node) and (extra := -len(_weight(node)) % _LANES) and (ends := _convs_around(node)):
            for conv, writes in ends:
                layer = inputs(conv)[1]
                layer.const_value = ir.tensor(_longer(_weight(conv), extra, axis=0 if writes else 1))
                layer.shape = None
                if writes:
                    conv.replace_input_with(2, constant(graph, _longer(np.asarray(array(conv.inputs[2])), extra)))
                if is_spread := conv.attributes.get_int("group", 1) != 1:
                    conv.attributes["group"] = ir.AttrInt64("group", len(_weight(conv)))
                if name(layer) in means and (is_spread or not writes):
                    means[name(layer)] = _longer(means[name(layer)], extra)
    return means


def is_depthwise(node: ir.Node) -> bool:
    return _is_conv(node) and _weight(node).shape[1] == 1 < node.attributes.get_int("group", 1) == len(_weight(node))


def _is_conv(node: ir.Node) -> bool:
    is_whole = operator(node) == "Conv" and len(node.inputs) == 3 and array(node.inputs[2]) is not None
    return is_whole and _weight(node).ndim == 4 and len(inputs(node)[1].uses()) == 1


def _weight(conv: ir.Node) -> np.ndarray:
    return np.asarray(array(conv.inputs[1]))


def _longer(values: np.ndarray, extra: int, axis: int = 0) -> np.ndarray:
    return np.pad(values, [(0, extra * (at == axis)) for at in range(values.ndim)])


def _convs_around(depthwise: ir.Node) -> set[tuple[ir.Node, bool]] | None:
    """Each convolution that touches its channels, and whether it writes them. None if anything else would notice."""
    ends, seen, waiting = set[tuple[ir.Node, bool]](), set[ir.Value](), {depthwise.outputs[0]}
    while waiting:
        seen.add(value := waiting.pop())
        if (source := value.producer()) is None or value.is_graph_output():
            return None
        for node in (source, *value.consumers()):
            if is_depthwise(node):
                ends.add((node, True))
                waiting |= {inputs(node)[0], node.outputs[0]}
            elif _is_conv(node) and node.attributes.get_int("group", 1) == 1:
                if node is source and len(_weight(node)) != len(_weight(depthwise)):
                    return None
                ends.add((node, node is source))
            elif operator(node) in _BY_CHANNEL and all(np.asarray(array(one)).size == 1 for one in node.inputs):
                waiting |= {one for one in inputs(node) if array(one) is None} | {node.outputs[0]}
            else:
                return None
        waiting -= seen
    return ends
