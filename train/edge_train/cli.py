"""edge-train. Heavy modules are imported inside the commands, so that --help works without the extra."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from edge_runtime.console import options, require_extra, user_errors
from edge_runtime.pictures.preprocessing import VIEWS
from edge_runtime.sessions import DEVICES
from edge_train.models.registry import BACKBONES, TEACHER_ONLY
from edge_train.tasks import TASKS
from edge_train.tasks.album import read_labels
from edge_train.tasks.base import Labels, Metrics, Task

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_EXTRA = ("train", "paddle", "numba", "safetensors", "sklearn", "matplotlib")

_json = click.option("--json", "as_json", is_flag=True, help="Print the metrics as JSON.")
_labels = click.option("--labels", type=FILE, help="One label a line.  [default: a CSV's header, or the 20]")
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


def _training(task: str) -> Callable[[Any], Any]:
    def default(name: str) -> str:
        return f"[default: {TASKS[task].defaults.get(name, 0)}]"

    return options(
        click.option("--train", "train_list", type=FILE, required=True),
        click.option("--valid", "valid_list", type=FILE, required=True, help="Picks the epoch and the thresholds."),
        click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True),
        click.option("--resume", is_flag=True, help="Continue the run in --out, if there is one."),
        click.option("--backbone", type=click.Choice(list(BACKBONES), False), help="[default: mobilenetv2]"),
        click.option("--pretrained", type=click.Path(exists=True, path_type=Path), help="Its weights, offline."),
        click.option("--from-scratch", is_flag=True, help="Start from random weights."),
        click.option("--freeze-trunk", is_flag=True, help="Train only the classifier: minutes on a CPU."),
        click.option("--frozen-blocks", type=click.IntRange(0), help=default("frozen_blocks")),
        click.option("--teacher", type=FOLDER, help="A larger checkpoint to learn from, beside the labels."),
        click.option("--unlabelled", type=FOLDER, multiple=True, help="More pictures, for the teacher to label."),
        click.option("--processes", type=click.IntRange(1, 64), help="Splits-parallel.  [default: the fastest]"),
        click.option("--epochs", type=click.IntRange(1), help=default("epochs")),
        click.option("--size", type=click.IntRange(32, 1024), help=f"The input's side.  {default('size')}"),
        click.option("--train-size", type=click.IntRange(32, 1024), help="The side of training crops."),
        click.option("--batch-size", type=click.IntRange(2), help="[default: 32]"),
        click.option("--learning-rate", type=float, help=default("learning_rate")),
        click.option("--weight-decay", type=float, help="[default: 0.05]"),
        click.option("--seed", type=click.IntRange(0, 2**31), help="[default: 0]"),
        _reading,
    )


@click.group()
@click.version_option(package_name="edge-album")
def main() -> None:
    """Train and evaluate the album tagger and the age estimator."""


@main.command()
@_training("album")
@_labels
@click.option("--view", type=click.Choice(VIEWS), help="The whole picture, or a centre crop.  [default: whole]")
@user_errors()
def album(labels: Path | None, **chosen: Any) -> None:
    """Train the multi-label tagger."""
    _train(TASKS["album"], labels=read_labels(labels) if labels else None, **chosen)


@main.command()
@_training("age")
@_framing
@user_errors()
def age(**chosen: Any) -> None:
    """Train the age estimator."""
    _train(TASKS["age"], **chosen)


def _train(
    task: Task,
    *,
    train_list: Path,
    valid_list: Path,
    images: Path | None,
    out: Path,
    resume: bool,
    pretrained: Path | None,
    from_scratch: bool,
    teacher: Path | None,
    unlabelled: tuple[Path, ...],
    processes: int | None,
    device: str,
    as_json: bool,
    labels: Labels | None = None,
    crops: bool | None = None,
    face_detector: Path | None = None,
    skip_faceless: bool = False,
    **chosen: Any,
) -> None:
    require_extra(*_EXTRA)
    from edge_train.checkpoint import Checkpoint, Lists
    from edge_train.data.images import Framing
    from edge_train.data.splits import load_splits, with_unlabelled
    from edge_train.models.devices import use_device
    from edge_train.training.distillation import teacher_logits
    from edge_train.training.launch import train
    from edge_train.training.run import Job
    from edge_train.training.settings import Settings

    if unlabelled and not teacher:
        raise click.UsageError("--unlabelled needs a --teacher to label the pictures")
    if from_scratch and chosen["backbone"] == TEACHER_ONLY:
        raise click.UsageError(f"the trunk of {TEACHER_ONLY} stays frozen, so it cannot start from scratch")
    use_device(device)
    larger = Checkpoint.load(teacher) if teacher else None
    if from_scratch and chosen["frozen_blocks"] is None:
        chosen["frozen_blocks"] = 0
    settings = Settings.for_task(task, **chosen)
    framing = Framing(crops, face_detector, skip_faceless)
    data = load_splits(task, Lists(train_list, valid_list, images), labels, framing, settings.size)
    for folder in unlabelled:
        data = with_unlabelled(data, folder, task, framing, settings.size)
    job = Job(task, data, out, settings, pretrained, from_scratch, device)
    if larger:
        job = replace(job, teacher_logits=teacher_logits(larger, task, data, out), teacher_terms=larger.terms)
    _print(task, train(job, resuming=resume, processes=processes).metrics, as_json)


@main.command()
@click.argument("label_list", metavar="LIST", type=FILE)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="A new or empty folder.")
@click.option("--count", type=click.IntRange(1, 1_000_000), default=600, show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, help="Use another one for the validation list.")
@_labels
@_images
@user_errors()
def documents(label_list: Path, out: Path, count: int, seed: int, labels: Path | None, images: Path | None) -> None:
    """Generate certificates, bills, cards and screenshots, and write OUT/list.txt: LIST with them added."""
    require_extra(*_EXTRA)
    from edge_train.data.documents.generation import extend_list

    click.echo(extend_list(label_list, read_labels(labels) if labels else None, images, count, out, seed))


@main.command("eval")
@click.argument("checkpoint", type=FOLDER)
@click.argument("label_list", metavar="LIST", type=FILE)
@click.option("--predictions", type=click.Path(dir_okay=False, path_type=Path), help="Write `name truth prediction`.")
@click.option("--view", type=click.Choice(VIEWS), help="[default: the checkpoint's]")
@_reading
@_framing
@user_errors()
def evaluate_command(checkpoint: Path, label_list: Path, predictions: Path | None, **chosen: Any) -> None:
    """Measure a checkpoint on a list."""
    require_extra(*_EXTRA)
    from edge_runtime.pictures.preprocessing import Preprocessing
    from edge_train.checkpoint import Checkpoint
    from edge_train.data.images import Framing
    from edge_train.evaluation import evaluate
    from edge_train.models.devices import use_device

    if predictions and predictions.exists() and predictions.samefile(label_list):
        raise click.UsageError("--predictions would overwrite the list")
    use_device(chosen["device"])
    model = Checkpoint.load(checkpoint)
    if chosen["view"]:
        model = replace(model, preprocessing=Preprocessing.standard(model.preprocessing.size, chosen["view"]))
    framing = Framing(chosen["crops"], chosen["face_detector"], chosen["skip_faceless"])
    _print(model.task, evaluate(model, label_list, chosen["images"], framing, predictions), chosen["as_json"])


@main.command("score")
@click.argument("predictions", type=FILE)
@click.option("--truth", type=FILE, required=True, help="The label list.")
@_labels
@_json
@user_errors()
def score_command(predictions: Path, truth: Path, labels: Path | None, as_json: bool) -> None:
    """Score `name truth prediction` or `name;prediction` lines against a list."""
    require_extra("train", "safetensors", "sklearn")
    from edge_train.evaluation import score

    _print(*score(predictions, truth, read_labels(labels) if labels else None), as_json)


def _print(task: Task, metrics: Metrics, as_json: bool) -> None:
    click.echo(json.dumps(metrics) if as_json else task.describe(metrics))
