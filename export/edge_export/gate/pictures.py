"""The pictures that give a verdict, and how much each counts."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from edge_export.sources import Reference
from edge_runtime.parity.variants import signature, weights_of
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_train.data.images import in_parallel, load_pixels
from edge_train.data.samples import Sample


@dataclass(frozen=True)
class Pictures:
    samples: list[Sample]
    description: str
    weights: np.ndarray
    """Variants of one photo share a weight of 1."""
    targets: np.ndarray | None = None
    """None if no picture has labels."""
    are_ours: bool = False
    """Whether they are the sample photos."""

    @classmethod
    def of(cls, samples: list[Sample], description: str, model: Reference) -> "Pictures":
        def detail(sample: Sample) -> np.ndarray:
            return signature(Image.fromarray(load_pixels(sample, Preprocessing(48))))

        weights, unknown = weights_of(in_parallel(detail, samples, "Loading")), model.task.unknown_target(model.labels)
        if all(sample.target is None for sample in samples):
            return cls(samples, description, weights)
        return cls(
            samples, description, weights, np.array([unknown if s.target is None else s.target for s in samples])
        )

    @property
    def photos(self) -> int:
        return round(self.weights.sum())

    def first(self, count: int) -> "Pictures":
        targets = None if self.targets is None else self.targets[:count]
        return Pictures(self.samples[:count], self.description, self.weights[:count], targets, self.are_ours)
