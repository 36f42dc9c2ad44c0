"""The state that --resume continues from. It is one file, so that it is replaced in one step."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from edge_runtime.files import write_atomically
from edge_train.checkpoint import CheckpointError
from edge_train.training.loop import Loop

VERSION = 2
FILE = "resume.safetensors"
_AVERAGE = "average."


@dataclass
class Progress:
    run: dict[str, Any]
    """The settings and a digest of the data, which must not change on the way."""
    history: list[dict[str, float]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """Of the current epoch's steps."""
    average: dict[str, np.ndarray] = field(default_factory=dict)
    """The mean of the weights that the last epochs ended with."""
    start: float | None = None
    """The validation score before the first step, if that model was already one to keep."""

    @property
    def scores(self) -> list[float]:
        return [*([] if self.start is None else [self.start]), *(epoch["score"] for epoch in self.history)]


def save(folder: Path, loop: Loop, progress: Progress) -> None:
    record = {"version": VERSION, "step": loop.step, "progress": asdict(replace(progress, average={}))}
    arrays = loop.network.changing_arrays() | loop.optimizer_arrays()
    arrays |= {_AVERAGE + name: array for name, array in progress.average.items()}
    write_atomically(folder / FILE, safetensors.numpy.save(arrays, {"state": json.dumps(record)}))


@contextmanager
def _record_in(file: Path) -> Iterator[dict[str, Any]]:
    """The state's record. Whatever it turns out to lack is reported as damage."""
    try:
        with safetensors.safe_open(file, "np") as stored:
            record = json.loads(stored.metadata()["state"])
        if record["version"] > VERSION:
            raise CheckpointError(f"{file}: format {record['version']} is newer than this edge-album. Upgrade it")
        yield record
    except (KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise CheckpointError(f"{file}: damaged ({error})") from error


def frozen_blocks(folder: Path) -> int | None:
    """How many blocks the run in that folder froze, if its state says so."""
    with _record_in(folder / FILE) as record:
        return dict(record["progress"]["run"]).get("frozen_blocks")


def restore(folder: Path, loop: Loop, run: dict[str, Any]) -> Progress:
    file = folder / FILE
    with _record_in(file) as record:
        progress = Progress(**record["progress"])
        if record["version"] == 1:  # Its digests are of the pictures' names, and it lacks the later settings.
            progress.run = run | progress.run | {key: run[key] for key in ("data", "teacher")}
        if changed := [_change(key, old, run[key]) for key, old in progress.run.items() if run[key] != old]:
            raise CheckpointError(f"{folder}: cannot resume a different run ({'; '.join(changed)})")
        arrays = safetensors.numpy.load_file(file)
        loop.network.load_arrays(arrays, loop.network.changing_arrays())
        progress.average = {name.removeprefix(_AVERAGE): arrays[name] for name in arrays if name.startswith(_AVERAGE)}
        loop.restore(record["step"], arrays)
    return progress


def _change(key: str, old: object, new: object) -> str:
    told = {"data": "the pictures or their labels have changed", "teacher": "the teacher or the start has changed"}
    return told.get(key, f"{key} was {old}, is {new}")
