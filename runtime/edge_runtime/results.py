"""What the classifiers' probabilities mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

AGES = np.arange(101, dtype=np.float32)
Box = tuple[int, int, int, int]


def expected_age(probabilities: np.ndarray) -> np.ndarray:
    return (probabilities * AGES).sum(axis=-1)


@dataclass(frozen=True)
class Tags:
    tags: list[str]
    """The labels that reach their thresholds, likeliest first."""
    scores: dict[str, float]
    """Every trained label's probability."""

    @classmethod
    def from_probabilities(
        cls, probabilities: np.ndarray, labels: Sequence[str], thresholds: Sequence[float | None]
    ) -> "Tags":
        """A label whose threshold is None is untrained, and appears nowhere."""
        rows = zip(labels, probabilities.tolist(), thresholds, strict=True)
        trained = [(label, score, threshold) for label, score, threshold in rows if threshold is not None]
        scores = {label: score for label, score, _ in trained}
        tags = [label for label, score, threshold in trained if score >= threshold]
        return cls(sorted(tags, key=lambda label: -scores[label]), scores)


@dataclass(frozen=True)
class Face:
    box: Box
    """x, y, width and height in the upright, full-size picture."""
    age: float
    std: float
    probabilities: np.ndarray = field(repr=False, compare=False)
    """Of each age from 0 to 100."""

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray, box: Box) -> "Face":
        age = float(expected_age(probabilities))
        return cls(box, age, float(np.sqrt((probabilities * (AGES - age) ** 2).sum())), probabilities)

    def likeliest(self, count: int = 5) -> list[tuple[int, float]]:
        """Ages with their probabilities, likeliest first."""
        return [(int(age), float(self.probabilities[age])) for age in np.argsort(-self.probabilities)[:count]]

    def to_json(self) -> dict[str, Any]:
        return {"box": list(self.box), "age": round(self.age, 2), "std": round(self.std, 2)}
