"""Label lists as samples, and samples as a list."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from edge_runtime.files import write_atomically
from edge_train.data.samples import Labels, Sample, targets_of
from edge_train.data.tables import Problems, RowParser, Table, read_table


class Targets(Protocol):
    """What the data code needs of a task. `edge_train.tasks.base.Task` describes each."""

    @property
    def name(self) -> str: ...
    @property
    def of_faces(self) -> bool: ...
    @property
    def has_named_labels(self) -> bool: ...
    @property
    def has_one_label(self) -> bool: ...
    @property
    def default_labels(self) -> Labels: ...
    def parser(self, table: Table, wanted: Labels | None, fallback: Labels) -> tuple[Labels, RowParser]: ...
    def fault(self, target: np.ndarray) -> str | None: ...
    def unknown_target(self, labels: Labels) -> np.ndarray: ...
    def strata(self, targets: np.ndarray) -> np.ndarray: ...
    def header(self, labels: Labels) -> Sequence[str]: ...
    def cells(self, target: np.ndarray) -> Sequence[object]: ...


def read_list(
    path: Path, task: Targets, problems: Problems, wanted: Labels | None, images: Path | None, fallback: Labels
) -> tuple[list[Sample], Labels]:
    """The good rows, and the labels that they speak of. Bad rows go to `problems`."""
    table = read_table(path, problems)
    (labels, parse), folder = task.parser(table, wanted, fallback), images or path.parent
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


def write_list(path: Path, task: Targets, samples: Sequence[Sample], labels: Labels) -> None:
    """A CSV with a header, and names that are relative to its folder. A spreadsheet takes no cell for a formula."""
    text, folder = io.StringIO(), path.parent.resolve()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["image", *("'" * name.startswith(tuple("=+-@")) + name for name in task.header(labels))])
    for sample, target in zip(samples, targets_of(samples), strict=True):
        name = Path(os.path.relpath(sample.path.parent.resolve(), folder), sample.path.name).as_posix()
        writer.writerow([name if name[0].isalnum() or name[0] == "." else f"./{name}", *task.cells(target)])
    write_atomically(path, text.getvalue().encode(errors="surrogateescape"))
