"""What a caller asks of training, checked once, and the pictures that it names."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edge_runtime.errors import CallError
from edge_train.data.images import Framing, prepare
from edge_train.data.labels import Described
from edge_train.data.samples import Labels
from edge_train.data.sources import read_source
from edge_train.data.splits import Splits, separated, unlabelled
from edge_train.data.tables import Problems
from edge_train.models.registry import BACKBONES
from edge_train.tasks.base import Task

NAMING_BACKBONE = "siglip"


@dataclass(frozen=True)
class Request:
    task: Task
    out: Path
    train: Path | None = None
    valid: Path | None = None
    images: Path | None = None
    labels: Described = field(default_factory=dict)
    unlabelled: Sequence[Path] = ()
    teacher: str | os.PathLike[str] | None = None
    init: str | os.PathLike[str] | None = None
    pretrained: Path | None = None
    from_scratch: bool = False
    framing: Framing = field(default_factory=Framing)
    settings: dict[str, Any] = field(default_factory=dict)
    """The fields of Settings that the caller chose."""

    def __post_init__(self) -> None:
        backbone = BACKBONES.get(self.settings.get("backbone", ""))
        if self.train is None and not (self.unlabelled and (self.teacher or self.labels)):
            raise CallError("pass --train, or else --unlabelled with --labels or a --teacher")
        if self.train is None and (self.valid or self.images):
            raise CallError("--valid and --images go with --train")
        if self.unlabelled and self.train and not (self.teacher or self.reads_names):
            raise CallError(f"--unlabelled needs a --teacher to label the pictures: a checkpoint, or {NAMING_BACKBONE}")
        if self.from_scratch and (self.pretrained or (backbone and backbone.is_transformer)):
            raise CallError("--from-scratch goes with neither --pretrained nor a transformer, whose trunk stays frozen")
        fixed: list[str] = [name for name in ("backbone", "view") if name in self.settings]
        fixed += [name for name in ("pretrained", "from_scratch") if getattr(self, name)]
        if self.init and fixed:
            raise CallError(f"--{fixed[0].replace('_', '-')} cannot go with --init, whose checkpoint settles it")

    @property
    def reads_names(self) -> bool:
        """Whether the model itself learns from its labels' names."""
        backbone = BACKBONES.get(self.settings.get("backbone", ""))
        return bool(backbone and backbone.text_encoder and self.task.has_named_labels and not self.teacher)

    @property
    def teacher_backbone(self) -> str | None:
        """The teacher to train first, if there is no checkpoint of one."""
        if self.teacher is None:
            return NAMING_BACKBONE if self.train is None and not self.reads_names else None
        name = os.fspath(self.teacher).lower()
        return (
            name if name in BACKBONES and BACKBONES[name].is_transformer and not Path(self.teacher).is_dir() else None
        )

    def read(self, fallback: Labels | None, size: int) -> tuple[Splits, bool]:
        """The pictures, checked, and whether the sources are the two splits as they stand.

        `fallback` is for a source that names no labels. Raises ListError with all that is wrong.
        """
        task, wanted, problems = self.task, tuple(self.labels) or None, Problems()
        splits, is_as_given = Splits(wanted or fallback or task.default_labels, [], []), False
        if self.train:
            partial = bool(self.teacher or self.unlabelled)
            train, labels = read_source(
                self.train, task, problems, wanted, self.images, fallback=fallback, partial=partial
            )
            valid = read_source(self.valid, task, problems, labels, self.images, partial=True)[0] if self.valid else []
            samples = prepare(train + valid, task, self.framing, size, problems)
            train, valid = ([one for one in samples if (one.origin == self.train) == side] for side in (True, False))
            splits = Splits(labels, *separated(train, valid, task))
            is_as_given = len(splits.train) == len(train) and len(splits.valid) == len(valid)
        more = unlabelled(self.unlabelled, splits, task, self.framing, size)
        return Splits(splits.labels, splits.train + more, splits.valid), is_as_given
