"""Steps that only scale and shift, which would each cost an int8 model a round trip through float."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from edge_export.convert.graphs import add, array, bounds, constant, inputs, name, operator, sole_source, tidy


def absorb_affine_steps(model: ir.Model) -> ir.Model:
    """Fold each into the convolution before it, or else make a convolution of it. Results keep their names.

    PP-HGNetV2 scales and shifts after each ReLU, and DenseNet has a batch norm after each Concat.
    """
    if any(operator(node) == "BatchNormalization" for node in model.graph):
        ShapeInferencePass(check_type=False, strict_mode=False)(model)
    for node in list(model.graph):
        if step := _step(node):
            x, scale, shift = step
            result = _folded(model.graph, x, scale, shift) or _as_conv(model.graph, node, scale, shift)
            if result is not None:
                kept, node.outputs[0].name = name(node.outputs[0]), None
                node.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)
                model.graph.remove(node, safe=True)
                result.name = kept
    return tidy(model)


def _step(node: ir.Node) -> tuple[ir.Value, np.ndarray, np.ndarray] | None:
    """Its input, and a factor and a term for it: one of each, or one for each channel."""
    kind, values, arrays = operator(node), inputs(node), [one for one in map(array, node.inputs) if one is not None]
    if kind == "BatchNormalization" and len(arrays) == 4 and array(values[0]) is None:
        gain, bias, mean, variance = arrays
        scale = gain / np.sqrt(variance + np.float32(node.attributes.get_float("epsilon", 1e-5)))
        return values[0], scale, bias - mean * scale
    if kind not in ("Add", "Sub", "Mul", "Div") or len(arrays) != 1 or arrays[0].dtype != np.float32:
        return None
    x, shape, flat = values[array(values[0]) is not None], (1, 1, 1, 1, *arrays[0].shape)[-4:], arrays[0].ravel()
    if arrays[0].ndim > 4 or shape[1] != flat.size or (kind in ("Sub", "Div") and x is not values[0]):
        return None
    if kind in ("Add", "Sub"):
        return x, np.ones_like(flat), flat if kind == "Add" else -flat
    return x, flat if kind == "Mul" else 1 / flat, np.zeros_like(flat)


def _folded(graph: ir.Graph, x: ir.Value, scale: np.ndarray, shift: np.ndarray) -> ir.Value | None:
    if (last := sole_source(x)) is None:
        return None
    limits = bounds(last)
    conv = sole_source(inputs(last)[0]) if limits else last
    if conv is None or operator(conv) != "Conv" or len(conv.inputs) != 3 or (limits and (scale.size > 1 or not scale)):
        return None
    weight, bias = map(array, conv.inputs[1:])
    if weight is None or bias is None or weight.ndim != 4 or scale.size not in (1, len(weight)):
        return None
    if sole_reader := len(inputs(conv)[1].uses()) == 1:
        inputs(conv)[1].const_value = ir.tensor(weight * scale.reshape(-1, 1, 1, 1))
        conv.replace_input_with(2, constant(graph, bias * scale + shift))
        conv.outputs[0].name = f"{name(conv.outputs[0])}:scaled"
    if not (sole_reader and limits):
        return conv.outputs[0] if sole_reader else None
    low, high = np.sort(np.array(limits, np.float32) * scale + shift).clip(np.finfo("f").min, np.finfo("f").max)
    last.replace_input_with(0, None)
    return add(graph, "Clip", conv.outputs[0], low, high)


def _as_conv(graph: ir.Graph, node: ir.Node, scale: np.ndarray, shift: np.ndarray) -> ir.Value | None:
    x = inputs(node)[0]
    if operator(node) != "BatchNormalization" or x.shape is None or len(x.shape) != 4:
        return None
    weight = ir.val(f"{name(inputs(node)[1])}:scale", const_value=ir.tensor(scale.reshape(-1, 1, 1, 1)))
    if name(weight) in graph.initializers:  # Two batch norms share it.
        weight.name = f"{name(node.outputs[0])}:scale"
    graph.register_initializer(weight)
    return add(graph, "Conv", x, weight, shift, group=len(scale), kernel_shape=[1, 1])
