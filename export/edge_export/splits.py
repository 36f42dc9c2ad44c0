"""Which pictures calibrate, which guide the repair, and which give the verdict. No picture does two of these."""

import os
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from edge_export.gate import samples
from edge_export.gate.pictures import Pictures
from edge_export.sources import Reference
from edge_runtime.errors import EdgeError
from edge_train.data.folders import read_folder
from edge_train.data.images import Framing, prepare
from edge_train.data.samples import Sample
from edge_train.data.sources import is_labelled, read_source, reader_of
from edge_train.data.tables import Problems
from edge_train.tasks import TASKS

MIN_PICTURES = 8
# When one source serves both ends: what the gate spares at least, and what it keeps before it spares more.
_SPARED, _AMPLE = 96, 300
_GATE, _CALIBRATION, _SEARCH, _RECOVERY = 1000, 64, 300, 20_000


@dataclass(frozen=True)
class Source:
    path: Path
    task: str | None = None
    """The one model that it serves. None for unlabelled pictures, which serve all."""

    @classmethod
    def of(cls, argument: str | os.PathLike[str], models: Sequence[Reference]) -> "Source":
        """`album=PATH` names the model. Otherwise labelled pictures go to the one whose labels they have."""
        prefix, separator, rest = os.fspath(argument).partition("=")
        task = prefix.lower() if separator and prefix.lower() in TASKS else None
        if not (path := Path(rest if task else argument).expanduser()).exists():
            raise EdgeError(f"{path}: no such list or folder")
        if task and all(model.task.name != task for model in models):
            raise EdgeError(f"{os.fspath(argument)}: there is no {task} model")
        readers = {model.task: model.labels for model in models if is_labelled(path, model.task, model.labels)}
        if task is None and readers and not path.is_dir():
            task = reader_of(path, readers, f"Write {models[0].task.name}={path}, or name the other").name
        return cls(path, task)


@dataclass(frozen=True)
class DataOptions:
    gate: Sequence[Source] = ()
    calibration: Sequence[Source] = ()
    images: Path | None = None
    framing: Framing = field(default_factory=Framing)


@dataclass(frozen=True)
class ExportSplits:
    gate: Pictures
    tuning: list[Sample] = field(default_factory=list)
    """All that may shape the model."""

    @property
    def calibration(self) -> list[Sample]:
        return self.tuning[: min(_CALIBRATION, (len(self.tuning) + 1) // 2)]

    @property
    def search(self) -> list[Sample]:
        return self.tuning[len(self.calibration) :][:_SEARCH]


def gate_data(model: Reference, options: DataOptions, scratch: Path, allow_samples: bool) -> Pictures:
    """The pictures for a verdict alone."""
    pool, is_given = _pool(model, options, options.gate, "valid"), bool(_paths(model, options.gate))
    if not pool and not is_given and allow_samples:
        return samples.write_gate_samples(scratch / f"{model.task.name}-samples", model.task.of_faces)
    chosen = _prepared(model, options, _distinct(pool, set(), _GATE), _paths(model, options.gate))
    return _pictures(model, chosen, "the pictures given" if is_given else "the checkpoint's validation list")


def export_data(
    model: Reference, options: DataOptions, scratch: Path, calibrating: bool, pruning: bool
) -> ExportSplits:
    """`calibrating` says that pictures are needed to shape the model, beside those for the verdict."""
    pool, given = _pool(model, options, options.calibration, "train"), _paths(model, options.calibration)
    if given and not _pool(model, options, options.gate, "valid"):
        options = replace(options, gate=options.calibration)
    gate = gate_data(model, options, scratch, model.is_starter)
    if not calibrating and not given:
        return ExportSplits(gate)
    if not pool:  # One source serves both ends.
        pool, given = _pool(model, options, options.gate, "valid"), _paths(model, options.gate)
    unseen = _distinct(
        pool, {sample.digest for sample in gate.samples}, _RECOVERY if pruning else _CALIBRATION + _SEARCH
    )
    tuning, count = _prepared(model, options, unseen, given), len(gate.samples)
    if len(tuning) < min(count // 2, _CALIBRATION) and not gate.are_ours:
        given_up = min(count // 2, max(_SPARED, count - _AMPLE))
        tuning += gate.samples[:given_up]
        gate = _pictures(model, gate.samples[given_up:], f"a part of {gate.description}")
    if len(tuning) < MIN_PICTURES // 2:
        raise EdgeError(f"the {model.task.name} model needs pictures to learn from: pass --calibration SOURCE")
    return ExportSplits(gate, tuning)


def _pictures(model: Reference, chosen: list[Sample], description: str) -> Pictures:
    if len(chosen) < MIN_PICTURES // 2:
        missing = f" Its validation list {model.lists.valid} is gone." if model.lists and not chosen else ""
        raise EdgeError(
            f"the {model.task.name} model needs more pictures for the gate and for calibration: {_AMPLE} are enough."
            f"{missing} Pass --data SOURCE: they need no labels"
        )
    return Pictures.of(chosen, description, model)


def _paths(model: Reference, sources: Iterable[Source]) -> list[Path]:
    return [source.path for source in sources if source.task in (None, model.task.name)]


def _pool(model: Reference, options: DataOptions, arguments: Sequence[Source], recorded: str) -> list[Sample]:
    paths, images = _paths(model, arguments), options.images
    if not paths and model.lists and (path := getattr(model.lists, recorded)).exists():
        paths, images = [path], images or model.lists.images
    problems, pool = Problems(), []
    for path in paths:
        if is_labelled(path, model.task, model.labels) or not _paths(model, arguments):
            pool += read_source(path, model.task, problems, model.labels, images, partial=True)[0]
        else:
            pool += read_folder(path)
    problems.raise_any()
    random.Random(0).shuffle(pool)
    return pool


def _distinct(pool: Iterable[Sample], seen: set[bytes], count: int) -> list[Sample]:
    """By content: the same photo is often in two folders."""

    def fresh() -> Iterator[Sample]:
        for sample in pool:
            if (digest := sample.digest) not in seen:
                seen.add(digest)
                yield sample

    return list(islice(fresh(), count))


def _prepared(model: Reference, options: DataOptions, chosen: list[Sample], given: Sequence[object]) -> list[Sample]:
    framing = replace(options.framing, skip_faceless=True)
    if not given and model.lists and framing.crops is None:
        framing = replace(framing, crops=model.lists.crops)
    return prepare(chosen, model.task, framing, model.preprocessing.size, Problems())
