"""Rebuild a starter model: python recipes/build_starters.py age|album DATA

DATA has the `age`, `album` and `face-detector` folders that docs/model-card.md describes. Build `age` first: it labels
the album's faces. A run that was interrupted continues where it was.
"""

import random
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from edge_export.starters import FOLDER, pack
from edge_runtime import detector
from edge_runtime.console import user_errors
from edge_runtime.decoding import decode
from edge_train import face_detector
from edge_train.checkpoint import Checkpoint, Lists
from edge_train.evaluation import predict
from edge_train.images import Framing
from edge_train.lists import Sample, read_list, targets_of
from edge_train.settings import Settings
from edge_train.tables import Problems
from edge_train.tasks import TASKS
from edge_train.tasks.album import DEFAULT_LABELS
from edge_train.training import load_data, train

TERMS = {
    "age": "Non-commercial research use only: trained on UTKFace (Zhang, Song and Qi, 2017), from ImageNet weights. "
    "Ages are estimates, unfit for checking anyone's age. See docs/model-card.md in edge-album.",
    "album": "Non-commercial research use only: trained on MIRFLICKR, COCO, UTKFace and other research data sets, "
    "from ImageNet weights. See docs/model-card.md in edge-album for the credits.",
}
CHILD_BELOW, ADULT_FROM = 10, 18
FACES_OF_EACH_KIND = {"train": 200, "valid": 20}
PERSON, CHILD = DEFAULT_LABELS.index("Person"), DEFAULT_LABELS.index("Child")


def with_child_labels(photos: list[Sample], faces: detector.Detector, ages: Checkpoint) -> list[Sample]:
    """Model-labels Child where the data has a Person and does not say: by the youngest face, and absent with none."""
    targets = targets_of(photos)
    unknown = np.flatnonzero((targets[:, PERSON] == 1) & (targets[:, CHILD] == -1))
    found = [
        (index, replace(photos[index], frame=face.frame))
        for index in unknown
        for face in faces.find(decode(photos[index].path, detector.NEED), ages.preprocessing.size)[0]
    ]
    youngest = np.full(len(photos), np.inf)
    estimates = ages.task.answers(predict(ages, [face for _, face in found]))[:, 0]
    np.minimum.at(youngest, [index for index, _ in found], estimates)
    targets[unknown, CHILD] = np.select([youngest < CHILD_BELOW, youngest >= ADULT_FROM], [1, 0], -1)[unknown]
    return [replace(photo, target=target) for photo, target in zip(photos, targets, strict=True)]


def as_album_rows(faces: list[Sample], count: int) -> list[Sample]:
    """As many children as adults. A face crop is a Person, and nothing else."""
    rows = []
    for is_child, ages in ((1, range(CHILD_BELOW)), (0, range(ADULT_FROM, 200))):
        target = np.zeros(len(DEFAULT_LABELS), np.int8)
        target[[PERSON, CHILD]] = 1, is_child
        target[[DEFAULT_LABELS.index(label) for label in ("Selfie", "Night")]] = -1
        fitting = [face for face, (age, _) in zip(faces, targets_of(faces), strict=True) if int(age) in ages]
        rows += [replace(face, target=target) for face in random.Random(0).sample(fitting, count)]
    return rows


def album_lists(data: Path, work: Path) -> Lists:
    faces = face_detector.load_detector(data / "face-detector" / face_detector.FILE)
    for split, count in FACES_OF_EACH_KIND.items():
        if not (path := work / f"album-{split}.txt").exists():
            photos, crops = (read_list(data / name / f"{split}.txt", TASKS[name], Problems())[0] for name in TASKS)
            rows = with_child_labels(photos, faces, Checkpoint.load(FOLDER / "age")) + as_album_rows(crops, count)
            lines = [f"{row.path.relative_to(data)}\t{','.join(map(str, np.ravel(row.target)))}\n" for row in rows]
            path.write_text("".join(lines))
    return Lists(work / "album-train.txt", work / "album-valid.txt", data)


@click.command()
@click.argument("name", type=click.Choice(list(TASKS)))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), default="runs", show_default=True)
@user_errors()
def main(name: str, data: Path, work: Path) -> None:
    work.mkdir(exist_ok=True)
    task = TASKS[name]
    settings = Settings.for_task(task)
    lists = Lists(data / "age/train.txt", data / "age/valid.txt") if name == "age" else album_lists(data, work)
    best = train(task, load_data(task, lists, None, Framing(), settings.size), work / name, settings, resuming=True)
    pack(best, TERMS[name]).save(FOLDER / name)
    click.echo(task.describe(best.metrics))


if __name__ == "__main__":
    main()
