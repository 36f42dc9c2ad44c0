"""Distillation: what a teacher says about the pictures."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge_runtime.errors import EdgeError
from edge_runtime.files import write_atomically
from edge_train.checkpoint import Checkpoint
from edge_train.data.features import logits_of
from edge_train.data.labels import positions
from edge_train.data.samples import Labels, Sample
from edge_train.data.splits import Splits
from edge_train.tasks.base import Task, Taught


class Teacher:
    """It sees each picture once, as it is. Its answers are kept in the folder `cache`, for a resumed run."""

    def __init__(self, model: Checkpoint, task: Task, splits: Splits, cache: Path) -> None:
        self._task, self._terms = task, model.terms
        order = _columns(model, splits.labels)
        self.thresholds = tuple(None if at < 0 else model.thresholds[at] for at in order) if model.thresholds else ()
        samples = list({sample.content: sample for sample in splits.samples}.values())
        if not (file := cache / f"teacher-{model.digest(splits.digest())}.npy").exists():
            np.save(buffer := io.BytesIO(), logits_of(model.network(), samples, model.preprocessing))
            write_atomically(file, buffer.getvalue())
        self._logits = np.where(order < 0, np.nan, np.load(file)[:, order]).astype(np.float32)
        self._rows = {sample.content: row for row, sample in enumerate(samples)}

    def logits(self, samples: Sequence[Sample]) -> np.ndarray:
        """In the order of the student's labels, and NaN for those that the teacher does not know."""
        return self._logits[[self._rows[sample.content] for sample in samples]]

    def answers(self, samples: Sequence[Sample]) -> np.ndarray:
        return self._task.answers(self._task.probabilities(np.nan_to_num(self.logits(samples))))

    def decisions(self, samples: Sequence[Sample]) -> np.ndarray:
        return self._task.decisions(self.answers(samples), self.thresholds)

    def taught(self, splits: Splits) -> Taught:
        train, valid = self.decisions(splits.train), self.decisions(splits.valid + splits.held_out)
        return Taught(self.logits(splits.train), train, valid, self.thresholds, self._terms)


def _columns(teacher: Checkpoint, labels: Labels) -> np.ndarray:
    """The teacher's output for each of the student's labels, or -1."""
    untrained = [at for at, threshold in enumerate(teacher.thresholds) if threshold is None]
    order = positions(labels, teacher.labels)
    order[np.isin(order, untrained)] = -1
    if (order < 0).all():
        raise EdgeError(f"the teacher knows none of these labels, only {', '.join(teacher.labels)}")
    return order
