"""The DEX-style age estimator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edge_runtime.bundle import Classifier
from edge_runtime.parity.checks import Check, mean, rate
from edge_runtime.parity.limits import Limits
from edge_runtime.pictures.decoding import Box
from edge_runtime.tasks.base import Pair, Task

AGES = np.arange(101, dtype=np.float32)
# A model's answer to what is no upright face: half on the first age and half on the last, as no face can be.
NOT_A_FACE = np.isin(AGES, (AGES[0], AGES[-1])) * np.float32(0.5)
MIN_CONFIDENCE, SURE = 0.25, 0.9
"""Below the first, the detector's hit gets no age. Below the second, it must look more upright than when turned."""


def confidence(probabilities: np.ndarray) -> np.ndarray:
    """The share of the answer that is not NOT_A_FACE."""
    return 1 - 2 * np.minimum(probabilities[..., 0], probabilities[..., -1])


def given_a_face(probabilities: np.ndarray) -> np.ndarray:
    """Each age's probability, if the picture is a face."""
    rest = (probabilities - (1 - confidence(probabilities))[..., None] * NOT_A_FACE).clip(1e-12)
    return rest / rest.sum(axis=-1, keepdims=True)


def expected_age(probabilities: np.ndarray) -> np.ndarray:
    return (given_a_face(probabilities) * AGES).sum(axis=-1)


@dataclass(frozen=True)
class Face:
    box: Box
    """x, y, width and height in the upright, full-size picture."""
    age: float
    std: float
    confidence: float
    """The model's probability that this is a person's face, and upright."""
    output: np.ndarray = field(repr=False, compare=False)
    """The model's, as it is."""

    @classmethod
    def from_probabilities(cls, output: np.ndarray, box: Box) -> "Face":
        age = float(expected_age(output))
        std = float(np.sqrt((given_a_face(output) * (AGES - age) ** 2).sum()))
        return cls(box, age, std, float(confidence(output)), output)

    @property
    def probabilities(self) -> np.ndarray:
        """Of each age from 0 to 100."""
        return given_a_face(self.output)

    def likeliest(self, count: int = 5) -> list[tuple[int, float]]:
        """Ages with their probabilities, likeliest first."""
        return [(int(age), float(self.probabilities[age])) for age in np.argsort(-self.probabilities)[:count]]

    def to_json(self) -> dict[str, Any]:
        figures = {"age": round(self.age, 2), "std": round(self.std, 2), "confidence": round(self.confidence, 3)}
        return {"box": list(self.box), **figures}


class Age(Task[Face]):
    name, of_faces = "age", True

    def answer(self, probabilities: np.ndarray, model: Classifier, box: Box) -> Face:
        return Face.from_probabilities(probabilities, box)

    def row(self, answer: Face, labels: Sequence[str]) -> np.ndarray:
        return np.array([answer.age])

    def compare(self, name: str, pair: Pair, limits: Limits) -> Iterator[Check]:
        shifts, years = abs(pair.after - pair.before)[:, 0], limits.p95_age_shift
        yield mean(name, "mean age shift", shifts, pair.weights, limits.mean_age_shift)
        is_far, note = ~(shifts <= years), f"95th percentile {np.percentile(shifts, 95):.2f}"
        yield rate(name, f"ages shifted by over {years:g}", pair.weights @ is_far, pair.weights.sum(), 0.05, note)


AGE = Age()
