"""From a foreign model's path, and what is said of it, to an original."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edge_export.convert.model_io import ModelIO
from edge_export.foreign import meaning
from edge_export.foreign.description import PRESETS, Description, Shape, triple
from edge_export.foreign.files import ForeignFile
from edge_export.foreign.locating import model_file
from edge_export.foreign.missing import Incomplete, Missing
from edge_export.foreign.models import Foreign, Imported
from edge_export.foreign.published.formats import described_beside, described_inside
from edge_runtime.errors import CallError, EdgeError
from edge_runtime.files import Place
from edge_runtime.pictures.preprocessing import RESAMPLINGS, Preprocessing
from edge_train.data.labels import made_distinct, read_labels
from edge_train.tasks import TASKS

log = logging.getLogger(__name__)
_USUAL_SIZE = (224, 224)


def imported(
    model: Place,
    *,
    task: str | None = None,
    labels: Place | Sequence[str] | None = None,
    output: str | int | None = None,
    preset: str | None = None,
    size: int | Sequence[int] | None = None,
    resize: int | None = None,
    resampling: str | None = None,
    scale: float | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    bgr: bool | None = None,
    threshold: float | None = None,
) -> Imported:
    """A .pdmodel, an .onnx or its folder, for `export` and `parity`. The keywords are those commands' options.

    They overrule the preset, which overrules what is published beside or inside the model.
    """
    if (path := model_file(model)) is None or not path.is_file():
        raise EdgeError(f"{os.fspath(model)}: no such .pdmodel or .onnx file")
    for title, name, table in (("task", task, TASKS), ("preset", preset, PRESETS)):
        if name is not None and name not in table:
            raise CallError(f"there is no {title} {name!r}. There are: {', '.join(table)}")
    if isinstance(labels, str | os.PathLike):
        labels = read_labels(Path(labels), may_repeat=True)
    sides = [size] if isinstance(size, int) else size
    given = Description(
        task=task,
        labels=made_distinct(labels, path) if labels else None,
        size=(sides[0], sides[-1]) if sides else None,
        resize=resize,
        view="crop" if resize else None,
        resampling=resampling,
        scale=None if scale is None else float(scale),
        mean=None if mean is None else triple(mean),
        std=None if std is None else triple(std),
        bgr=bgr,
        threshold=threshold,
    )
    file = ForeignFile(path)
    if bgr and file.takes.is_grey:
        raise CallError(f"{path.name} takes grey pictures, which have no colour order")
    if preset:
        given = given.over(PRESETS[preset](given.size or file.takes.size))
    return _described(file, _with_published(file, given), None if output is None else file.position_of(output))


def _with_published(file: ForeignFile, given: Description) -> Description:
    said = given.over(described_beside(file.path, given, given.size or file.takes.size))
    if not said.labels and (listed := file.path.with_name("labels.txt")).is_file():
        said = replace(said, labels=read_labels(listed, may_repeat=True))
    said = said.over(described_inside(file.path, file.metadata, said))
    if said.threshold is not None and not 0 <= said.threshold <= 1:
        raise CallError("the threshold must be between 0 and 1")
    return said


def _described(file: ForeignFile, said: Description, output: int | None) -> Imported:
    size = said.size or file.takes.size
    if size is None:
        raise Incomplete(file.path.name, _missing(file, said, output, _at_the_usual_size(file, output)))
    view = _preprocessing(said, size)
    model = file.at(size, output or 0)
    if missing := _missing(file, said, output, model):
        raise Incomplete(file.path.name, missing)
    if not said.size:
        log.info("%s declares %d × %d pixels. If it was trained on another size, pass --size", file.path.name, *size)

    task = meaning.checked_task(file.path, said, model)
    if task.of_faces and size[0] != size[1]:
        raise CallError("faces are framed as squares, so --size must be one")
    labels = meaning.checked_labels(file.path, said.labels, task, model.outputs)
    original = Imported(
        task=task,
        labels=labels,
        thresholds=task.uniform_thresholds(len(labels), 0.5 if said.threshold is None else said.threshold),
        preprocessing=view,
        io=replace(_normalisation(file, said), returns_logits=bool(model.kind and model.kind.are_logits)),
        model=model,
        one_at_a_time=model.one_at_a_time,
    )
    threshold = meaning.class_threshold(file.path, said, task, labels)
    return original if threshold is None else original.with_class_threshold(threshold)


def _at_the_usual_size(file: ForeignFile, output: int | None) -> Foreign | None:
    """A model of unknown size, only to learn what else is missing."""
    try:
        return file.at(_USUAL_SIZE, output or 0)
    except EdgeError:
        return None


def _missing(file: ForeignFile, said: Description, output: int | None, model: Foreign | None) -> list[Missing]:
    missing = []
    if output is None and len(file.outputs) > 1:
        choices = f"the output that has the scores: {', '.join(file.outputs)}"
        missing.append(Missing("--output", choices, ("--output", file.outputs[0])))
    missing += meaning.missing(said, model)
    size = said.size or file.takes.size
    if size is None:
        missing.append(Missing("--size", "the height and width that it was trained on", ("--size", "224")))
    if file.takes.takes_pixels or (said.mean and said.std):
        return missing
    formula = "its input is (pixel / 255 - mean) / std"
    is_square = size is None or size[0] == size[1]
    if is_square and not (file.takes.is_grey or said.mean or said.std or said.scale):
        preset = "--preset imagenet has torchvision's values, and its centre crop"
        return [*missing, Missing("--mean, --std", f"{formula}. {preset}", ("--preset", "imagenet"))]
    absent = [option for option, value in (("--mean", said.mean), ("--std", said.std)) if not value]
    return [*missing, *(Missing(option, formula, (option, "0.5")) for option in absent)]


def _preprocessing(said: Description, size: Shape) -> Preprocessing:
    width = None if size[0] == size[1] else size[1]
    resampling = said.resampling or RESAMPLINGS[0]
    try:
        return Preprocessing(size[0], said.view or "whole", said.resize, width, resampling, said.rounding)
    except ValueError as error:
        raise CallError(str(error)) from error


def _normalisation(file: ForeignFile, said: Description) -> ModelIO:
    bgr = bool(said.bgr) and not file.takes.is_grey
    if file.takes.takes_pixels:
        if said.mean or said.std or said.scale:
            log.warning("%s takes uint8 pixels as they are, so no scale, mean or deviation applies", file.path.name)
        return ModelIO(triple(0), triple(1), bgr)
    assert said.mean is not None and said.std is not None
    scale = 1 / 255 if said.scale is None else said.scale
    if not all(map(math.isfinite, (scale, *said.mean, *said.std))):
        raise CallError("the scale, the mean and the deviation must be finite numbers")
    if not min(scale, *said.std) > 0 or not max(said.mean) <= 255 * scale:
        raise CallError("--mean and --std apply after --scale. For values in levels of 255, pass --scale 1")
    if file.takes.is_grey and max(len(set(said.mean)), len(set(said.std))) > 1:
        raise CallError(f"{file.path.name} takes grey pictures, so --mean and --std are one number each")
    mean, std = (tuple(value / scale for value in values) for values in (said.mean, said.std))
    return ModelIO(mean, std, bgr)
