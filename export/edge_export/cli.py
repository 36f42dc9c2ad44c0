"""edge-export and edge-parity. Heavy modules are imported inside the commands, so that --help works without them."""

import json
import sys
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_runtime.console import options, user_errors
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_train.cli import FILE, FOLDER, own_the_process
from edge_train.data.labels import read_labels
from edge_train.tasks import TASKS

if TYPE_CHECKING:
    from edge_export.pipeline import GateResult
    from edge_export.sources import Original

_EXTRA = ("export", "paddle", "paddleslim", "paddle2onnx", "skimage", "jinja2", "onnxscript")
_OF_STATIC_MODELS = ("task", "labels", "size", "resize", "scale", "mean", "std", "bgr", "threshold")


def _limits(_context: click.Context, _option: click.Parameter, changes: tuple[str, ...]) -> dict[str, float]:
    limits = {}
    for name, _, text in (change.partition("=") for change in changes):
        try:
            limits[name.strip().lower().replace("-", "_")] = float(text)
        except ValueError:
            raise click.BadParameter(f"the limit {name} needs a number, as in tag_flips=0.05") from None
    return limits


def _triple(text: str) -> tuple[float, float, float]:
    red, green, blue = map(float, text.strip("[] ").replace(",", " ").split())
    return red, green, blue


_shared = options(
    click.argument("checkpoints", metavar="[CHECKPOINT]...", nargs=-1),
    click.option("--data", multiple=True, metavar="SOURCE", help="Pictures for the gate; labels are optional."),
    click.option("--images", type=FOLDER, help="Names in lists are relative to this."),
    click.option("--crops/--photos", default=None, help="Age data: faces or whole photos.  [default: by their shape]"),
    click.option("--face-detector", type=FILE, help="YuNet.  [default: from Hugging Face]"),
    click.option("--limit", "limits", multiple=True, metavar="NAME=VALUE", callback=_limits, help="Change a limit."),
    click.option("--json", "as_json", is_flag=True, help="Print the report as JSON."),
    click.option("--task", type=click.Choice(list(TASKS), False), help="Static model: what it does."),
    click.option("--labels", type=FILE, help="Static model: one label a line.  [default: the task's]"),
    click.option("--size", type=click.IntRange(32, 2048), help="Static model: its input's side."),
    click.option("--resize", type=int, help="Static model: short side before a centre crop.  [default: no crop]"),
    click.option("--scale", type=Fraction, help="Static model: times each pixel (default 1/255),"),
    click.option("--mean", type=_triple, metavar="R,G,B", help="minus this,"),
    click.option("--std", type=_triple, metavar="R,G,B", help="divided by this."),
    click.option("--bgr", is_flag=True, help="Static model: it takes BGR, and mean and std are in that order."),
    click.option("--threshold", type=click.FloatRange(0, 1), help="Static model: for every tag.  [default: 0.5]"),
)


@click.command()
@click.option("--out", type=click.Path(path_type=Path), default="bundle", show_default=True)
@click.option("--quantize", type=click.Choice(["int8", "fp16"], False), multiple=True, help="For CPUs, for GPUs.")
@click.option("--prune", type=click.FloatRange(0, 1, max_open=True), help="The share of the FLOPs to remove.")
@click.option("--recovery-steps", type=click.IntRange(0), help="Fine-tuning after pruning.  [default: 600]")
@click.option("--calibration", multiple=True, metavar="SOURCE", help="Pictures to calibrate and recover on.")
@click.option("--repair/--no-repair", default=True, help="Search for an int8 recipe if the first misses the gate.")
@click.option("--lean", is_flag=True, help="Keep only what a device runs.")
@click.option("--drop-others", is_flag=True, help="Replace a bundle even if it has a model that this export lacks.")
@_shared
@click.version_option(package_name="edge-album")
@user_errors()
def export_command(checkpoints: tuple[str, ...], as_json: bool, **chosen: Any) -> None:
    """Export checkpoints, a Paddle static model (.pdmodel), or else the starter models, as a bundle."""
    own_the_process(*_EXTRA)
    from edge_export.pipeline import export
    from edge_export.sources import starters

    originals = _originals(checkpoints, chosen) or starters()
    for original in originals:
        if original.terms:
            click.echo(f"Terms of the {original.task.name} model: {original.terms}", err=True)
    result, out = export(*originals, **chosen), chosen["out"]
    _finish(result, as_json, f"Published {out}." if result.passed else f"{out} was left as it was.")


@click.command()
@click.argument("bundle", type=FOLDER)
@click.option("--baseline", type=FOLDER, help="The last release: compare accuracy with it, on labelled --data.")
@click.option(
    "--report", "report_folder", type=click.Path(file_okay=False, path_type=Path), help="[default: BUNDLE.parity]"
)
@_shared
@user_errors()
def parity_command(bundle: Path, checkpoints: tuple[str, ...], as_json: bool, **chosen: Any) -> None:
    """Run the parity gate again: by default against the bundle's float models, on the sample photos."""
    own_the_process(*_EXTRA)
    from edge_export.pipeline import parity

    originals = _originals(checkpoints, chosen)
    _finish(parity(bundle, *originals, **chosen), as_json, "")


def _originals(names: tuple[str, ...], chosen: dict[str, Any]) -> "list[Original]":
    """Takes the options that describe a static model out of `chosen`."""
    from edge_export.sources import Trained, original_of

    described, originals = {name: chosen.pop(name) for name in _OF_STATIC_MODELS}, []
    for name in names:
        path = Path(name)
        programs = sorted(path.glob("*.pdmodel")) if path.is_dir() else [path] * (path.suffix == ".pdmodel")
        originals.append(_imported(programs[0], described) if len(programs) == 1 else original_of(name))
    stray = [name for name, value in described.items() if value is not None and value is not False]
    if stray and all(isinstance(original, Trained) for original in originals):
        raise click.UsageError(f"--{stray[0]} describes a static model (.pdmodel), and none is named")
    return originals


def _imported(program: Path, chosen: dict[str, Any]) -> "Original":
    from edge_export.convert.model_io import ModelIO
    from edge_export.sources import Imported

    if missing := [f"--{name}" for name in ("task", "size", "mean", "std") if chosen[name] is None]:
        raise click.UsageError(f"a static model does not say how it is used: pass {', '.join(missing)}")
    task, scale = TASKS[chosen["task"]], 1 / 255 if chosen["scale"] is None else float(chosen["scale"])
    if min(scale, *chosen["std"]) <= 0 or max(chosen["mean"]) > 255 * scale:
        raise click.UsageError("--mean and --std apply after --scale. For values in levels of 255, pass --scale 1")
    try:
        preprocessing = Preprocessing(chosen["size"], "crop" if chosen["resize"] else "whole", chosen["resize"])
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    mean, std = (tuple(value / scale for value in chosen[name]) for name in ("mean", "std"))
    labels = read_labels(chosen["labels"]) if chosen["labels"] else task.default_labels
    threshold = 0.5 if chosen["threshold"] is None else chosen["threshold"]
    return Imported.of(program, task, labels, preprocessing, ModelIO(mean, std, chosen["bgr"]), threshold)


def _finish(result: "GateResult", as_json: bool, consequence: str) -> None:
    from edge_export.gate.report import headline, summary, to_json

    click.echo(json.dumps(to_json(result.verdicts)) if as_json else summary(result.verdicts))
    for verdict in result.verdicts:
        for note in verdict.notes:
            click.echo(f"{verdict.task}: {note}", err=True)
    click.echo(f"{headline(result.verdicts)} {consequence}".strip(), err=True)
    click.echo(f"Report: {result.report / 'parity.html'}", err=True)
    click.echo(f"Largest disagreements (private): {result.disagreements}", err=True)
    sys.exit(0 if result.passed else 1)
