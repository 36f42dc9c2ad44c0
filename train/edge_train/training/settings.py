"""A training recipe."""

import math
from dataclasses import dataclass
from typing import Any

from edge_runtime.errors import EdgeError
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_train.models.registry import TEACHER_ONLY
from edge_train.tasks.base import Task

_FROZEN_TRUNK: dict[str, Any] = {"epochs": 12, "learning_rate": 3e-4, "batch_size": 128}


@dataclass(frozen=True)
class Settings:
    size: int
    epochs: int
    learning_rate: float
    """The peak, for the trunk. The classifier, which starts from nothing, learns ten times as fast."""
    backbone: str = "mobilenetv2"
    view: str = "whole"
    train_size: int | None = None
    """None: the task's share of `size`."""
    batch_size: int = 32
    weight_decay: float = 0.05
    frozen_blocks: int = 0
    """The stem and this many blocks keep their ImageNet weights."""
    freeze_trunk: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.epochs, self.batch_size, self.learning_rate) <= 0 or min(self.weight_decay, self.seed) < 0:
            raise EdgeError("epochs, batch size and learning rate must be positive; weight decay and seed at least 0")
        if not 32 <= (self.train_size or self.size) <= self.size <= 1024:
            raise EdgeError("the sizes must satisfy 32 ≤ train size ≤ size ≤ 1024")

    @classmethod
    def for_task(cls, task: Task, **chosen: Any) -> "Settings":
        """The task's recipe, with whatever is chosen and not None."""
        chosen = {key: value for key, value in chosen.items() if value is not None}
        if chosen.get("backbone") == TEACHER_ONLY:
            chosen = {"learning_rate": 1e-4} | chosen | {"freeze_trunk": True}
        defaults = task.defaults | (_FROZEN_TRUNK if chosen.get("freeze_trunk") else {})
        return cls(**defaults | chosen)

    def steps_per_epoch(self, pictures: int) -> int:
        return math.ceil(pictures / self.batch_size)

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.standard(self.size, self.view)
