"""Any source of labelled pictures as samples: a list, a folder of class folders, or annotations."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from edge_train.data import annotations, folders
from edge_train.data.labels import positions
from edge_train.data.lists import Targets, read_list
from edge_train.data.samples import Labels, Sample
from edge_train.data.tables import ListError, Problems

T = TypeVar("T", bound=Targets)


def read_source(
    path: Path,
    task: Targets,
    problems: Problems,
    labels: Labels | None = None,
    images: Path | None = None,
    *,
    fallback: Labels | None = None,
    partial: bool = False,
) -> tuple[list[Sample], Labels]:
    """The good samples and their labels: those asked for, or else the source's own, or else the `fallback` ones.

    Bad rows go to `problems`. With `partial`, a label that the source does not speak of is unknown, and no error.
    """
    if not path.is_dir() and path.suffix.lower() != ".json":
        samples, own = read_list(path, task, problems, labels, images, fallback or task.default_labels)
    elif not task.has_named_labels:
        raise ListError(f"{path}: the {task.name} model needs a list, and not a folder or annotations")
    elif not path.is_dir():
        samples, own = annotations.read_json(path, images, bool(labels))
    elif annotations.voc_files(path):
        samples, own = annotations.read_voc(path, images)
    else:
        samples, own = folders.read_classes(path, labels, task.has_one_label)
    if not labels and len(own) == len(task.default_labels) and (positions(own, task.default_labels) >= 0).all():
        labels = task.default_labels
    if labels:
        missing = [label for label, at in zip(labels, positions(labels, own), strict=True) if at < 0]
        if len(missing) == len(labels) or (missing and not partial and not task.has_one_label):
            raise ListError(f"{path}: has nothing on {_some(missing)}. Its labels are {_some(own)}")
        samples = relabelled(samples, own, labels)
    for sample in samples:
        if sample.target is not None and (fault := task.fault(sample.target)):
            problems.add(sample.origin, sample.line, f"{sample.name}: {fault}")
    return samples, labels or own


def reader_of(path: Path, candidates: Mapping[T, Labels | None], remedy: str) -> T:
    """The one task that can read the source with its labels. If none can, the one that comes nearest."""

    def faults(task: T) -> float:
        try:
            read_source(path, task, problems := Problems(), candidates[task], partial=True)
        except ListError:
            return math.inf
        return len(problems)

    counts = {task: faults(task) if len(candidates) > 1 else 0 for task in candidates}
    if len(able := [task.name for task, count in counts.items() if not count]) > 1:
        raise ListError(f"{path}: could be for {' or for '.join(able)}. {remedy}")
    return min(counts, key=counts.__getitem__)


def is_labelled(path: Path, task: Targets, labels: Labels) -> bool:
    """For a source that may also be a folder of unlabelled pictures."""
    if not path.is_dir():
        return True
    return task.has_named_labels and (bool(annotations.voc_files(path)) or folders.is_sorted_by(path, labels))


def relabelled(samples: list[Sample], own: Labels, labels: Labels) -> list[Sample]:
    """With their targets in the order of `labels`, and unknown for those that are not their own."""
    if own == labels:
        return samples
    order = positions(labels, own)
    return [replace(one, target=np.append(np.asarray(one.target), np.int8(-1))[order]) for one in samples]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:25]) + (f" and {len(names) - 25} more" if len(names) > 25 else "")
