"""Convolution, batch norm and clip as one Paddle operation on channels-last CPU tensors.

Paddle's CPU depthwise convolution and ReLU6 gradient take most of a MobileNet's training time. This computes the same
values from the same parameters, so a network may switch between the two at any step.
"""

import ctypes
import math
from typing import Any

import numpy as np
import paddle

from edge_train.models.cpu import kernels

_BOUNDS = {"relu": (0, np.inf), "relu6": (0, 6)}


def conv_norm(x: paddle.Tensor, conv: paddle.nn.Conv2D, norm: paddle.nn.BatchNorm2D, activation: str) -> paddle.Tensor:
    """Activations other than ReLU and ReLU6 are left to the caller."""
    bounds = np.array(_BOUNDS.get(activation, (-np.inf, np.inf)), np.float32)
    return _ConvNorm.apply(x.contiguous(), conv.weight, norm.weight, norm.bias, conv, norm, bounds)


def _view(tensor: paddle.Tensor) -> np.ndarray:
    """The tensor's memory, without a copy. Valid only while the tensor lives."""
    memory = (ctypes.c_float * math.prod(tensor.shape)).from_address(tensor.data_ptr())
    return np.frombuffer(memoryview(memory), np.float32).reshape(tensor.shape)


def _rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, array.shape[-1])


def _patches(x: np.ndarray, size: int, stride: int) -> np.ndarray:
    if size == 1:
        return _rows(x[:, ::stride, ::stride])
    out = np.empty((len(x), -(-x.shape[1] // stride), -(-x.shape[2] // stride), size, size * x.shape[3]), np.float32)
    kernels.patches(x.reshape(*x.shape[:2], -1), stride, out)
    return out.reshape(-1, size * size * x.shape[3])


def _add_patches(patches: np.ndarray, stride: int, out: np.ndarray) -> None:
    """The transpose of `_patches`. These are batch × rows × columns × size × size × channels."""
    (rows, columns, size), (count, height, width, channels) = patches.shape[1:4], out.shape
    padded = np.zeros((count, height + size - 1, width + size - 1, channels), np.float32)
    for i, j in np.ndindex(size, size):
        padded[:, i::stride, j::stride][:, :rows, :columns] += patches[:, :, :, i, j]
    out[:] = padded[:, size // 2 :, size // 2 :][:, :height, :width]


class _ConvNorm(paddle.autograd.PyLayer):
    @staticmethod
    def forward(
        ctx: Any, x: Any, weight: Any, gamma: Any, beta: Any, conv: Any, norm: Any, bounds: np.ndarray
    ) -> paddle.Tensor:
        channels, _, size, _ = weight.shape
        stride, pixels = conv._stride[0], _view(x)
        z = np.empty((len(pixels), -(-x.shape[1] // stride), -(-x.shape[2] // stride), channels), np.float32)
        taps = np.ascontiguousarray(_view(weight).transpose(2, 3, 1, 0))
        patches = None if conv._groups > 1 else _patches(pixels, size, stride)
        if patches is None:
            kernels.depthwise(pixels, taps[:, :, 0], stride, z)
        else:
            np.matmul(patches, _rows(taps), out=_rows(z))

        mean, variance = _view(norm._mean), _view(norm._variance)
        if norm.training:
            measured = kernels.moments(_rows(z)).astype(np.float32)
            for running, value in zip((mean, variance), measured, strict=True):
                running += (1 - norm._momentum) * (value - running)
            mean, variance = measured
        inverse = 1 / np.sqrt(variance + np.float32(norm._epsilon))
        gain = _view(gamma) * inverse
        y = paddle.empty(list(z.shape), "float32")
        kernels.scale_and_clip(_rows(z), gain, _view(beta) - mean * gain, bounds, _rows(_view(y)))
        if not weight.stop_gradient:
            ctx.save_for_backward(x, y.detach())
            ctx.arrays = [z, patches, taps, stride, mean, inverse, gain, bounds, norm.training, x.stop_gradient]
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Any) -> tuple[Any, ...]:
        x, y = ctx.saved_tensor()
        z, patches, taps, stride, mean, inverse, gain, bounds, batch_statistics, is_first = ctx.arrays
        ctx.arrays.clear()
        d_y = d_y.contiguous()
        d_z = np.empty_like(z)
        sums = kernels.clip_backward(_rows(z), _rows(_view(y)), mean, bounds, _rows(_view(d_y)), _rows(d_z))
        d_beta, d_gamma = sums[0].astype(np.float32), sums[1].astype(np.float32) * inverse
        share = np.float32(batch_statistics / len(_rows(z)))
        slope = -gain * inverse * d_gamma * share
        kernels.norm_backward(_rows(z), gain, slope, -gain * d_beta * share - slope * mean, _rows(d_z))

        d_x = None if is_first else paddle.empty(x.shape, "float32")
        if patches is None:
            d_taps = np.zeros_like(taps)
            into = np.empty(x.shape, np.float32) if d_x is None else _view(d_x)
            kernels.depthwise_backward(_view(x), taps[:, :, 0], stride, d_z, into, d_taps[:, :, 0])
        else:
            d_taps = (patches.T @ _rows(d_z)).reshape(taps.shape)
            if d_x is not None and len(taps) == stride == 1:
                np.matmul(_rows(d_z), _rows(taps).T, out=_rows(_view(d_x)))
            elif d_x is not None:
                _add_patches((_rows(d_z) @ _rows(taps).T).reshape(z.shape[:3] + taps.shape[:3]), stride, _view(d_x))
        d_weight = np.ascontiguousarray(d_taps.transpose(3, 2, 0, 1))
        return d_x, *(paddle.to_tensor(gradient) for gradient in (d_weight, d_gamma, d_beta))
