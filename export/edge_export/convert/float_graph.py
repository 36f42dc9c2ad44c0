"""The float and fp16 forms of paddle2onnx's output."""

import numpy as np
from onnx import TensorProto

from edge_export.convert.graphs import Graph, Node


def fold_into_convs(graph: Graph) -> Graph:
    """Merge each convolution's batch norm and bias into it. Its weight keeps its name, which names the layer."""
    consumers, constants, merged = graph.consumers(), graph.constants, {}
    for conv in (node for node in graph.nodes if node.op == "Conv" and node.inputs[1] in constants):
        weight = constants[conv.inputs[1]].astype(np.float64)
        bias = constants[conv.inputs[2]] if len(conv.inputs) > 2 else np.zeros(len(weight))
        tail = conv
        while len(consumers[tail.output]) == 1 and len(consumers[conv.inputs[1]]) == 1:
            tail = consumers[tail.output][0]
            if tail.op == "BatchNormalization":
                gamma, beta, mean, variance = (constants[name].astype(np.float64) for name in tail.inputs[1:])
                gain = gamma / np.sqrt(variance + tail.attributes["epsilon"])
                weight, bias = weight * gain[:, None, None, None], (bias - mean) * gain + beta
            elif tail.op == "Add" and np.shape(constants.get(tail.inputs[1], 0))[-3:] == (len(weight), 1, 1):
                bias = bias + constants[tail.inputs[1]].ravel()
            else:
                break
            merged[tail.output] = conv.output
        # Dead channels' weights fold into denormals, which slow some CPUs a hundredfold.
        constants[conv.inputs[1]] = np.where(abs(weight) < 1e-20, 0, weight).astype(np.float32)
        conv.inputs[2:] = [graph.constant(bias.astype(np.float32))]
    graph.bypass(merged)
    return graph


def to_fp16(wrapped: Graph) -> Graph:
    """Everything in half precision but the last activation, whose small probabilities matter."""
    graph = wrapped.emptied()
    graph.constants = {
        name: value.astype(np.float16) if value.dtype == np.float32 else value
        for name, value in graph.constants.items()
    }
    *body, last = wrapped.nodes
    for node in body:
        casts_to_float = node.op == "Cast" and node.attributes["to"] == TensorProto.FLOAT
        attributes = {"to": TensorProto.FLOAT16} if casts_to_float else node.attributes
        graph.nodes.append(Node(node.op, node.inputs, node.outputs, attributes))
    logits = graph.add("Cast", last.inputs[0], to=TensorProto.FLOAT)
    graph.nodes.append(Node(last.op, [logits], last.outputs, last.attributes))
    return graph
