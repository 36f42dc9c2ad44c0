"""What a run trains on: the lists and folders, read and checked."""

import hashlib
import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_train.checkpoint import Lists
from edge_train.data.images import Framing, prepare
from edge_train.data.lists import Sample, read_folder, read_list
from edge_train.data.tables import ListError, Problems
from edge_train.tasks.base import Labels, Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Splits:
    lists: Lists
    labels: Labels
    train: list[Sample]
    """The list's samples, then any unlabelled ones."""
    valid: list[Sample]

    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.labels).encode())
        for sample in (*self.train, *self.valid):
            digest.update(os.fsencode(sample.name) + np.asarray(sample.target).tobytes())
        return digest.hexdigest()[:16]


def load_splits(task: Task, lists: Lists, labels: Labels | None, framing: Framing, size: int) -> Splits:
    """Read both lists and every image. Raises ListError with all that is wrong."""
    problems = Problems()
    train, labels = read_list(lists.train, task, problems, labels, lists.images)
    valid = [] if lists.valid == lists.train else read_list(lists.valid, task, problems, labels, lists.images)[0]
    samples = prepare(train + valid, task, framing, size, problems)
    train, valid = ([s for s in samples if s.origin == origin] for origin in (lists.train, lists.valid))
    if len(train) < 2 or not valid:
        raise ListError("training needs at least two images, and validation one")
    if shared := len({sample.path for sample in train} & {sample.path for sample in valid}):
        log.warning("%d validation images are in the training list too, so the figures will flatter", shared)
    return Splits(replace(lists, crops=train[0].frame is None), labels, train, valid)


def with_unlabelled(data: Splits, folder: Path, task: Task, framing: Framing, size: int) -> Splits:
    """Adds the folder's pictures to the training ones, except those that `data` already has."""
    listed = {sample.path.resolve() for sample in (*data.train, *data.valid)}
    fresh = [sample for sample in read_folder(folder) if sample.path.resolve() not in listed]
    log.info("%s: %d pictures that no list names", folder, len(fresh))
    fresh = prepare(fresh, task, replace(framing, skip_faceless=True), size, Problems())
    return replace(data, train=data.train + [replace(one, target=task.unknown_target(data.labels)) for one in fresh])
