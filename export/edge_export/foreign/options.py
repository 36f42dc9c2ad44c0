"""The commands' options that describe a foreign model. They load nothing heavy until a model is read."""

import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from edge_export.foreign.description import PRESETS, fraction, triple
from edge_export.foreign.missing import Incomplete, Missing
from edge_runtime.console import FiniteRange, options
from edge_runtime.errors import CallError
from edge_runtime.pictures.preprocessing import RESAMPLINGS
from edge_train.cli import FILE
from edge_train.tasks import TASKS

if TYPE_CHECKING:
    from edge_export.sources import Original

_DATA = Missing("--data", "a folder of pictures like those that it will see", ("--data", "photos"))


def _size(text: str) -> list[int]:
    if not (match := re.fullmatch(r"\s*(\d+)(?:\s*[,x× ]\s*(\d+))?\s*", text, re.IGNORECASE)):
        raise ValueError("write HEIGHT or HEIGHT,WIDTH, as in 48,192")
    return [int(side) for side in match.groups() if side]


# Under the names of the keywords of `imported`.
_OPTIONS = {
    "task": click.option(
        "--task", type=click.Choice(list(TASKS), False), help="Static model: what it does.  [default: by its outputs]"
    ),
    "labels": click.option(
        "--labels", type=FILE, help="Static model: one label a line.  [default: those published with it]"
    ),
    "output": click.option("--output", metavar="NAME", help="Static model: which of several outputs has the scores."),
    "preset": click.option(
        "--preset", type=click.Choice(list(PRESETS), False), help="Static model: a common resize, crop, mean and std."
    ),
    "size": click.option("--size", type=_size, metavar="HEIGHT[,WIDTH]", help="Static model: its input's real size."),
    "resize": click.option(
        "--resize", type=click.IntRange(1), help="Static model: short side before a centre crop.  [default: no crop]"
    ),
    "resampling": click.option(
        "--resampling", type=click.Choice(RESAMPLINGS, False), help="Static model: OpenCV's is aliased."
    ),
    "scale": click.option("--scale", type=fraction, help="Static model: times each pixel (default 1/255),"),
    "mean": click.option("--mean", type=triple, metavar="R,G,B", help="minus this,"),
    "std": click.option("--std", type=triple, metavar="R,G,B", help="divided by this."),
    "bgr": click.option("--bgr/--rgb", default=None, help="Static model: its colour order, and that of mean and std."),
    "threshold": click.option(
        "--threshold", type=FiniteRange(0, 1), help="Static model: for every tag.  [default: as published, or 0.5]"
    ),
}
describing_options = options(*_OPTIONS.values())


def named_originals(names: Sequence[str], chosen: dict[str, Any], lacks_pictures: bool = False) -> "list[Original]":
    """The models that a command names. Takes the options that describe a foreign model out of `chosen`."""
    from edge_export.foreign.locating import model_file
    from edge_export.foreign.models import Imported
    from edge_export.foreign.reading import imported
    from edge_export.sources import original_of

    values = {name: chosen.pop(name) for name in _OPTIONS}
    said = {name: value for name, value in values.items() if value is not None}
    if said and not any(map(model_file, names)):
        raise CallError(f"--{next(iter(said))} describes a static model (.pdmodel or .onnx), and none is named")
    try:
        originals = [imported(name, **said) if model_file(name) else original_of(name) for name in names]
    except Incomplete as error:
        missing = [*error.missing, _DATA] if lacks_pictures else error.missing
        raise Incomplete(error.model, missing, [click.get_current_context().command_path, *sys.argv[1:]]) from None
    foreign = [one for one in originals if isinstance(one, Imported)]
    if "threshold" in said and not any(one.thresholds or one.class_threshold is not None for one in foreign):
        raise CallError("--threshold is for a tagger, or for a model that is published with one")
    return originals
