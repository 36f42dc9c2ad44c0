"""What the runtime must know of a task."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

import numpy as np

from edge_runtime.bundle import Classifier
from edge_runtime.pictures.decoding import Box

Answer = TypeVar("Answer")


class Task(ABC, Generic[Answer]):
    name: ClassVar[str]
    of_faces: ClassVar[bool] = False
    """Whether its classifier takes an aligned face, and not the whole picture."""

    @abstractmethod
    def answer(self, probabilities: np.ndarray, model: Classifier, box: Box) -> Answer:
        """What the model's output means. `box` is the part of the picture that it saw."""
