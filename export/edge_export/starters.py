"""The starter models that come with the package, and packing a checkpoint to travel as they do."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_export.sources import Trained
from edge_export.splits import DataOptions, export_data
from edge_runtime.errors import EdgeError
from edge_train.checkpoint import STARTERS, Checkpoint
from edge_train.data.images import pixel_batches
from edge_train.models.devices import on_device
from edge_train.tasks import TASKS

_CALIBRATION_PICTURES = 256


def starters() -> list[Trained]:
    """Those that a plain export takes: the one that each task has under its own name."""
    return [
        Trained.of(Checkpoint.load(STARTERS / task), is_starter=True) for task in TASKS if (STARTERS / task).exists()
    ]


def pack(checkpoint: Checkpoint, terms: str) -> Checkpoint:
    """Half the size, and needing no training data: it names no list, and carries its activation ranges."""
    if checkpoint.architecture.record.is_transformer:
        return replace(checkpoint, lists=None, terms=terms)
    if checkpoint.lists is None:
        raise EdgeError("the checkpoint names no lists to measure activation ranges on")
    # Batch norm's variances can be too small for half precision, and are few.
    weights = {
        name: array.astype(np.float16) if array.ndim > 1 else array for name, array in checkpoint.weights.items()
    }
    model = Trained.of(replace(checkpoint, weights=weights))
    with on_device("cpu"), tempfile.TemporaryDirectory() as scratch:
        data = export_data(model, DataOptions(), Path(scratch), calibrating=True, pruning=False)
        pixels = np.concatenate(
            list(pixel_batches(data.tuning[:_CALIBRATION_PICTURES], model.preprocessing, "Loading"))
        )
        static = model.to_static(Path(scratch, "float")).quantized(Path(scratch, "int8"), model.io.inputs(pixels))
        return replace(model.checkpoint, lists=None, terms=terms, activation_ranges=static.activation_ranges())
