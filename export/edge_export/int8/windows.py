"""Samples of what a layer multiplies its weights by, and its weights in the same order."""

import numpy as np
import onnx_ir as ir

from edge_export.int8.layers import groups_of, is_conv, weight_of


def as_columns(layer: ir.Node) -> np.ndarray:
    """Its weights with the axes group, input and output. Inputs are in the kernels' order: row, column, channel."""
    weight = weight_of(layer)
    if not is_conv(layer):
        return weight[None]
    return weight.transpose(0, 2, 3, 1).reshape(groups_of(layer), len(weight) // groups_of(layer), -1).swapaxes(1, 2)


def from_columns(columns: np.ndarray, layer: ir.Node) -> np.ndarray:
    """The reverse of `as_columns`."""
    if not is_conv(layer):
        return columns[0]
    outputs, channels, height, width = weight_of(layer).shape
    return np.ascontiguousarray(columns.swapaxes(1, 2).reshape(outputs, height, width, channels).transpose(0, 3, 1, 2))


def sampled_windows(layer: ir.Node, tensors: list[np.ndarray], samples: int) -> np.ndarray:
    """About that many windows of the layer's input, with the axes group, input and sample.

    Each tensor is one picture's. Tensors of the same shape are sampled in the same places.
    """
    random, each = np.random.default_rng(0), -(-samples // len(tensors))
    if not is_conv(layer):
        rows = [tensor.reshape(-1, tensor.shape[-1]) for tensor in tensors]
        return np.concatenate([one[random.permutation(len(one))[:each]] for one in rows]).T[None]

    places, is_inside = _places(layer, tensors[0].shape[2:])
    groups, taps, each = groups_of(layer), len(places), min(each, len(tensors[0]) * places.shape[1])
    windows = np.empty((groups, taps, tensors[0].shape[1] // groups, len(tensors), each), np.float32)
    for number, tensor in enumerate(tensors):
        view, chosen = np.divmod(np.sort(random.permutation(len(tensor) * places.shape[1])[:each]), places.shape[1])
        planes = tensor.swapaxes(0, 1).reshape(tensor.shape[1], -1)
        found = planes.take(places[:, chosen] + view * tensor[0, 0].size, axis=1) * is_inside[:, chosen]
        windows[:, :, :, number] = found.reshape(groups, -1, taps, each).swapaxes(1, 2)
    return windows.reshape(groups, -1, len(tensors) * each)


def _places(conv: ir.Node, size: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each tap of the kernel and each output pixel: the pixel that it reads, and whether that is no padding."""
    rows, columns = (_along(conv, axis, size[axis]) for axis in (0, 1))
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    is_inside = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
    taps = is_inside.shape[0] * is_inside.shape[1]
    return ((rows * size[1] + columns) * is_inside).reshape(taps, -1), is_inside.reshape(taps, -1)


def _along(conv: ir.Node, axis: int, length: int) -> np.ndarray:
    """For each tap and each output along one axis, the input's coordinate."""
    attributes, kernel = conv.attributes, weight_of(conv).shape[2 + axis]
    stride, dilation = (attributes.get_ints(key, (1, 1))[axis] for key in ("strides", "dilations"))
    reach = (kernel - 1) * dilation + 1
    before, after = attributes.get_ints("pads", (0, 0, 0, 0))[axis::2]
    if (automatic := attributes.get_string("auto_pad", "")).startswith("SAME"):
        total = max(0, (length - 1) // stride * stride + reach - length)
        before = total // 2 if automatic == "SAME_UPPER" else total - total // 2
        after = total - before
    return np.arange(kernel)[:, None] * dilation + np.arange(-before, length + after - reach + 1, stride)
