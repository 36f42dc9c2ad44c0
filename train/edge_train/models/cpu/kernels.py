"""Numba kernels for what Paddle does slowly on a CPU. Arrays are channels-last, so inner loops vectorise."""

import numpy as np
from numba import njit

_kernel = njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
# Sums are kept in float32 for this many rows, then added to float64 totals.
_CHUNK = 256


@_kernel
def patches(x: np.ndarray, stride: int, out: np.ndarray) -> None:
    """Each output pixel's window, with 0 beyond the edges. In both arrays, columns and channels are one axis."""
    size, length = out.shape[3:]
    channels = length // size
    for n in range(out.shape[0]):
        for row in range(out.shape[1]):
            for column in range(out.shape[2]):
                left = (column * stride - size // 2) * channels
                first, last = max(0, -left), min(length, x.shape[2] - left)
                for i in range(size):
                    top, window = row * stride - size // 2 + i, out[n, row, column, i]
                    if not 0 <= top < x.shape[1]:
                        window.fill(0)
                        continue
                    if last - first < length:
                        window.fill(0)
                    values, into = x[n, top, left + first : left + last], window[first:last]
                    for c in range(len(values)):
                        into[c] = values[c]


@_kernel
def depthwise(x: np.ndarray, weight: np.ndarray, stride: int, out: np.ndarray) -> None:
    size = weight.shape[0]
    for n in range(out.shape[0]):
        for row in range(out.shape[1]):
            top = row * stride - size // 2
            for column in range(out.shape[2]):
                left = column * stride - size // 2
                total = out[n, row, column]
                for c in range(len(total)):
                    total[c] = 0
                for i in range(max(0, -top), min(size, x.shape[1] - top)):
                    for j in range(max(0, -left), min(size, x.shape[2] - left)):
                        values, taps = x[n, top + i, left + j], weight[i, j]
                        for c in range(len(total)):
                            total[c] += values[c] * taps[c]


@_kernel
def depthwise_backward(
    x: np.ndarray, weight: np.ndarray, stride: int, d_out: np.ndarray, d_x: np.ndarray, d_weight: np.ndarray
) -> None:
    size = weight.shape[0]
    for n in range(d_out.shape[0]):
        d_x[n].fill(0)
        for row in range(d_out.shape[1]):
            top = row * stride - size // 2
            for column in range(d_out.shape[2]):
                left = column * stride - size // 2
                gradient = d_out[n, row, column]
                for i in range(max(0, -top), min(size, x.shape[1] - top)):
                    for j in range(max(0, -left), min(size, x.shape[2] - left)):
                        values, d_values = x[n, top + i, left + j], d_x[n, top + i, left + j]
                        taps, d_taps = weight[i, j], d_weight[i, j]
                        for c in range(len(gradient)):
                            d_values[c] += gradient[c] * taps[c]
                            d_taps[c] += gradient[c] * values[c]


@_kernel
def moments(z: np.ndarray) -> np.ndarray:
    """Each column's mean and variance."""
    totals = np.zeros((2, z.shape[1]))
    origin = z[len(z) // 2].copy()  # Summing differences from a typical row avoids cancellation.
    for start in range(0, len(z), _CHUNK):
        first, second = np.zeros_like(origin), np.zeros_like(origin)
        for row in range(start, min(start + _CHUNK, len(z))):
            values = z[row]
            for c in range(len(values)):
                difference = values[c] - origin[c]
                first[c] += difference
                second[c] += difference * difference
        for c in range(len(origin)):
            totals[0, c] += first[c] / len(z)
            totals[1, c] += second[c] / len(z)
    for c in range(len(origin)):
        totals[1, c] = max(0.0, totals[1, c] - totals[0, c] ** 2)
        totals[0, c] += origin[c]
    return totals


@_kernel
def scale_and_clip(z: np.ndarray, gain: np.ndarray, shift: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    low, high = bounds[0], bounds[1]
    for row in range(len(z)):
        values, result = z[row], out[row]
        for c in range(len(values)):
            value = values[c] * gain[c] + shift[c]
            value = low if value < low else value
            result[c] = high if value > high else value


@_kernel
def clip_backward(
    z: np.ndarray, y: np.ndarray, mean: np.ndarray, bounds: np.ndarray, d_y: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Writes the gradient before the clip. Returns its column sums, plain and weighted by z − mean."""
    low, high = bounds[0], bounds[1]
    totals = np.zeros((2, z.shape[1]))
    for start in range(0, len(z), _CHUNK):
        plain, weighted = np.zeros_like(mean), np.zeros_like(mean)
        for row in range(start, min(start + _CHUNK, len(z))):
            values, clipped, gradients, result = z[row], y[row], d_y[row], out[row]
            for c in range(len(values)):
                gradient = gradients[c] * np.float32((clipped[c] > low) & (clipped[c] < high))
                result[c] = gradient
                plain[c] += gradient
                weighted[c] += gradient * (values[c] - mean[c])
        for c in range(len(mean)):
            totals[0, c] += plain[c]
            totals[1, c] += weighted[c]
    return totals


@_kernel
def norm_backward(z: np.ndarray, gain: np.ndarray, slope: np.ndarray, offset: np.ndarray, gradient: np.ndarray) -> None:
    for row in range(len(z)):
        values, result = z[row], gradient[row]
        for c in range(len(values)):
            result[c] = result[c] * gain[c] + values[c] * slope[c] + offset[c]
