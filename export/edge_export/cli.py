"""edge-export and edge-parity. Heavy modules are imported inside the commands, so that --help works without them."""

import json
import re
import sys
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_runtime.console import options, user_errors
from edge_runtime.pictures.preprocessing import RESAMPLINGS
from edge_train.cli import FILE, FOLDER, own_the_process
from edge_train.tasks import TASKS

if TYPE_CHECKING:
    from edge_export.gate.verdict import GateResult
    from edge_export.sources import Original

_EXTRA = ("export", "paddle", "paddleslim", "paddle2onnx", "skimage", "jinja2", "onnxscript", "yaml")
_OF_FOREIGN_MODELS = ("task", "labels", "size", "resize", "resampling", "scale", "mean", "std", "bgr", "threshold")


def _limits(_context: click.Context, _option: click.Parameter, changes: tuple[str, ...]) -> dict[str, float]:
    limits = {}
    for name, _, text in (change.partition("=") for change in changes):
        try:
            limits[name.strip().lower().replace("-", "_")] = float(text)
        except ValueError:
            raise click.BadParameter(f"the limit {name} needs a number, as in tag_flips=0.05") from None
    return limits


def _triple(text: str) -> tuple[float, ...]:
    red, green, blue = map(float, text.strip("[] ").replace(",", " ").split())
    return red, green, blue


def _size(text: str) -> list[int]:
    if not (match := re.fullmatch(r"\s*(\d+)(?:\s*[,x× ]\s*(\d+))?\s*", text, re.IGNORECASE)):
        raise ValueError("write HEIGHT or HEIGHT,WIDTH, as in 48,192")
    return [int(side) for side in match.groups() if side]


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
    click.option("--size", type=_size, metavar="HEIGHT[,WIDTH]", help="Static model: its input's real size."),
    click.option("--resize", type=int, help="Static model: short side before a centre crop.  [default: no crop]"),
    click.option("--resampling", type=click.Choice(RESAMPLINGS, False), help="Static model: OpenCV's is aliased."),
    click.option("--scale", type=Fraction, help="Static model: times each pixel (default 1/255),"),
    click.option("--mean", type=_triple, metavar="R,G,B", help="minus this,"),
    click.option("--std", type=_triple, metavar="R,G,B", help="divided by this."),
    click.option("--bgr/--rgb", default=None, help="Static model: its colour order, and that of mean and std."),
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
    """Export checkpoints, a static model (.pdmodel or .onnx), or else the starter models, as a bundle."""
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
    from edge_export.regating import parity

    originals = _originals(checkpoints, chosen)
    _finish(parity(bundle, *originals, **chosen), as_json, "")


def _originals(names: tuple[str, ...], chosen: dict[str, Any]) -> "list[Original]":
    """Takes the options that describe a foreign model out of `chosen`."""
    from edge_export.foreign.reading import imported, model_file
    from edge_export.sources import original_of

    said = {name: value for name in _OF_FOREIGN_MODELS if (value := chosen.pop(name)) is not None}
    if said and not any(map(model_file, names)):
        raise click.UsageError(f"--{next(iter(said))} describes a static model (.pdmodel or .onnx), and none is named")
    originals = [imported(name, **said) if model_file(name) else original_of(name) for name in names]
    if "threshold" in said and not any(
        one.thresholds for one, name in zip(originals, names, strict=True) if model_file(name)
    ):
        raise click.UsageError("--threshold is for a tagger")
    return originals


def _finish(result: "GateResult", as_json: bool, consequence: str) -> None:
    from edge_export.gate.report import headline, remarks, summary, to_json, warnings

    for warning in warnings(result.verdicts):
        click.echo(warning, err=True)
    click.echo(json.dumps(to_json(result.verdicts)) if as_json else summary(result.verdicts))
    for verdict in result.verdicts:
        for note in remarks(verdict):
            click.echo(f"{verdict.task}: {note}", err=True)
    click.echo(f"{headline(result.verdicts)} {consequence}".strip(), err=True)
    click.echo(f"Report: {result.report / 'parity.html'}", err=True)
    click.echo(f"Largest disagreements (private): {result.disagreements}", err=True)
    sys.exit(0 if result.passed else 1)
