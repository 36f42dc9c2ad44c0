"""Judging a checkpoint, or a file of predictions, against a list."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from edge_runtime.files import write_atomically
from edge_train.checkpoint import Checkpoint
from edge_train.data.images import Framing, pixel_batches, prepare
from edge_train.data.lists import Sample, read_list, targets_of
from edge_train.data.tables import Problems, Row, read_table
from edge_train.tasks import task_of
from edge_train.tasks.base import Labels, Metrics, Task


def predict(checkpoint: Checkpoint, samples: Sequence[Sample]) -> np.ndarray:
    """Probabilities, one row per sample."""
    network = checkpoint.network()
    batches = pixel_batches(samples, checkpoint.preprocessing, "Predicting")
    return checkpoint.task.probabilities(np.concatenate([network.logits(batch) for batch in batches]))


def evaluate(
    checkpoint: Checkpoint, path: Path, images: Path | None, framing: Framing, predictions: Path | None = None
) -> Metrics:
    """Optionally writes `name truth prediction` lines."""
    task, problems = checkpoint.task, Problems()
    samples, _ = read_list(path, task, problems, checkpoint.labels, images)
    samples = prepare(samples, task, framing, checkpoint.preprocessing.size, problems)
    answers, targets = task.answers(predict(checkpoint, samples)), targets_of(samples)
    if predictions:
        rows = zip(samples, targets, answers, strict=True)
        write_atomically(predictions, "".join(f"{s.name} {task.format_row(t, a)}\n" for s, t, a in rows).encode())
    return task.metrics(answers, targets, checkpoint.labels, checkpoint.thresholds)


def score(predictions: Path, truth: Path, labels: Labels | None = None) -> tuple[Task, Metrics]:
    """Rows are matched by file name, and by their folders too where file names repeat."""
    problems = Problems()
    task = task_of(read_table(truth, Problems()))
    samples, labels = read_list(truth, task, problems, labels)
    table = read_table(predictions, problems)
    by_name: dict[str, list[Row]] = defaultdict(list)
    for row in table.rows:
        path = PurePosixPath(row.name)
        for key in (f"path {path}", f"name {path.name}"):
            by_name[key].append(row)

    answers = []
    claimed: dict[int, str] = {}
    for sample, target in zip(samples, targets_of(samples), strict=True):
        path = PurePosixPath(sample.name)
        rows = by_name.get(f"path {path}") or by_name.get(f"name {path.name}")
        if not rows or claimed.setdefault(rows[0].line, sample.name) != sample.name:
            problems.add(truth, sample.line, f"{sample.name} has no prediction of its own in {predictions}")
        elif other := next((row for row in rows if row.values != rows[0].values), None):
            problems.add(predictions, other.line, f"{path.name} has another prediction on line {rows[0].line}")
        else:
            try:
                answers.append(task.parse_answer(rows[0].values, target, table.separator))
            except ValueError as error:
                problems.add(predictions, rows[0].line, str(error))
    problems.raise_any()
    return task, task.metrics(np.array(answers), targets_of(samples), labels, task.uniform_thresholds(len(labels), 0.5))
