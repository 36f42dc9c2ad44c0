"""This device against the answers that another one printed with --json."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edge_runtime.analyzer import Analyzer
from edge_runtime.console import printable
from edge_runtime.errors import EdgeError, ImageError
from edge_runtime.parallel import ordered_map
from edge_runtime.parity.checks import Check, rate
from edge_runtime.parity.limits import Limits
from edge_runtime.parity.variants import signature, weights_of
from edge_runtime.pictures.decoding import decode, short_side
from edge_runtime.results import Result
from edge_runtime.tasks.age import AGE
from edge_runtime.tasks.album import ALBUM
from edge_runtime.tasks.base import Pair, Task
from edge_runtime.tasks.classes import CLASS

MAX_PHOTOS = 20_000
_MAX_LINE = 8_000_000  # The scores of 30,000 labels take a quarter of this.
_NAME = "this device against the other"


@dataclass(frozen=True)
class _Answer:
    path: Path
    scores: dict[str, float] | None
    faces: list[tuple[list[float], float]] | None
    """Each one's box and age."""
    task: Task[Any] = ALBUM
    """Whose scores they are."""


def check_against(analyzer: Analyzer, answers: Path, limits: Limits | None = None) -> tuple[list[Check], float]:
    """The export's checks of agreement, and the number of different photos behind them."""
    theirs, limits = list(_read(answers)), limits or Limits()
    if not theirs:
        raise EdgeError(f"{answers}: has no answers. Make it with edge-run tag, age or classify, and --json")

    def again(answer: _Answer) -> tuple[Result, np.ndarray]:
        try:
            small = decode(answer.path, short_side(32))
        except ImageError as error:
            raise ImageError(printable(f"{answer.path}: {error}. Copy the photos that {answers} names here")) from None
        is_crop = [box for box, _ in answer.faces or ()] == [[0, 0, *small.size]]
        wanted = {"faces": answer.faces is not None, "crops": is_crop, "classes": answer.task is CLASS}
        wanted["tags"] = answer.scores is not None and answer.task is ALBUM
        if (result := analyzer.analyze(answer.path, **wanted)).error:
            raise ImageError(printable(f"{answer.path}: {result.error}"))
        return result, signature(small.image)

    ours, signatures = zip(*ordered_map(again, theirs, analyzer.threads), strict=True)
    rows = list(zip(theirs, ours, weights := weights_of(signatures), strict=True))
    scored = (check for task in (ALBUM, CLASS) for check in _scores(analyzer, task, rows, limits))
    return [*scored, *_ages(rows, limits)], float(weights.sum())


def _read(file: Path) -> Iterator[_Answer]:
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(iter(partial(lines.readline, _MAX_LINE + 1), ""), 1):
            if len(line) > _MAX_LINE:
                raise EdgeError(f"{file}:{number}: the line is longer than the limit of {_MAX_LINE:,} characters")
            if number > MAX_PHOTOS:
                raise EdgeError(f"{file}: has more than {MAX_PHOTOS:,} lines. A few hundred photos are enough")
            try:
                if line.strip() and "error" not in (record := json.loads(line)):
                    yield _parsed(record, file.parent)
            except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
                raise EdgeError(f"{file}:{number}: not a line of edge-run tag, age or classify with --json") from None


def _parsed(record: dict[str, Any], folder: Path) -> _Answer:
    scores, faces = record.get("scores"), record["faces"] if "scores" not in record else record.get("faces")
    return _Answer(
        path if (path := Path(record["path"])).exists() else folder / path,
        None if scores is None else {label: float(score) for label, score in scores.items()},
        None
        if faces is None
        else [([float(face["box"][at]) for at in range(4)], float(face["age"])) for face in faces],
        CLASS if "label" in record and scores else ALBUM,
    )


def _scores(
    analyzer: Analyzer, task: Task[Any], rows: list[tuple[_Answer, Result, float]], limits: Limits
) -> list[Check]:
    tagged = [
        (old.scores, found.scores, weight)
        for old, new, weight in rows
        if old.task is task and old.scores and (found := new.tags or new.choice)
    ]
    if not tagged:
        return []
    if other := next((set(old) ^ set(new) for old, new, _ in tagged if old.keys() != new.keys()), None):
        raise EdgeError(f"the answers are of another model: only one of the two has {', '.join(sorted(other))}")
    model, weights = analyzer.bundle.model(task.name), np.array([weight for *_, weight in tagged])
    before = np.array([[old.get(label, 0) for label in model.labels] for old, _, _ in tagged])
    after = np.array([[new.get(label, 0) for label in model.labels] for _, new, _ in tagged])
    return task.agreement(_NAME, Pair(before, after, weights, model.labels, model.thresholds), limits)


def _ages(rows: list[tuple[_Answer, Result, float]], limits: Limits) -> list[Check]:
    matched, lone = [], 0.0
    for old, new, weight in rows:
        left = list(new.faces or ())
        for box, age in old.faces or ():
            nearest = min(left, key=lambda face: abs(np.subtract(face.box, box)).max(), default=None)
            if nearest and abs(np.subtract(nearest.box, box)).max() <= box[2] / 4:
                left.remove(nearest)
                matched.append((age, nearest.age, weight))
            else:
                lone += weight
        lone += weight * len(left)
    if not matched and not lone:
        return []
    before, after, weights = np.reshape(matched, (-1, 3)).T
    finding = rate(_NAME, "faces that only one finds", lone, lone + weights.sum(), limits.unmatched_faces)
    ages = AGE.agreement(_NAME, Pair(before[:, None], after[:, None], weights, (), ()), limits) if matched else []
    return [*ages, finding if lone else finding.as_measured()]
