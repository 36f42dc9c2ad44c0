"""edge-export and edge-parity. Heavy modules are imported inside the commands, so that --help works without them."""

import json
import sys
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_export.gate.limits import Limits
from edge_runtime.console import options, require_extra, user_errors
from edge_runtime.errors import EdgeError
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_train.cli import FILE, FOLDER
from edge_train.tasks import TASKS
from edge_train.tasks.album import read_labels

if TYPE_CHECKING:
    from edge_export.pipeline import GateResult
    from edge_export.sources import Original
    from edge_export.splits import DataOptions

_EXTRA = ("export", "paddle", "paddleslim", "paddle2onnx", "skimage", "jinja2")


def _limits(_context: click.Context, _option: click.Parameter, changes: tuple[str, ...]) -> Limits:
    try:
        return Limits().with_changes(changes)
    except EdgeError as error:
        raise click.BadParameter(str(error)) from error


def _triple(text: str) -> tuple[float, float, float]:
    red, green, blue = map(float, text.strip("[] ").replace(",", " ").split())
    return red, green, blue


_shared = options(
    click.argument("checkpoints", metavar="[CHECKPOINT]...", nargs=-1, type=click.Path(exists=True, path_type=Path)),
    click.option("--data", multiple=True, metavar="LIST|FOLDER", help="Pictures for the gate; labels are optional."),
    click.option("--images", type=FOLDER, help="Names in lists are relative to this."),
    click.option("--crops/--photos", default=None, help="Age data: faces or whole photos.  [default: by their shape]"),
    click.option("--face-detector", type=FILE, help="YuNet.  [default: from Hugging Face]"),
    click.option("--limit", "limits", multiple=True, metavar="NAME=VALUE", callback=_limits, help="Change a limit."),
    click.option("--json", "as_json", is_flag=True, help="Print the report as JSON."),
    click.option("--task", type=click.Choice(list(TASKS), False), help="Static model: what it does."),
    click.option("--labels", type=FILE, help="Static model: one label a line.  [default: the task's]"),
    click.option("--size", type=click.IntRange(32, 2048), help="Static model: its input's side."),
    click.option("--resize", type=int, help="Static model: short side before a centre crop.  [default: no crop]"),
    click.option("--scale", type=Fraction, default="1/255", show_default=True, help="Static model: times each pixel,"),
    click.option("--mean", type=_triple, metavar="R,G,B", help="minus this,"),
    click.option("--std", type=_triple, metavar="R,G,B", help="divided by this."),
    click.option("--bgr", is_flag=True, help="Static model: it takes BGR, and mean and std are in that order."),
    click.option("--threshold", type=click.FloatRange(0, 1), default=0.5, help="Static model: for every tag."),
)


@click.command()
@click.option("--out", type=click.Path(path_type=Path), default="bundle", show_default=True)
@click.option("--quantize", type=click.Choice(["int8", "fp16"], False), multiple=True, help="For CPUs, for GPUs.")
@click.option("--prune", type=click.FloatRange(0, 1, max_open=True), help="The share of the FLOPs to remove.")
@click.option("--recovery-steps", type=click.IntRange(0), help="Fine-tuning after pruning.  [default: 600]")
@click.option("--calibration", multiple=True, metavar="LIST|FOLDER", help="Pictures to calibrate and recover on.")
@click.option("--repair/--no-repair", default=True, help="Search for an int8 recipe if the first misses the gate.")
@click.option("--drop-others", is_flag=True, help="Replace a bundle even if it has a model that this export lacks.")
@_shared
@click.version_option(package_name="edge-album")
@user_errors()
def export_command(
    out: Path, quantize: tuple[str, ...], prune: float | None, recovery_steps: int | None, **chosen: Any
) -> None:
    """Export checkpoints, a Paddle static model (.pdmodel), or else the starter models, as a bundle."""
    require_extra(*_EXTRA)
    from edge_export.pipeline import Options, export
    from edge_export.pruning.prune import Pruning
    from edge_export.starters import starters

    originals = _originals(chosen) or starters()
    for original in originals:
        if original.terms:
            click.echo(f"Terms of the {original.task.name} model: {original.terms}", err=True)
    steps = Pruning.recovery_steps if recovery_steps is None else recovery_steps
    pruning = Pruning(prune, steps) if prune else None
    settings = Options(out, quantize, pruning, _data(chosen), chosen["limits"], chosen["repair"], chosen["drop_others"])
    outcome = export(originals, settings)
    _finish(outcome, chosen["as_json"], f"Published {out}." if outcome.passed else f"{out} was left as it was.")


@click.command()
@click.argument("bundle", type=FOLDER)
@click.option("--report", type=click.Path(file_okay=False, path_type=Path), help="[default: BUNDLE.parity]")
@_shared
@user_errors()
def parity_command(bundle: Path, report: Path | None, **chosen: Any) -> None:
    """Run the parity gate again: by default against the bundle's float models, on the sample photos."""
    require_extra(*_EXTRA)
    from edge_export.bundling.staging import beside
    from edge_export.pipeline import parity

    if report and report.resolve().is_relative_to(bundle.resolve()):
        raise click.UsageError("--report must be outside the bundle, whose files are fixed by their hashes")
    reports = report or beside(bundle.resolve(), "parity")
    _finish(parity(bundle, _originals(chosen), _data(chosen), chosen["limits"], reports), chosen["as_json"], "")


def _data(chosen: dict[str, Any]) -> "DataOptions":
    from edge_export.splits import DataOptions
    from edge_train.data.images import Framing

    framing = Framing(chosen["crops"], chosen["face_detector"])
    return DataOptions(chosen["data"], chosen.get("calibration", ()), chosen["images"], framing)


def _originals(chosen: dict[str, Any]) -> "list[Original]":
    from edge_export.sources import Trained
    from edge_train.checkpoint import Checkpoint

    originals: list[Original] = []
    for path in chosen["checkpoints"]:
        programs = sorted(path.glob("*.pdmodel")) if path.is_dir() else [path] * (path.suffix == ".pdmodel")
        originals.append(_imported(programs[0], chosen) if len(programs) == 1 else Trained.of(Checkpoint.load(path)))
    stray = [name for name in ("task", "labels", "size", "resize", "mean", "std", "bgr") if chosen[name]]
    if stray and all(isinstance(original, Trained) for original in originals):
        raise click.UsageError(f"--{stray[0]} describes a static model (.pdmodel), and none is named")
    return originals


def _imported(program: Path, chosen: dict[str, Any]) -> "Original":
    from edge_export.convert.model_io import ModelIO
    from edge_export.sources import Imported

    if missing := [f"--{name}" for name in ("task", "size", "mean", "std") if chosen[name] is None]:
        raise click.UsageError(f"a static model does not say how it is used: pass {', '.join(missing)}")
    task, scale = TASKS[chosen["task"]], float(chosen["scale"])
    if min(scale, *chosen["std"]) <= 0 or max(chosen["mean"]) > 255 * scale:
        raise click.UsageError("--mean and --std apply after --scale. For values in levels of 255, pass --scale 1")
    try:
        preprocessing = Preprocessing(chosen["size"], "crop" if chosen["resize"] else "whole", chosen["resize"])
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    mean, std = (tuple(value / scale for value in chosen[name]) for name in ("mean", "std"))
    labels = read_labels(chosen["labels"]) if chosen["labels"] else task.default_labels
    return Imported.of(program, task, labels, preprocessing, ModelIO(mean, std, chosen["bgr"]), chosen["threshold"])


def _finish(outcome: "GateResult", as_json: bool, consequence: str) -> None:
    from edge_export.gate.report import summary, to_json

    click.echo(json.dumps(to_json(outcome.verdicts)) if as_json else summary(outcome.verdicts))
    click.echo(f"The gate {'passed' if outcome.passed else 'FAILED'}. {consequence}".strip(), err=True)
    click.echo(f"Report: {outcome.report / 'parity.html'}", err=True)
    if outcome.disagreements:
        click.echo(f"Largest disagreements (private): {outcome.disagreements}", err=True)
    sys.exit(0 if outcome.passed else 1)
