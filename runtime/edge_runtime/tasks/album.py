"""The multi-label tagger."""

from dataclasses import dataclass

import numpy as np

from edge_runtime.bundle import Classifier
from edge_runtime.pictures.decoding import Box
from edge_runtime.tasks.base import Task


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


ALBUM = Album()
