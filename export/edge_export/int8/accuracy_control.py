"""Accuracy-aware quantization: the quickest form of a model that keeps its answers."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_export.int8.costs import layer_times
from edge_export.int8.layers import layers_of
from edge_export.int8.quantize import Candidate, quantize
from edge_export.int8.sensitivity import boundaries
from edge_export.int8.statistics import float_shapes
from edge_export.int8.trade_offs import TradeOff, trade_offs
from edge_runtime.parity.checks import Check

log = logging.getLogger(__name__)
Evaluator = Callable[[Candidate], Sequence[Check]]

# The share of the limits that each mixed form aims at: the first just inside them, and the second well inside.
_AIMS = (0.9, 0.7)
# A mixed form must be estimated to take no more than this share of float's time.
_WORTHWHILE_TIME = 0.97
# Below this many nanoseconds in float, a model's speed is not worth a search.
_NOTICEABLE_TIME = 1e6
# A value within this share of its limit passes on 300 photos, so if it is unsettled it lacks only photos.
_SOUND_SHARE = 0.6
# And so does one whose bound is nearly all margin: it would be unsettled even at 0.
_ALL_MARGIN = 0.8


@dataclass(frozen=True)
class Outcome:
    candidate: Candidate
    rejected: tuple[str, ...] = ()
    """The forms that came before it, each with the reason why it was not taken."""


def search(first: Candidate, evaluate: Evaluator) -> Outcome:
    """`first` has every layer in int8. Then come mixed forms, and last the one that only stores its weights as int8.

    Which layers go to float is measured on the calibration pictures. The evaluator only says by how much a form misses.
    """
    shapes = float_shapes(first.graph.model, first.pictures[0])
    times = {key: layer_times(layer, shapes) for key, layer in layers_of(first.graph.model.graph).items()}
    misses, is_slow = _misses(evaluate(first)), _is_slower_than_float(list(times.values()))
    if not times or not (misses or is_slow):
        return Outcome(first)

    rejected = [_rejection(first, misses) if misses else f"{form_of(first)}: slower than float on some CPUs"]
    log.info("Not taken, %s", rejected[-1])
    ladder = [one for one in trade_offs(times, boundaries(first)) if one.time <= _WORTHWHILE_TIME]
    error = 1.0
    for aim in _AIMS:
        if (chosen := _quickest(ladder, error * _needed_share(misses, aim))) is None:
            break
        candidate = _again(first, chosen.float_layers)
        if not (misses := _misses(evaluate(candidate))):
            return Outcome(candidate, tuple(rejected))
        error = chosen.error
        rejected.append(_rejection(candidate, misses))
        log.info("Not taken, %s", rejected[-1])
    return Outcome(_again(first, first.graph.layers), tuple(rejected))


def form_of(candidate: Candidate) -> str:
    """In words."""
    in_float, layers = len(candidate.config.float_layers), len(candidate.graph.layers)
    if not in_float:
        return "every layer in int8"
    return "int8 weights, computed in float" if in_float == layers else f"{in_float} of {layers} layers in float"


def _again(first: Candidate, float_layers: frozenset[str]) -> Candidate:
    return quantize(first.graph, first.pictures, replace(first.config, float_layers=float_layers))


def _is_slower_than_float(times: Sequence[np.ndarray]) -> bool:
    in_float, in_int8 = np.sum(times, axis=0).T if times else np.zeros((2, 1))
    return bool(in_float.max() > _NOTICEABLE_TIME and (in_int8 > in_float).any())


def _misses(checks: Sequence[Check]) -> list[Check]:
    """Those that a more careful form could mend, the worst first. None can mend a lack of photos."""
    found = [check for check in checks if check.failed or not (check.passed or _lacks_photos(check))]
    return sorted(found, key=_excess, reverse=True)


def _lacks_photos(check: Check) -> bool:
    if check.high is None or check.too_few:
        return True
    return check.value <= _SOUND_SHARE * check.limit or check.high - check.value > _ALL_MARGIN * check.limit


def _excess(check: Check) -> float:
    worst = check.value if check.high is None else check.high
    return worst / check.limit if check.limit > 0 and np.isfinite(worst) else np.inf


def _needed_share(misses: Sequence[Check], aim: float) -> float:
    """Of a form's error. Shifts and flips both fall about in proportion to it."""
    return aim / _excess(misses[0]) if misses else 1


def _quickest(ladder: Sequence[TradeOff], error: float) -> TradeOff | None:
    return min((one for one in ladder if one.error <= error), key=lambda one: one.time, default=None)


def _rejection(candidate: Candidate, misses: Sequence[Check]) -> str:
    worst = misses[0]
    bound = "" if worst.failed else f", and up to {worst.high:.3g}"
    return f"{form_of(candidate)}: {worst.measure} {worst.figure}{bound}, needs {worst.bound}"
