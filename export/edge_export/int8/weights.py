"""Rounding a layer's weights to int8, so that the errors cancel in its output and every CPU computes the same sums."""

from dataclasses import dataclass

import numpy as np

from edge_train.models.cpu.matrices import PAIR_LIMIT, safe_scales

_BLOCK = 128


@dataclass(frozen=True)
class RoundedLayer:
    levels: np.ndarray
    """int8, in the shape of the float weights."""
    scales: np.ndarray
    """For each output channel, the weight that one level stands for."""
    bias: np.ndarray
    """In float. For a matrix, it is added to whatever bias the graph has."""
    input_scales: np.ndarray | None = None
    """A convolution that computes in float has a further scale for each input channel."""

    @property
    def factors(self) -> list[np.ndarray]:
        """The levels times all of these are the weights."""
        by_output = along_outputs(self.scales, self.levels.ndim)
        return [by_output] if self.input_scales is None else [by_output, self.input_scales.reshape(1, -1, 1, 1)]


def along_outputs(scales: np.ndarray, axes: int) -> np.ndarray:
    """Shaped for weights with that many axes. A convolution's outputs are its first axis, and a matrix's its last."""
    return scales.reshape(-1, 1, 1, 1) if axes == 4 else scales


def finest_scales(rows: np.ndarray, channels: int | None) -> np.ndarray:
    """For each row of weights. With the number of input `channels`, no pair of neighbours can saturate."""
    return (abs(rows).max(axis=1) / 127).clip(1e-12) if channels is None else safe_scales(rows, channels)


def round_spreading_errors(exact: np.ndarray, covariance: np.ndarray, channels: int | None) -> np.ndarray:
    """Rounds one input's weights at a time, and lets those that are left make up for the error (GPTQ).

    `exact` is in levels, and has the axes group, input and output. `covariance` is that of each group's inputs, and
    positive definite. With the number of input `channels`, neighbouring weights stay within the limit on pairs.
    """
    count = exact.shape[1]
    order = np.argsort(np.einsum("gii->i", covariance), kind="stable")  # The liveliest input is rounded first.
    factor = np.linalg.cholesky(covariance[:, order[:, None], order])
    feedback = (factor / np.einsum("gii->gi", factor)[:, None, :]).astype(np.float32).transpose(0, 2, 1)
    exact = exact.astype(np.float32)
    levels, errors = np.zeros_like(exact), np.zeros_like(exact)
    for end in range(count, 0, -_BLOCK):
        start = max(0, end - _BLOCK)
        wanted = exact[:, order[start:end]] - feedback[:, start:end, end:] @ errors[:, end:]
        for at in reversed(range(start, end)):
            recent = feedback[:, at : at + 1, at + 1 : end] @ errors[:, at + 1 : end]
            level = np.round(wanted[:, at - start] - recent[:, 0]).clip(-127, 127)
            for neighbour in _paired_with(order[at], count, channels):
                level = level.clip(-PAIR_LIMIT - levels[:, neighbour], PAIR_LIMIT - levels[:, neighbour])
            levels[:, order[at]] = level
            errors[:, at] = level - exact[:, order[at]]
    return levels.astype(np.int8)


def _paired_with(position: int, count: int, channels: int | None) -> list[int]:
    """The inputs whose products a kernel may add to this one's in 16 bits. See `pair_sums`."""
    if channels is None:
        return []
    return [one for one in ((position - 1, position + 1) if channels % 4 else (position ^ 1,)) if 0 <= one < count]
