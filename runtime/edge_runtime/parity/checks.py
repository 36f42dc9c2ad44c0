"""A measurement against its limit. It passes only if the pictures show that the limit holds beyond them too."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

_Z = 1.645  # Each bound is one-sided, at 95%.
_FEWEST_TRIALS, _MOST_GROWTH = 20, 1000


@dataclass(frozen=True)
class Check:
    comparison: str
    measure: str
    value: float
    limit: float
    is_minimum: bool = False
    note: str = ""
    precision: str = ""
    """The variant that it is about, if it is about one."""
    low: float | None = None
    high: float | None = None
    """With `low`, the confidence bounds on the value for such pictures at large. None if the value is exact."""
    growth: float = 1
    """How many times as many pictures would settle it, if the value stayed."""
    hits: float | None = None
    trials: float | None = None
    """With `hits`, the counts that a rate is made of. Variants of one photo count as one."""
    too_few: bool = False
    """Whether the value is beyond the limit, but on so few trials that chance could explain it."""
    unmeasurable: bool = False
    """Whether these pictures cannot show a fault, whatever the value."""
    measured_on: str = ""
    """The pictures, in words."""
    settled_by: str = ""
    """Other evidence that passes it, where its own pictures leave it unsettled."""
    remedy: str = ""
    """What to do if it fails."""

    @property
    def failed(self) -> bool:
        """NaN fails either way."""
        is_within = self.value >= self.limit if self.is_minimum else self.value <= self.limit
        return not is_within and not self.too_few

    @property
    def passed(self) -> bool:
        is_sure = not self.unmeasurable and (self.high is None or self.high <= self.limit)
        return not self.failed and (is_sure or bool(self.settled_by))

    @property
    def result(self) -> str:
        if not self.passed:
            return "FAIL" if self.failed else "UNSETTLED"
        return "not judged" if self.too_few and not self.settled_by else "pass"

    @property
    def bound(self) -> str:
        return f"{'≥' if self.is_minimum else '≤'} {self.limit:g}"

    @property
    def figure(self) -> str:
        """The value, and for a rate its counts."""
        if self.hits is None or self.trials is None:
            return f"{self.value:.3g}"
        return f"{self.value:.3g} ({round(self.hits, 2):g} of {round(self.trials, 2):g})"

    @property
    def reason(self) -> str:
        """Why it has its result, where the value and the limit do not say so."""
        if self.settled_by:
            return f"settled by {self.settled_by}"
        return "too few to tell from chance" if self.too_few else ""

    def as_measured(self) -> "Check":
        """Judged by its value alone."""
        return replace(self, low=None, high=None, growth=1, unmeasurable=False)


def rate_bounds(share: float, trials: float) -> tuple[float, float]:
    """Wilson's. Without the half hit of a continuity correction, one of one would be surely more than a quarter."""

    def bound(share: float, side: int) -> float:
        spread = _Z * math.sqrt(max(0, share * (1 - share)) * trials + _Z**2 / 4)
        return max(0, (share * trials + _Z**2 / 2 + side * spread) / (trials + _Z**2))

    return bound(max(0, share - 0.5 / max(trials, 0.5)), -1), bound(share, 1)


def rate(comparison: str, measure: str, hits: float, trials: float, limit: float, note: str = "") -> Check:
    """One hit in a few trials is no verdict. It fails on a bound above the limit, or on enough trials to tell."""
    share = min(1, hits / trials) if trials else 0.0
    low, high = rate_bounds(share, trials)
    too_few = bool(low <= limit < share and hits <= limit * _FEWEST_TRIALS)

    def is_settled(times: float) -> bool:
        more_trials = times * max(trials, 1)
        # Hits that chance explains are not expected again. At their rate, no number of pictures would do.
        return rate_bounds(hits / more_trials if too_few else share, more_trials)[1] <= limit

    growth = _growth(is_settled)
    check = Check(comparison, measure, float(share), limit, note=note, low=low, high=high, growth=growth)
    return replace(check, hits=float(hits), trials=float(trials), too_few=too_few)


def mean(comparison: str, measure: str, values: np.ndarray, weights: np.ndarray, limit: float, note: str = "") -> Check:
    count = float(weights.sum())
    value = float((values * weights).sum() / count)
    deviation = math.sqrt(((values - value) ** 2 * weights).sum() / max(count - 1, 1e-3))

    def margin(times: float) -> float:
        student = _Z + (_Z**3 + _Z) / (4 * max(times * count - 1, 0.1))  # Close to Student's t.
        return student * deviation / math.sqrt(times * count)

    growth = _growth(lambda times: value + margin(times) <= limit)
    return Check(
        comparison, measure, value, limit, note=note, low=value - margin(1), high=value + margin(1), growth=growth
    )


def root_mean_square(
    comparison: str, measure: str, values: np.ndarray, weights: np.ndarray, limit: float, note: str = ""
) -> Check:
    squares = mean(comparison, measure, values**2, weights, limit**2, note)
    value, low, high = (float(np.sqrt(max(square or 0, 0))) for square in (squares.value, squares.low, squares.high))
    return replace(squares, value=value, limit=limit, low=low, high=high)


def _growth(is_settled: Callable[[float], bool]) -> float:
    times = 1.0
    while not is_settled(times) and times < _MOST_GROWTH:
        times *= 1.1
    return times


def more_needed(checks: Iterable[Check], photos: float) -> int:
    """About how many more photos would settle those that are unsettled."""
    growth = max((check.growth for check in checks if not check.passed and not check.failed), default=1)
    return 0 if growth == 1 else int(float(f"{max(10, photos * (growth - 1)):.2g}"))


def log_odds(probabilities: np.ndarray, resolution: float = 1e-4) -> np.ndarray:
    """Of probabilities no nearer to 0 or 1 than `resolution`: beyond it, fast exponentials disagree."""
    bounded = probabilities.astype(np.float64).clip(resolution, 1 - resolution)
    return np.log(bounded / (1 - bounded))
