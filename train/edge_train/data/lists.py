"""Label lists and folders as samples, checked before any work starts."""

import csv
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_runtime.faces.alignment import Frame
from edge_runtime.files import find_images, write_atomically
from edge_train.data.tables import ListError, Problems, read_table
from edge_train.tasks.base import Labels, Task


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    folder: Path
    origin: Path
    """The list or folder that names it."""
    line: int = 0
    target: np.ndarray | None = None
    frame: Frame | None = None
    """Where the face is, in a whole photo."""

    @property
    def path(self) -> Path:
        return self.folder / self.name


def targets_of(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.target for sample in samples])


def read_list(
    path: Path, task: Task, problems: Problems, labels: Labels | None = None, images: Path | None = None
) -> tuple[list[Sample], Labels]:
    """The good rows and the labels. Bad rows go to `problems`."""
    table = read_table(path, problems)
    labels = labels or task.labels_of(table)
    parse, folder = task.row_parser(table, labels), images or path.parent
    samples: list[Sample] = []
    first: dict[str, tuple[int, np.ndarray]] = {}
    for row in table.rows:
        try:
            target = parse(row)
        except ValueError as error:
            problems.add(path, row.line, str(error))
            continue
        line, earlier = first.setdefault(row.name, (row.line, target))
        if line != row.line and not np.array_equal(earlier, target, equal_nan=True):
            problems.add(path, row.line, f"{row.name} has other values on line {line}")
        samples.append(Sample(row.name, folder, path, row.line, target))
    return samples, labels


def write_album_list(path: Path, samples: Sequence[Sample], labels: Labels) -> None:
    """With the labels as its header, and names that are relative to its folder."""
    text, folder = io.StringIO(), path.parent.resolve()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(["image", *labels])
    for sample, target in zip(samples, targets_of(samples), strict=True):
        name = Path(os.path.relpath(sample.path.parent.resolve(), folder), sample.path.name).as_posix()
        writer.writerow([name, *target])
    write_atomically(path, text.getvalue().encode())


def read_folder(folder: Path) -> list[Sample]:
    """The pictures below a folder, without labels."""

    def refuse(error: OSError) -> None:
        raise ListError(f"{error.filename}: {error.strerror}")

    names = [str(Path(path).relative_to(folder)) for path in find_images(str(folder), refuse)]
    if not names:
        raise ListError(f"{folder}: no pictures")
    return [Sample(name, folder, folder) for name in names]
