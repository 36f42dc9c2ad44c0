"""Which pictures calibrate, which guide the repair, and which give the verdict. No picture does two of these."""

import hashlib
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from edge_export.gate import samples
from edge_export.sources import Reference
from edge_runtime.errors import EdgeError, ImageError
from edge_runtime.pictures.decoding import read_file
from edge_train.data.images import Framing, prepare
from edge_train.data.lists import Sample, read_folder, read_list, targets_of
from edge_train.data.tables import Problems, read_table
from edge_train.tasks import TASKS, task_of

MIN_PICTURES = 8
_GATE, _CALIBRATION, _SEARCH, _RECOVERY = 1000, 64, 300, 20_000


@dataclass(frozen=True)
class DataOptions:
    """Lists and folders. One that starts with `album=` or `age=` serves only that model."""

    gate: Sequence[str] = ()
    calibration: Sequence[str] = ()
    images: Path | None = None
    framing: Framing = field(default_factory=Framing)

    def check(self, models: Sequence[Reference]) -> None:
        """A list that no model would use is a mistake."""
        for argument in (*self.gate, *self.calibration):
            task, _ = _parse(argument)
            if task and all(model.task.name != task for model in models):
                raise EdgeError(f"{argument}: is {task} data, and there is no {task} model. album=… or age=… overrides")


@dataclass(frozen=True)
class ExportSplits:
    gate: list[Sample]
    description: str
    tuning: list[Sample] = field(default_factory=list)
    """All that may shape the model."""

    @property
    def calibration(self) -> list[Sample]:
        return self.tuning[: min(_CALIBRATION, (len(self.tuning) + 1) // 2)]

    @property
    def search(self) -> list[Sample]:
        return self.tuning[len(self.calibration) :][:_SEARCH]


def targets_if_any(chosen: Sequence[Sample]) -> np.ndarray | None:
    return None if any(sample.target is None for sample in chosen) else targets_of(chosen)


def gate_data(model: Reference, options: DataOptions, scratch: Path, allow_samples: bool) -> ExportSplits:
    """The pictures for a verdict alone."""
    pool, description = _pool(model, options, options.gate, "valid"), "the checkpoint's validation list"
    if _paths(model, options.gate):
        description = "the pictures given"
    elif not pool and allow_samples:
        folder = samples.write_gate_samples(scratch / f"{model.task.name}-samples", model.task.of_faces)
        return ExportSplits(read_folder(folder), samples.DESCRIPTION)
    return _enough(
        model, ExportSplits(_prepared(model, options, _distinct(pool, set(), _GATE), options.gate), description)
    )


def export_data(
    model: Reference, options: DataOptions, scratch: Path, calibrating: bool, pruning: bool
) -> ExportSplits:
    """`calibrating` says that pictures are needed to shape the model, beside those for the verdict."""
    pool = _pool(model, options, options.calibration, "train")
    if pool and not _pool(model, options, options.gate, "valid"):
        options = replace(options, gate=options.calibration) if _paths(model, options.calibration) else options
    data = gate_data(model, options, scratch, model.is_starter)
    if not calibrating and not _paths(model, options.calibration):
        return data
    wanted = _RECOVERY if pruning else _CALIBRATION + _SEARCH
    given = _paths(model, options.calibration)
    if not pool:  # One source serves both ends.
        pool, given = _pool(model, options, options.gate, "valid"), _paths(model, options.gate)
    unseen = _distinct(pool, {_digest(sample) for sample in data.gate}, wanted)
    data = replace(data, tuning=_prepared(model, options, unseen, given))
    if len(data.tuning) < min(len(data.gate) // 2, _CALIBRATION) and data.description != samples.DESCRIPTION:
        half = len(data.gate) // 2
        data = ExportSplits(data.gate[half:], f"half of {data.description}", data.tuning + data.gate[:half])
    if len(data.tuning) < MIN_PICTURES // 2:
        raise EdgeError(f"the {model.task.name} model needs pictures to learn from: pass --calibration LIST|FOLDER")
    return _enough(model, data)


def _enough(model: Reference, data: ExportSplits) -> ExportSplits:
    if len(data.gate) < MIN_PICTURES // 2:
        missing = f" Its validation list {model.lists.valid} is gone." if model.lists and not data.gate else ""
        raise EdgeError(
            f"the {model.task.name} model needs at least {MIN_PICTURES} different pictures for the gate and for "
            f"calibration.{missing} Pass --data LIST|FOLDER: unlabelled photos are enough"
        )
    return data


def _parse(argument: str) -> tuple[str | None, Path]:
    task, separator, rest = argument.partition("=")
    named = bool(separator) and task.lower() in TASKS
    if not (path := Path(rest if named else argument).expanduser()).exists():
        raise EdgeError(f"{path}: no such list or folder")
    if named:
        return task.lower(), path
    return None if path.is_dir() else task_of(read_table(path, Problems())).name, path


def _paths(model: Reference, arguments: Iterable[str]) -> list[Path]:
    return [path for task, path in map(_parse, arguments) if task in (None, model.task.name)]


def _pool(model: Reference, options: DataOptions, arguments: Sequence[str], recorded: str) -> list[Sample]:
    paths, images = _paths(model, arguments), options.images
    if not paths and model.lists and (path := getattr(model.lists, recorded)).exists():
        paths, images = [path], images or model.lists.images
    problems, pool = Problems(), []
    for path in paths:
        pool += read_folder(path) if path.is_dir() else read_list(path, model.task, problems, model.labels, images)[0]
    problems.raise_any()
    random.Random(0).shuffle(pool)
    return pool


def _digest(sample: Sample) -> bytes:
    try:
        return hashlib.sha256(read_file(sample.path)).digest()
    except ImageError:
        return bytes(sample.path)  # Reported with the other faults, when the pictures are prepared.


def _distinct(pool: Iterable[Sample], seen: set[bytes], count: int) -> list[Sample]:
    """By content: the same photo is often in two folders."""

    def fresh() -> Iterator[Sample]:
        for sample in pool:
            if (digest := _digest(sample)) not in seen:
                seen.add(digest)
                yield sample

    return list(islice(fresh(), count))


def _prepared(model: Reference, options: DataOptions, chosen: list[Sample], given: Sequence[object]) -> list[Sample]:
    framing = replace(options.framing, skip_faceless=True)
    if not given and model.lists and framing.crops is None:
        framing = replace(framing, crops=model.lists.crops)
    return prepare(chosen, model.task, framing, model.preprocessing.size, Problems())
