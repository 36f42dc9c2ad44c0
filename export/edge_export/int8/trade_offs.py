"""Which layers to leave in float: those that remove the most error for the least time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge_export.int8.costs import CONVERSION_NS
from edge_export.int8.sensitivity import Boundary

# Layers are moved to float in runs, since a run has only two conversions. Longer runs are made of several moves.
_LONGEST_RUN = 16
_NEXT_TO_NOTHING = 1e-4


@dataclass(frozen=True)
class TradeOff:
    float_layers: frozenset[str]
    error: float
    """As a share of the error with every layer in int8."""
    time: float
    """As a share of the float model's, on the kind of CPU where that share is greatest."""


def trade_offs(times: Mapping[str, np.ndarray], boundaries: Sequence[Boundary]) -> Iterator[TradeOff]:
    """From no layer in float to all of them, by a greedy choice. `times` has each layer's `layer_times`, in order."""
    estimate, names = _Estimate(times, boundaries), np.array(list(times))
    positions, in_float = np.arange(len(names)), np.zeros(len(names), bool)
    runs = [(positions >= at) & (positions < at + length) for at in positions for length in range(1, _LONGEST_RUN + 1)]
    while True:
        (variance,), (time,) = estimate(in_float[None])
        yield TradeOff(frozenset(names[in_float].tolist()), float(np.sqrt(variance)), float(time))
        if in_float.all():
            return
        moves = np.array([in_float | run for run in runs if (run & ~in_float).any()])
        variances, slower = estimate(moves)
        removed, added = variance - variances, slower - time
        # A move that saves time needs no other reason.
        merits = -added if added.min() < -_NEXT_TO_NOTHING else removed / added.clip(_NEXT_TO_NOTHING)
        in_float = moves[merits.argmax()]


class _Estimate:
    def __init__(self, times: Mapping[str, np.ndarray], boundaries: Sequence[Boundary]) -> None:
        self._times = np.array(list(times.values()))
        self._touches = np.array([[layer in one.layers for one in boundaries] for layer in times], float)
        self._conversions = CONVERSION_NS * np.array([one.values for one in boundaries])
        errors = np.array([one.error for one in boundaries])
        self._errors = errors / max(errors.sum(), 1e-30)

    def __call__(self, in_float: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, which says of each layer whether it is in float: the share of the variance, and of the time."""
        has_float, has_int8 = in_float @ self._touches > 0, ~in_float @ self._touches > 0
        layers = in_float @ self._times[:, :, 0] + ~in_float @ self._times[:, :, 1]
        time = layers + ((has_float & has_int8) @ self._conversions)[:, None]
        return has_int8 @ self._errors, (time / self._times[:, :, 0].sum(axis=0)).max(axis=1)
