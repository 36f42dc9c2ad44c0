"""edge-train. Heavy modules are imported inside the commands, so that --help works without the extra."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from edge_runtime.console import Group, options, require_extra, user_errors
from edge_runtime.pictures.preprocessing import VIEWS, Preprocessing
from edge_train.data.labels import read_labels
from edge_train.models.registry import BACKBONES
from edge_train.tasks import TASKS
from edge_train.tasks.album import Album
from edge_train.tasks.base import Metrics, Task

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
SOURCE = click.Path(exists=True, path_type=Path)
DEVICES = ("auto", "cpu", "cuda")
_EXTRA = ("train", "paddle", "numba", "safetensors", "sklearn", "matplotlib", "onnxscript", "sentencepiece", "jinja2")

_json = click.option("--json", "as_json", is_flag=True, help="Print the metrics as JSON.")
_labels = click.option("--labels", type=FILE, help="A line for each: `Name` or `Name: a description; another`.")
_images = click.option("--images", type=FOLDER, help="Names are relative to this.  [default: the list's folder]")
_reading = options(
    _images,
    click.option("--device", type=click.Choice(DEVICES), default="auto", show_default=True),
    _json,
)
_framing = options(
    click.option("--crops/--photos", default=None, help="Aligned faces, or whole photos.  [default: by their shape]"),
    click.option("--face-detector", type=FILE, help="YuNet, for whole photos.  [default: from Hugging Face]"),
    click.option("--skip-faceless", is_flag=True, help="Leave out, and name, photos in which no face is found."),
)


@click.group(cls=Group)
@click.version_option(package_name="edge-album")
def main() -> None:
    """Train and evaluate image classifiers. A SOURCE is a list, a folder of class folders, or annotations."""


def _training_command(task: Task) -> None:
    def default(name: str) -> str:
        return f"[default: {task.defaults.get(name, 'by the number of pictures')}]"

    view = click.option("--view", type=click.Choice(VIEWS), help="The whole picture, or its centre.  [default: whole]")
    own = [_labels] * task.has_named_labels + [_framing if task.of_faces else view]

    @main.command(task.name, help=task.summary)
    @options(
        click.option("--train", type=SOURCE, metavar="SOURCE"),
        click.option("--valid", type=SOURCE, metavar="SOURCE", help="Picks the epoch.  [default: a part of --train]"),
        click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True),
        click.option("--resume", is_flag=True, help="Continue the run in --out, if there is one."),
        click.option("--init", metavar="CHECKPOINT", help="Go on from a trained model, or a starter."),
        click.option("--teacher", metavar="CHECKPOINT|siglip", help="A larger model to learn from, beside the labels."),
        click.option("--unlabelled", type=FOLDER, multiple=True, help="Pictures for the teacher to label."),
        click.option("--backbone", type=click.Choice(list(BACKBONES), False), help=default("backbone")),
        click.option("--pretrained", type=click.Path(exists=True, path_type=Path), help="Its weights, offline."),
        click.option("--from-scratch", is_flag=True, help="Start from random weights."),
        click.option("--freeze-trunk", is_flag=True, help="Train only the classifier: a minute on a CPU."),
        click.option("--frozen-blocks", type=click.IntRange(0), help="[default: the first stages]"),
        click.option("--learn-norm", is_flag=True, help="Let batch norm's statistics follow: for long runs."),
        click.option("--processes", type=click.IntRange(1, 64), help="Data-parallel.  [default: the fastest]"),
        click.option("--epochs", type=click.IntRange(1), help=default("epochs")),
        click.option("--size", type=click.IntRange(32, 1024), help=f"The input's side.  {default('size')}"),
        click.option("--train-size", type=click.IntRange(32, 1024), help="The side of training crops."),
        click.option("--batch-size", type=click.IntRange(2), help="[default: 32]"),
        click.option("--learning-rate", type=float, help=default("learning_rate")),
        click.option("--weight-decay", type=float, help="[default: 0.05]"),
        click.option("--seed", type=click.IntRange(0, 2**31), help="[default: 0]"),
        _reading,
        *own,
    )
    @user_errors()
    def command(as_json: bool, **chosen: Any) -> None:
        own_the_process(*_EXTRA)
        from edge_train.training.pipeline import train

        _print(task, train(task.name, **chosen).metrics, as_json)


for _task in TASKS.values():
    _training_command(_task)


def own_the_process(*extra: str) -> None:
    require_extra(*extra)
    from edge_train.models.devices import tune_process

    tune_process()


@main.command()
@click.argument("label_list", metavar="SOURCE", type=SOURCE)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="A new or empty folder.")
@click.option("--count", type=click.IntRange(1, 1_000_000), default=600, show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, help="Use another one for the validation list.")
@_labels
@_images
@user_errors()
def documents(label_list: Path, out: Path, count: int, seed: int, labels: Path | None, images: Path | None) -> None:
    """Generate certificates, bills, cards and screenshots, and write OUT/list.txt: SOURCE with them added."""
    require_extra(*_EXTRA)
    from edge_train.data.documents.generation import extend_list

    click.echo(extend_list(label_list, Album(), read_labels(labels) if labels else None, images, count, out, seed))


@main.command("eval")
@click.argument("checkpoint")
@click.argument("source", type=SOURCE)
@click.option("--predictions", type=click.Path(dir_okay=False, path_type=Path), help="Write `name truth prediction`.")
@click.option("--view", type=click.Choice(VIEWS), help="[default: the checkpoint's]")
@_reading
@_framing
@user_errors()
def evaluate_command(checkpoint: str, source: Path, view: str | None, as_json: bool, **chosen: Any) -> None:
    """Measure a checkpoint on labelled pictures."""
    own_the_process(*_EXTRA)
    from edge_train.checkpoint import Checkpoint
    from edge_train.evaluation import evaluate

    model = Checkpoint.load(checkpoint)
    if view:
        model = replace(model, preprocessing=Preprocessing.standard(model.preprocessing.size, view))
    _print(model.task, evaluate(model, source, **chosen), as_json)


@main.command("score")
@click.argument("predictions", type=FILE)
@click.option("--truth", type=SOURCE, required=True, help="The label list.")
@click.option("--task", type=click.Choice(list(TASKS), False), help="[default: the one that can read the list]")
@_labels
@_json
@user_errors()
def score_command(predictions: Path, truth: Path, task: str | None, labels: Path | None, as_json: bool) -> None:
    """Score `name truth prediction` or `name;prediction` lines against a list."""
    require_extra(*_EXTRA)
    from edge_train.evaluation import score

    _print(*score(predictions, truth, read_labels(labels) if labels else None, task), as_json)


def _print(task: Task, metrics: Metrics, as_json: bool) -> None:
    click.echo(json.dumps(metrics) if as_json else task.describe(metrics))
    if metrics.get("against") and not as_json:
        click.echo("These figures measure agreement with the teacher, and not accuracy: nobody labelled the pictures.")
