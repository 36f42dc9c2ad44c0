"""Tags that change only when several frames agree."""

from collections import Counter
from collections.abc import Iterator

# A tag that is on holds down to this share of its threshold, so that a score hovering there does not flicker.
_HOLD = 0.75


class SteadyTags:
    def __init__(self, thresholds: dict[str, float], agree: int) -> None:
        self.on: list[str] = []
        self._thresholds, self._agree = thresholds, agree
        self._dissent = Counter[str]()

    def update(self, scores: dict[str, float]) -> Iterator[tuple[str, bool]]:
        """Each tag that this frame switches, and whether it is now on."""
        for label, score in scores.items():
            is_on = label in self.on
            agrees = (score >= self._thresholds[label] * (_HOLD if is_on else 1)) == is_on
            self._dissent[label] = 0 if agrees else self._dissent[label] + 1
            if self._dissent[label] >= self._agree:
                self._dissent[label] = 0
                self.on = [other for other in self.on if other != label] if is_on else [*self.on, label]
                yield label, not is_on
