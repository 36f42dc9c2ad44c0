"""The multi-label tagger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_runtime.bundle import Classifier
from edge_runtime.parity.checks import Check, log_odds, rate, root_mean_square
from edge_runtime.parity.limits import Limits
from edge_runtime.pictures.decoding import Box
from edge_runtime.tasks.base import Pair, Task

# A score that moves less than this across its threshold was a toss-up before, and is not counted as a flip.
_TOSS_UP = 0.05
_RESOLUTION, _FEWEST_SCORES = 1e-6, 3


@dataclass(frozen=True)
class Tags:
    tags: list[str]
    """The labels that reach their thresholds, likeliest first."""
    scores: dict[str, float]
    """Every trained label's probability."""


class Album(Task[Tags]):
    name = "album"

    def answer(self, probabilities: np.ndarray, model: Classifier, box: Box) -> Tags:
        """A label whose threshold is None is untrained, and appears nowhere."""
        rows = zip(model.labels, probabilities.tolist(), model.thresholds, strict=True)
        trained = [(label, score, threshold) for label, score, threshold in rows if threshold is not None]
        scores = {label: score for label, score, _ in trained}
        tags = [label for label, score, threshold in trained if score >= threshold]
        return Tags(sorted(tags, key=lambda label: -scores[label]), scores)

    def row(self, answer: Tags, labels: Sequence[str]) -> np.ndarray:
        return np.array([answer.scores.get(label, 0.0) for label in labels])

    def compare(self, name: str, pair: Pair, limits: Limits) -> Iterator[Check]:
        labels = [label_checks(name, pair, column, limits) for column in np.flatnonzero(np.isfinite(limits_of(pair)))]
        yield max((shift for shift, _ in labels), key=_badness)
        flipped, tagged = flips(pair)
        hits, trials = (float(pair.weights @ found.sum(axis=1)) for found in (flipped, tagged))
        yield rate(name, "flipped tags", hits, trials, limits.tag_flips)
        # A rare label's flips can refuse a model. What passes it is its log-odds.
        yield max((flipping for _, flipping in labels), key=lambda one: (one.failed, one.low, one.value)).as_measured()


def limits_of(pair: Pair) -> np.ndarray:
    return np.array([np.inf if threshold is None else threshold for threshold in pair.thresholds])


def flips(pair: Pair, toss_up: float = _TOSS_UP) -> tuple[np.ndarray, np.ndarray]:
    """For each picture and label: whether the tag flips, and whether either model gives it."""
    was, now = pair.before >= limits_of(pair), pair.after >= limits_of(pair)
    return ((was != now) & (abs(pair.after - pair.before) > toss_up)) | np.isnan(pair.after), was | now


def label_checks(name: str, whole: Pair, column: int, limits: Limits) -> tuple[Check, Check]:
    """One label's shift in log-odds, and its flips."""
    label, one = whole.labels[column], slice(column, column + 1)
    pair = Pair(whole.before[:, one], whole.after[:, one], whole.weights, [label], whole.thresholds[one])
    flipped, tagged = (found[:, 0] for found in flips(pair))
    hits, trials = pair.weights @ flipped, pair.weights @ tagged
    flipping = rate(name, "flipped tags, worst label", hits, trials, limits.worst_label_flips, label if hits else "")

    before, after = (log_odds(scores[:, 0], _RESOLUTION) for scores in (pair.before, pair.after))
    # Where both scores are too near 0, or 1, for float32 to tell them apart, their being equal shows nothing.
    weights = pair.weights * ((before != after) | (abs(before) < log_odds(np.ones(1), _RESOLUTION)))
    measure, limit = "log-odds shift, worst label", limits.log_odds_shift
    is_visible = weights.sum() >= _FEWEST_SCORES
    shift = root_mean_square(name, measure, after - before, weights if is_visible else pair.weights, limit, label)
    if is_visible or flipping.passed:
        return shift, flipping
    note = f"{label} scores next to 0 on nearly all: it needs photos that show it"
    return replace(shift, note=note, low=None, high=None, growth=2, unmeasurable=True), flipping


def _badness(check: Check) -> tuple[bool, bool, float]:
    return check.failed, not check.passed, check.value if check.failed or check.high is None else check.high


ALBUM = Album()
