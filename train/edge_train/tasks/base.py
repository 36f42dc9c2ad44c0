"""What a task must supply. Nothing outside this package asks which task it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from edge_runtime.faces.alignment import Frame
from edge_runtime.pictures.decoding import Picture
from edge_train.data.tables import Row, Table

Labels = tuple[str, ...]
Thresholds = tuple[float | None, ...]
Metrics = dict[str, Any]
# Turns a row into its target, or raises ValueError with the reason.
RowParser = Callable[[Row], np.ndarray]


class Task(ABC):
    name: ClassVar[str]
    activation: ClassVar[str]
    """`sigmoid` or `softmax`: from logits to probabilities."""
    of_faces: ClassVar[bool]
    headline: ClassVar[str]
    """The metric that picks the best epoch."""
    higher_is_better: ClassVar[bool]
    default_labels: ClassVar[Labels]
    train_scale: ClassVar[float]
    """Training inputs' side, as a share of the model's. Random crops enlarge things, and smaller inputs undo that."""
    defaults: ClassVar[dict[str, Any]]
    """The task's recipe, as fields of Settings."""

    @abstractmethod
    def labels_of(self, table: Table) -> Labels:
        """The labels of a list that comes without any."""

    @abstractmethod
    def row_parser(self, table: Table, labels: Labels) -> RowParser: ...

    @abstractmethod
    def augment(self, picture: Picture, frame: Frame | None, size: int, random: np.random.Generator) -> Image.Image: ...

    @abstractmethod
    def initial_bias(self, targets: np.ndarray) -> np.ndarray:
        """Logits that give the best constant answer."""

    @abstractmethod
    def loss(self, logits: Any, targets: np.ndarray) -> Any: ...

    @abstractmethod
    def unknown_target(self, labels: Labels) -> np.ndarray:
        """For an unlabelled picture. It counts in no loss."""

    @abstractmethod
    def teaching_loss(self, logits: Any, teacher_logits: np.ndarray) -> Any:
        """Against a teacher's logits for the same pictures before augmentation, NaN where it has none."""

    @abstractmethod
    def imitation_loss(self, logits: Any, teacher_logits: Any) -> Any:
        """For a copy that must give the same answers for the same pixels."""

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def answers(self, probabilities: np.ndarray) -> np.ndarray:
        """One row per image: what metrics judge and prediction files hold."""

    @abstractmethod
    def choose_thresholds(
        self, answers: np.ndarray, valid: np.ndarray, train: np.ndarray, teacher_logits: np.ndarray | None = None
    ) -> Thresholds: ...

    @abstractmethod
    def uniform_thresholds(self, count: int, threshold: float) -> Thresholds: ...

    @abstractmethod
    def metrics(self, answers: np.ndarray, targets: np.ndarray, labels: Labels, thresholds: Thresholds) -> Metrics: ...

    @abstractmethod
    def describe(self, metrics: Metrics) -> str: ...

    @abstractmethod
    def format_row(self, target: np.ndarray, answer: np.ndarray) -> str:
        """The `truth prediction` part of a prediction file's line."""

    @abstractmethod
    def parse_answer(self, values: Sequence[str], target: np.ndarray, separator: str) -> np.ndarray:
        """The answer in a prediction file's row. Raises ValueError."""
