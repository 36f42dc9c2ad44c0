"""Rounding weights to int8 so that every CPU computes the same sums."""

import numpy as np

from edge_train.models.cpu.matrices import PAIR_LIMIT, pair_sums, safe_scales

_BIAS_LIMIT = 2**30


def _rows(weight: np.ndarray) -> np.ndarray:
    """Each output channel's weights, in the kernels' channels-last order."""
    return weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)


def quantize_conv(
    weight: np.ndarray, bias: np.ndarray, input_scale: np.float32, limit_pairs: bool, means: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """int8 weights, their scale per output channel, and the int32 bias in units of input scale × weight scale.

    With the `means` of the input's channels, the bias makes up for what rounding adds to the mean output. That is
    most of the error that rounding the weights causes.
    """
    scale = safe_scales(_rows(weight), weight.shape[1]) if limit_pairs else abs(weight).max(axis=(1, 2, 3)) / 127
    # A dead channel has next to no weights, and its bias would overflow on their scale.
    scale = np.maximum(scale, abs(bias) / input_scale / _BIAS_LIMIT).clip(1e-12).astype(np.float32)
    rounded = _round_keeping_sums(weight / scale[:, None, None, None])
    if limit_pairs:
        unsafe = pair_sums(_rows(rounded), weight.shape[1]) > PAIR_LIMIT
        rounded[unsafe] = np.round(weight / scale[:, None, None, None])[unsafe]
    if means is not None:
        errors = (rounded * scale[:, None, None, None] - weight).sum(axis=(2, 3))
        groups = means.reshape(-1, 1, weight.shape[1])
        bias = bias - (errors.reshape(len(groups), -1, weight.shape[1]) * groups).sum(axis=2).ravel()
    return rounded.astype(np.int8), scale, np.round(bias / (scale * np.float64(input_scale))).astype(np.int32)


def _round_keeping_sums(exact: np.ndarray) -> np.ndarray:
    """Round so that each kernel's errors cancel. Neighbouring pixels are alike, so their sum is what a layer feels."""
    kernels = exact.reshape(*exact.shape[:2], -1)
    rounded = np.round(kernels)
    error = rounded - kernels
    excess = np.round(error.sum(axis=2, keepdims=True))
    rank = np.argsort(np.argsort(-error * np.sign(excess), axis=2), axis=2)
    return (rounded - np.sign(excess) * (rank < abs(excess))).clip(-127, 127).reshape(exact.shape)


def quantize_matrix(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 weights of a fully connected layer, and their scale per column."""
    scale = (abs(weight).max(axis=0) / 127).clip(1e-12).astype(np.float32)
    return np.round(weight / scale).astype(np.int8), scale
