"""A training recipe."""

import math
from dataclasses import dataclass, replace
from typing import Any

from edge_runtime.errors import CallError
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_train.models.registry import BACKBONES
from edge_train.tasks.base import Task

_FROM_SCRATCH = {"epochs": 30, "learning_rate": 1e-3, "frozen_blocks": 0, "frozen_norm": False, "fit_first": False}
_GOING_ON = {"epochs": None, "learning_rate": 1e-4, "frozen_norm": True}
_FROZEN_TRUNK = {"epochs": 0, "learning_rate": 3e-4, "batch_size": 128, "fit_first": True}
_OF_STEPS, _FROZEN_EPOCHS = {"learning_rate", "batch_size", "weight_decay"}, 12
_MOST_EPOCHS = 15


@dataclass(frozen=True)
class Settings:
    size: int
    learning_rate: float
    """The peak, for the trunk. The classifier learns ten times as fast."""
    backbone: str
    epochs: int | None = None
    """None: as many as make about `steps`."""
    steps: int = 1500
    view: str = "whole"
    train_size: int | None = None
    """None: the task's share of `size`."""
    batch_size: int = 32
    weight_decay: float = 0.05
    dropout: float = 0
    fit_first: bool = False
    """Whether the classifier is first fitted to the frozen trunk's features."""
    frozen_blocks: int = 0
    """The stem and this many blocks keep their weights."""
    frozen_norm: bool = False
    """Whether batch norm keeps its statistics."""
    freeze_trunk: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, float) and not math.isfinite(value):
                raise CallError(f"the {name.replace('_', ' ')} must be a finite number, and not {value}")
        if not min(self.steps, self.batch_size, self.learning_rate) > 0 or min(self.weight_decay, self.seed) < 0:
            raise CallError("batch size and learning rate must be positive; weight decay and seed at least 0")
        if self.epochs is not None and self.epochs < (0 if self.fit_first else 1):
            raise CallError("there must be at least one epoch")
        if not 32 <= (self.train_size or self.size) <= self.size <= 1024:
            raise CallError("the sizes must satisfy 32 ≤ train size ≤ size ≤ 1024")

    @classmethod
    def for_task(cls, task: Task, *, from_scratch: bool = False, going_on: bool = False, **chosen: Any) -> "Settings":
        """The task's recipe for the backbone and the kind of start, with whatever is chosen and not None."""
        chosen = {key: value for key, value in chosen.items() if value is not None}
        if (backbone := BACKBONES.get(chosen.get("backbone", task.defaults["backbone"]))) is None:
            raise CallError(f"there is no backbone {chosen['backbone']!r}. There are: {', '.join(BACKBONES)}")
        recipe: dict[str, Any] = {"frozen_blocks": backbone.blocks_in(task.frozen_stages)}
        recipe |= task.defaults | dict(backbone.defaults)
        if from_scratch or not (backbone.repository or going_on):
            recipe |= _FROM_SCRATCH
        elif going_on:
            recipe |= _GOING_ON
        if backbone.is_transformer or chosen.get("freeze_trunk"):
            chosen["freeze_trunk"] = True
            recipe |= _FROZEN_TRUNK | ({"epochs": _FROZEN_EPOCHS} if _OF_STEPS & set(chosen) else {})
        if chosen.pop("learn_norm", False):
            if chosen.get("freeze_trunk"):
                raise CallError("--learn-norm needs a trunk that is not frozen")
            chosen["frozen_norm"] = False
        return cls(**recipe | chosen)

    def steps_per_epoch(self, pictures: int) -> int:
        return math.ceil(pictures / self.batch_size)

    def epochs_for(self, pictures: int) -> int:
        if self.epochs is not None:
            return self.epochs
        return min(_MOST_EPOCHS, max(1, round(self.steps / self.steps_per_epoch(pictures))))

    def settled(self, pictures: int) -> "Settings":
        return replace(self, epochs=self.epochs_for(pictures))

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.standard(self.size, self.view)
