"""Distillation: what a teacher says about the pictures."""

import io
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from edge_runtime.errors import EdgeError
from edge_runtime.files import write_atomically
from edge_train.checkpoint import Checkpoint
from edge_train.data.features import features_of, logits_of
from edge_train.data.labels import positions
from edge_train.data.samples import Labels, Sample
from edge_train.data.splits import Splits
from edge_train.tasks.base import Task, Taught


class Teacher:
    """It sees each picture once, as it is. Its answers are kept in the folder `folder`, for a resumed run."""

    def __init__(self, model: Checkpoint, task: Task, splits: Splits, folder: Path) -> None:
        self._task, self._model, self._network = task, model, cache(model.network)
        order = _columns(model, splits.labels)
        self.thresholds = tuple(None if at < 0 else model.thresholds[at] for at in order) if model.thresholds else ()
        samples = list({sample.content: sample for sample in splits.samples}.values())
        if not (file := folder / f"teacher-{model.digest(splits.digest())}.npy").exists():
            np.save(buffer := io.BytesIO(), logits_of(self._network(), samples, model.preprocessing))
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

    def taught(self, splits: Splits, with_features: bool) -> Taught:
        train, valid = self.decisions(splits.train), self.decisions(splits.valid + splits.held_out)
        features = self._features(splits.train) if with_features else None
        return Taught(self.logits(splits.train), train, valid, self.thresholds, self._model.terms, features)

    def _features(self, samples: Sequence[Sample]) -> np.ndarray:
        """With a mean variance of 1, so that one weight suits every teacher."""
        features = features_of(self._network(), samples, self._model.preprocessing)
        features -= features.mean(axis=0)
        features /= np.sqrt(np.vdot(features, features) / features.size) + 1e-12
        return features.astype(np.float16)


class Projector(paddle.nn.Linear):
    """Learns to tell a teacher's features from its student's, and is dropped after training.

    Hundreds of features say more about a picture than its few labels do, so the student memorises those less.
    """

    def __init__(self, student_width: int, features: np.ndarray) -> None:
        super().__init__(student_width, features.shape[1], paddle.nn.initializer.Constant(0), bias_attr=False)
        self._features = features

    def loss(self, features: Any, rows: np.ndarray) -> Any:
        # Both sides lose the batch's mean, and ours its scale: with either, Adam's steps would overshoot or crawl.
        centred, wanted = features - features.mean(axis=0), self._features[rows].astype(np.float32)
        guessed = self(centred / (float(centred.std()) + 1e-6))
        return ((guessed - paddle.to_tensor(wanted - wanted.mean(axis=0))) ** 2).mean()


def _columns(teacher: Checkpoint, labels: Labels) -> np.ndarray:
    """The teacher's output for each of the student's labels, or -1."""
    untrained = [at for at, threshold in enumerate(teacher.thresholds) if threshold is None]
    order = positions(labels, teacher.labels)
    order[np.isin(order, untrained)] = -1
    if (order < 0).all():
        raise EdgeError(f"the teacher knows none of these labels, only {', '.join(teacher.labels)}")
    return order
