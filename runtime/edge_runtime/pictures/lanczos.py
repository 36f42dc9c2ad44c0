"""Lanczos resampling as OpenCV does it: over eight pixels, however far a picture shrinks. Pillow has no such filter."""

import numpy as np

_LOBES = 4


def aliased_lanczos(pixels: np.ndarray, shape: tuple[int, int], box: tuple[float, float, float, float]) -> np.ndarray:
    """The part of uint8 pixels within `box` (left, top, right, bottom), at the height and width of `shape`."""
    left, top, right, bottom = box
    rows = _resampled_rows(pixels, top, bottom, shape[0])
    columns = _resampled_rows(rows.swapaxes(0, 1), left, right, shape[1])
    return np.ascontiguousarray(columns.swapaxes(0, 1).round().clip(0, 255), np.uint8)


def _resampled_rows(pixels: np.ndarray, start: float, end: float, count: int) -> np.ndarray:
    centres = start + (np.arange(count) + 0.5) * (end - start) / count - 0.5
    taps = np.floor(centres).astype(int) + np.arange(1 - _LOBES, _LOBES + 1)[:, None]
    weights = np.sinc(taps - centres) * np.sinc((taps - centres) / _LOBES)
    weights = (weights / weights.sum(axis=0)).astype(np.float32)
    total = np.zeros((count, *pixels.shape[1:]), np.float32)
    for rows, weight in zip(taps.clip(0, len(pixels) - 1), weights, strict=True):
        total += pixels[rows] * weight[:, None, None]
    return total
