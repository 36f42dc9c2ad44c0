"""What the runtime must know of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np

from edge_runtime.bundle import Classifier
from edge_runtime.parity.checks import Check
from edge_runtime.parity.limits import Limits
from edge_runtime.pictures.decoding import Box

Answer = TypeVar("Answer")
_ALL_BUT_EQUAL = 0.1


@dataclass(frozen=True)
class Pair:
    """Two models' answers, with a row for each picture."""

    before: np.ndarray
    after: np.ndarray
    weights: np.ndarray
    """Variants of one photo share a weight of 1."""
    labels: Sequence[str]
    thresholds: Sequence[float | None]


class Task(ABC, Generic[Answer]):
    name: ClassVar[str]
    of_faces: ClassVar[bool] = False
    """Whether its classifier takes an aligned face, and not the whole picture."""

    @abstractmethod
    def answer(self, probabilities: np.ndarray, model: Classifier, box: Box) -> Answer:
        """What the model's output means. `box` is the part of the picture that it saw."""

    @abstractmethod
    def row(self, answer: Answer, labels: Sequence[str]) -> np.ndarray:
        """An answer as the numbers that `compare` takes."""

    @abstractmethod
    def compare(self, name: str, pair: Pair, limits: Limits) -> Iterator[Check]:
        """Whether two models agree. The first check is of a distance that needs no rare event to be seen."""

    def agreement(self, name: str, pair: Pair, limits: Limits) -> list[Check]:
        """Where the answers are all but equal, rates need no more pictures."""
        distance, *rates = self.compare(name, pair, limits)
        is_equal = not distance.unmeasurable and (distance.high or 0) <= _ALL_BUT_EQUAL * distance.limit
        return [distance, *(check.as_measured() if is_equal else check for check in rates)]
