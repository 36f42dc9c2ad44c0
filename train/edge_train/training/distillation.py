"""Distillation: what a larger checkpoint says about the training pictures."""

import io
from pathlib import Path

import numpy as np

from edge_runtime.errors import EdgeError
from edge_runtime.files import write_atomically
from edge_train.checkpoint import Checkpoint
from edge_train.data.images import pixel_batches
from edge_train.data.splits import Splits
from edge_train.data.tables import column_key
from edge_train.tasks.base import Task


def teacher_logits(teacher: Checkpoint, task: Task, data: Splits, cache: Path) -> np.ndarray:
    """The teacher's logits for each training picture, in the order of the student's labels. NaN where it has none.

    The teacher sees each picture once, as it is. The answers are kept in the folder `cache`, for a resumed run.
    """
    if teacher.task.name != task.name:
        raise EdgeError(f"the teacher is an {teacher.task.name} model, and cannot teach {task.name}")
    untrained = {
        label for label, threshold in zip(teacher.labels, teacher.thresholds, strict=False) if threshold is None
    }
    columns = {column_key(label): at for at, label in enumerate(teacher.labels) if label not in untrained}
    order = np.array([columns.get(column_key(label), -1) for label in data.labels])
    if (order < 0).all():
        raise EdgeError(f"the teacher knows none of these labels, only {', '.join(teacher.labels)}")

    if not (file := cache / f"teacher-{teacher.digest(data.digest())}.npy").exists():
        batches = pixel_batches(data.train, teacher.preprocessing, "Asking the teacher")
        np.save(buffer := io.BytesIO(), np.concatenate(list(map(teacher.network().logits, batches))))
        cache.mkdir(parents=True, exist_ok=True)
        write_atomically(file, buffer.getvalue())
    return np.where(order < 0, np.nan, np.load(file)[:, order]).astype(np.float32)
