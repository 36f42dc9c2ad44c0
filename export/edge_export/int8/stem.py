"""Letting the first convolution read the uint8 pixels as they are, whatever the model's normalisation."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, array, by_name, constant, inputs, operator
from edge_export.convert.model_io import NORMALISED, PLANES, ModelIO
from edge_train.models.registry import PIXEL_MEAN, PIXEL_STD


def fold_normalisation(graph: ir.Graph, io: ModelIO) -> ModelIO:
    """Changes the graph to one with our own normalisation, which is a quantizer's, where that can be done.

    Otherwise normalising in float and rounding again would take a fifth of a MobileNet's time, and add noise.
    """
    named = by_name(graph)
    x, planes, (conv, *others) = named[NORMALISED], named[PLANES], named[NORMALISED].consumers()
    if io.pixels_are_quantized_input or others or operator(conv) != "Conv" or len(conv.inputs) != 3:
        return io
    weight, bias = map(array, conv.inputs[1:])
    is_plain = conv.attributes.get_string("auto_pad", "NOTSET") in ("NOTSET", "VALID")
    if weight is None or bias is None or weight.shape[1] != 3 or not is_plain or min(io.mean) < 0:
        return io

    order = slice(None, None, -1 if io.bgr else 1)
    mean, std = (np.array(values, np.float32)[order, None, None] for values in (io.mean, io.std))
    factor, term = PIXEL_STD / std, (PIXEL_MEAN - mean) / std
    inputs(conv)[1].const_value = ir.tensor(weight[:, order] * factor)
    conv.replace_input_with(2, constant(graph, bias + (weight[:, order] * term).sum(axis=(1, 2, 3))))

    # The model pads with its mean colour, and a convolution can pad only with a grey.
    pads, transpose = conv.attributes.pop("pads", None), planes.producer()
    assert transpose is not None
    transpose.replace_input_with(0, _framed(graph, inputs(transpose)[0], pads.as_ints() if pads else [0] * 4, mean))
    levels = add(graph, "Sub", add(graph, "Cast", planes, to=ir.DataType.FLOAT), np.float32(PIXEL_MEAN))
    conv.replace_input_with(0, ours := add(graph, "Mul", levels, np.float32(1 / PIXEL_STD)))
    x.name, ours.name = "edge:replaced", NORMALISED
    return ModelIO()


def _framed(graph: ir.Graph, pixels: ir.Value, pads: Sequence[int], colour: np.ndarray) -> ir.Value:
    """`pads` are the top's, the left's, the bottom's and the right's."""
    dot = colour.round().clip(0, 255).astype(np.uint8).reshape(1, 1, 1, 3)
    for axis, (before, after) in enumerate(np.reshape(pads, (2, 2)).T, 1):
        along = (np.arange(4) == axis).astype(np.int64)
        across = add(graph, "Mul", add(graph, "Shape", pixels), 1 - along)
        first, last = (add(graph, "Expand", dot, add(graph, "Add", across, along * side)) for side in (before, after))
        parts = [first] * bool(before) + [pixels] + [last] * bool(after)
        pixels = add(graph, "Concat", *parts, axis=axis) if parts[1:] else pixels
    return pixels
