"""The starter age model: two runs as twins, pruned to fit in 6 MB, that see each face and its mirror image."""

from dataclasses import replace
from pathlib import Path

from edge_export.pruning.prune import Pruning, pruned
from edge_export.sources import Trained
from edge_export.splits import DataOptions, export_data
from edge_train.checkpoint import Checkpoint, Lists
from edge_train.data.images import Framing
from edge_train.data.splits import load_splits
from edge_train.evaluation import evaluate
from edge_train.tasks import TASKS
from edge_train.training.launch import train
from edge_train.training.run import Job
from edge_train.training.settings import Settings
from edge_train.twins import joined

TASK = TASKS["age"]
EPOCHS = (32, 24)
PRUNING = Pruning(0.35, recovery_steps=1500)


def narrowed(twins: Checkpoint, lists: Lists, work: Path) -> Checkpoint:
    original = Trained.of(twins)
    data = export_data(original, DataOptions(), work, calibrating=True, pruning=True)
    model = pruned(original, data, PRUNING, work / "age-pruned").checkpoint
    # `pruning` describes what an export did to its original, and the starter is an original.
    model = replace(model, architecture=replace(model.architecture, mirrored=True), pruning={})
    return replace(model, metrics=evaluate(model, lists.valid, None, Framing()))


def build_age(data: Path, work: Path) -> Checkpoint:
    lists, runs = Lists(data / "age/train.txt", data / "age/valid.txt"), []
    listed = load_splits(TASK, lists, None, Framing(), TASK.defaults["size"])
    for seed, epochs in enumerate(EPOCHS):
        settings = Settings.for_task(TASK, epochs=epochs, seed=seed)
        runs.append(train(Job(TASK, listed, work / f"age-{seed}", settings), resuming=True))
    return narrowed(joined(*runs), lists, work)
