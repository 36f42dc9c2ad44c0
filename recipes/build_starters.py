"""Rebuild a starter model: python recipes/build_starters.py age|album DATA

DATA has the `age`, `album` and `face-detector` folders that docs/model-card.md describes. Build `age` first: it labels
the album's faces. A run that was interrupted continues where it was.
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from album_lists import CHILD, PERSON, album_lists, split_of, write_parts
from edge_export.starters import FOLDER, pack
from edge_runtime.console import user_errors
from edge_train.architecture import TEACHER_ONLY
from edge_train.checkpoint import Checkpoint, Lists
from edge_train.data import load_data, with_unlabelled
from edge_train.evaluation import predict
from edge_train.images import Framing
from edge_train.lists import targets_of
from edge_train.machine import use_device
from edge_train.networks import Network
from edge_train.pretrained import load_pretrained
from edge_train.run import Job
from edge_train.settings import Settings
from edge_train.tasks import TASKS
from edge_train.teaching import lessons
from edge_train.training import train

TERMS = {
    "age": "Non-commercial research use only: trained on UTKFace (Zhang, Song and Qi, 2017), from ImageNet weights. "
    "Ages are estimates, unfit for checking anyone's age. See docs/model-card.md in edge-album.",
    "album": "Non-commercial research use only: trained on MIRFLICKR, COCO, UTKFace and other research data sets, "
    "from ImageNet weights. See docs/model-card.md in edge-album for the credits.",
}
UNSEEN_CHILD = 0.15
IMAGENET_SHARE = 0.2


def build_age(data: Path, work: Path) -> Checkpoint:
    task, lists = TASKS["age"], Lists(data / "age/train.txt", data / "age/valid.txt")
    settings = Settings.for_task(task)
    job = Job(task, load_data(task, lists, None, Framing(), settings.size), work / "age", settings)
    return train(job, resuming=True)


def with_doubt_about_children(job: Job, data: Path) -> Job:
    """A photo whose detected faces are all adults' may still show a child, from behind or far away.

    So such a photo is not a plain negative, and any Person is taught as a Child with some probability. Without this,
    a child that the model overlooks scores as low as an empty landscape.
    """
    assert job.lessons is not None
    samples, taught = list(job.data.train), job.lessons.copy()
    for row, original in enumerate(targets_of(split_of(data, "album", "train"))):
        if original[CHILD] == -1 and (target := np.array(samples[row].target))[CHILD] == 0:
            target[CHILD] = -1
            samples[row] = replace(samples[row], target=target)
    targets, scores = targets_of(samples), job.task.probabilities(taught.astype(np.float64))
    person, child = np.where(targets[:, PERSON] >= 0, targets[:, PERSON], scores[:, PERSON]), scores[:, CHILD]
    child = child + (1 - child) * UNSEEN_CHILD * person * (targets[:, CHILD] == -1)
    taught[:, CHILD] = np.log(child / (1 - child))
    return replace(job, data=replace(job.data, train=samples), lessons=taught)


def blended(runs: list[Checkpoint], job: Job) -> Checkpoint:
    """The runs' mean, with its trunk drawn back towards ImageNet's: fine-tuning on so few photos forgets a lot."""
    load_pretrained(network := Network(runs[0].architecture), None)
    weights = {}
    for name, start in network.arrays().items():
        mean = np.mean([run.weights[name] for run in runs], axis=0)
        weights[name] = mean if name.startswith("classifier.") else mean + IMAGENET_SHARE * (start - mean)
    model, valid = replace(runs[0], weights=weights), targets_of(job.data.valid)
    scores = predict(model, job.data.valid)
    thresholds = job.task.choose_thresholds(scores, valid, targets_of(job.data.train))
    return replace(model, thresholds=thresholds, metrics=job.task.metrics(scores, valid, model.labels, thresholds))


def build_album(data: Path, work: Path) -> Checkpoint:
    task = TASKS["album"]
    settings = Settings.for_task(task, epochs=10, learning_rate=7e-4)
    lists = album_lists(data, work, Checkpoint.load(FOLDER / "age").network())
    listed = load_data(task, lists, None, Framing(), settings.size)
    teacher = train(Job(task, listed, work / "teacher", Settings.for_task(task, backbone=TEACHER_ONLY)), resuming=True)
    write_parts(data, work / "parts")
    with_parts = with_unlabelled(listed, work / "parts", task, Framing(), settings.size)
    job = Job(task, with_parts, work / "album", settings, lessons=lessons(teacher, task, with_parts, work / "album"))
    job = with_doubt_about_children(job, data)
    short = replace(job, out=work / "album-short", settings=replace(settings, epochs=3, learning_rate=5e-4, seed=1))
    return blended([train(one, resuming=True, processes=None) for one in (job, short)], job)


@click.command()
@click.argument("name", type=click.Choice(list(TASKS)))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), default="runs", show_default=True)
@user_errors()
def main(name: str, data: Path, work: Path) -> None:
    work.mkdir(exist_ok=True)
    use_device()
    best = {"age": build_age, "album": build_album}[name](data, work)
    pack(best, TERMS[name]).save(FOLDER / name)
    click.echo(best.task.describe(best.metrics))


if __name__ == "__main__":
    main()
