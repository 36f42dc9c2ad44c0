"""The starter tagger: the mean of two students of DINOv2."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from album_lists import CHILD, PERSON, album_lists, face_rows, split_of, write_parts
from edge_export.starters import FOLDER
from edge_train.checkpoint import Checkpoint
from edge_train.data.images import Framing
from edge_train.data.lists import Sample, targets_of
from edge_train.data.splits import Splits, load_splits, with_unlabelled
from edge_train.evaluation import predict
from edge_train.models.registry import TEACHER_ONLY
from edge_train.tasks import TASKS
from edge_train.training.distillation import teacher_logits
from edge_train.training.inputs import AugmentedPictures, CachedFeatures
from edge_train.training.launch import train
from edge_train.training.loop import Loop
from edge_train.training.run import Job
from edge_train.training.settings import Settings

TASK = TASKS["album"]
STUDENTS, PARTS = 2, 6000
UNSEEN_CHILD = 0.15
# The best F1 would call too many adults children. In validation, this tags about 4% of the small faces.
CHILD_THRESHOLD = 0.65
# Below this, F1 is level and only the false tags grow.
LOWEST_THRESHOLD = 0.2


def with_doubt_about_children(job: Job, data: Path) -> Job:
    """A photo whose detected faces are all adults' may still show a child, from behind or far away.

    So such a photo is not a plain negative, and any Person is taught as a Child with some probability. Without this,
    a child that the model overlooks scores as low as an empty landscape.
    """
    assert job.teacher_logits is not None
    samples, taught = list(job.data.train), job.teacher_logits.copy()
    for row, original in enumerate(targets_of(split_of(data, "album", "train"))):
        if original[CHILD] == -1 and (target := np.array(samples[row].target))[CHILD] == 0:
            target[CHILD] = -1
            samples[row] = replace(samples[row], target=target)
    targets, scores = targets_of(samples), job.task.probabilities(taught.astype(np.float64))
    person, child = np.where(targets[:, PERSON] >= 0, targets[:, PERSON], scores[:, PERSON]), scores[:, CHILD]
    child = child + (1 - child) * UNSEEN_CHILD * person * (targets[:, CHILD] == -1)
    taught[:, CHILD] = np.log(child / (1 - child))
    return replace(job, data=replace(job.data, train=samples), teacher_logits=taught)


def averaged(runs: list[Checkpoint], job: Job) -> Checkpoint:
    """The runs' mean. Batch norm's statistics are measured again: their mean fits no network, and shrinks scores."""
    model = replace(
        runs[0], weights={name: np.mean([run.weights[name] for run in runs], axis=0) for name in runs[0].weights}
    )
    network, random = model.network(), np.random.default_rng(0)
    feed = AugmentedPictures(network, job.data.train, TASK, job.settings)
    for layer in (*network.blocks[job.settings.frozen_blocks :], network.top):
        layer.train()
    with paddle.no_grad():
        for batch in random.integers(len(job.data.train), size=(40, 128)):
            feed.features(np.stack([feed.load(index, random) for index in batch]))
    return replace(model, weights=network.arrays())


def refitted(model: Checkpoint, job: Job, faces: list[Sample]) -> Checkpoint:
    """The classifier, trained on whole pictures as a device sees them, and on `faces`, mostly new to the trunk."""
    assert job.teacher_logits is not None
    samples, network = job.data.train + faces, model.network()
    targets, taught = targets_of(samples), np.pad(job.teacher_logits, ((0, len(faces)), (0, 0)), constant_values=np.nan)
    settings = Settings.for_task(TASK, freeze_trunk=True)
    feed = CachedFeatures(network, samples, settings)

    def objective(features: np.ndarray, rows: np.ndarray) -> Any:
        logits = network.classifier(feed.features(features))
        return TASK.loss(logits, targets[rows]) + TASK.teaching_loss(logits, taught[rows])

    for _ in Loop(network, len(samples), settings).run(feed, objective):
        pass
    return replace(model, weights=network.arrays())


def with_thresholds(model: Checkpoint, data: Splits) -> Checkpoint:
    scores, valid = predict(model, data.valid), targets_of(data.valid)
    chosen = TASK.choose_thresholds(scores, valid, targets_of(data.train))
    best = [threshold and max(threshold, LOWEST_THRESHOLD) for threshold in chosen]
    thresholds = (*best[:CHILD], CHILD_THRESHOLD, *best[CHILD + 1 :])
    return replace(model, thresholds=thresholds, metrics=TASK.metrics(scores, valid, model.labels, thresholds))


def build_album(data: Path, work: Path) -> Checkpoint:
    settings = Settings.for_task(TASK, epochs=5, learning_rate=7e-4)
    lists = album_lists(data, work, Checkpoint.load(FOLDER / "age").network())
    listed = load_splits(TASK, lists, None, Framing(), settings.size)
    teaching = Settings.for_task(TASK, backbone=TEACHER_ONLY, size=168)
    teacher = train(Job(TASK, listed, work / "teacher", teaching), resuming=True)
    taught, photos = teacher_logits(teacher, TASK, listed, work / "teacher"), len(split_of(data, "album", "train"))
    runs = []
    for seed in range(STUDENTS):
        folder, out = work / f"parts-{seed}", work / f"album-{seed}"
        write_parts(listed.train[:photos], TASK.probabilities(taught[:photos].astype(float)), PARTS, folder, seed)
        parts = with_unlabelled(replace(listed, train=[]), folder, TASK, Framing(), settings.size)
        job = Job(TASK, replace(listed, train=listed.train + parts.train), out, replace(settings, seed=seed))
        job = replace(job, teacher_logits=np.concatenate([taught, teacher_logits(teacher, TASK, parts, out)]))
        runs.append(train(with_doubt_about_children(job, data), resuming=True, processes=None))
    crops = split_of(data, "age", "train")
    faces = face_rows(crops, listed.train[:photos], [4500, 900], work / "more-faces", seed=1, longest=600)
    whole = with_doubt_about_children(replace(job, data=listed, teacher_logits=taught), data)
    return with_thresholds(refitted(averaged(runs, job), whole, list(faces)), listed)
