"""What the gate must know of a task: how two sets of its answers are compared."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_export.gate.limits import Check, Limits
from edge_export.sources import Reference
from edge_runtime.analyzer import Analyzer
from edge_runtime.faces.alignment import cut_frame
from edge_runtime.pictures.decoding import decode
from edge_train.data.samples import Sample


@dataclass(frozen=True)
class Comparison(ABC):
    """Answers have one row per image. `targets` is None without labels."""

    model: Reference
    limits: Limits

    def ask(self, analyzer: Analyzer, sample: Sample) -> np.ndarray:
        """One answer, from the file's bytes, through the runtime's public methods."""
        task, size = self.model.task.runtime, self.model.preprocessing.size
        if (frame := sample.frame) is None:
            return self.row(analyzer.predict(task, sample.path))
        picture = decode(sample.path, lambda *_: frame.scale_for(size))
        return self.row(analyzer.predict(task, cut_frame(picture, frame, size)))

    @abstractmethod
    def row(self, answer: Any) -> np.ndarray:
        """The runtime's answer, as the training task's `answers` would give it."""

    @abstractmethod
    def accuracy(self, answers: np.ndarray, targets: np.ndarray | None) -> float | None: ...

    @abstractmethod
    def fidelity(
        self, name: str, before: np.ndarray, after: np.ndarray, targets: np.ndarray | None
    ) -> Iterator[Check]: ...

    @abstractmethod
    def agreement(self, name: str, static: np.ndarray, onnx: np.ndarray) -> Check:
        """Between two int8 models, each with rounding errors of its own."""

    @abstractmethod
    def against_constant(self, name: str, answers: np.ndarray, targets: np.ndarray | None) -> Check: ...

    @abstractmethod
    def changes(self, before: np.ndarray, after: np.ndarray, targets: np.ndarray | None) -> dict[str, Any]:
        """Details for the report."""

    @abstractmethod
    def caption(self, answer: np.ndarray, other: np.ndarray) -> str:
        """The part of an answer in which it differs most from another."""

    def distances(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return abs(after - before).max(axis=1)
