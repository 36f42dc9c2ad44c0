"""Packing a checkpoint to travel as the starter models do."""

import logging
import tempfile
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from edge_export.gate import evidence
from edge_export.gate.report import summary
from edge_export.int8.quantizer import Quantizer
from edge_export.int8.repair import Repair
from edge_export.pipeline import export
from edge_export.sources import Trained, evidence_key
from edge_export.splits import DataOptions, export_data
from edge_export.tasks import comparison_for
from edge_runtime.errors import EdgeError
from edge_runtime.faces.screening import Screen
from edge_runtime.parity.limits import Limits
from edge_train.checkpoint import Checkpoint
from edge_train.models.devices import on_device

log = logging.getLogger(__name__)


def pack(checkpoint: Checkpoint, terms: str, screen: Screen | None = None) -> Checkpoint:
    """Half the size, and needing no data: it names no list, and carries its calibration and the gate's evidence.

    `screen` is for a tagger that was measured to tell when a photo has nobody in it.
    """
    if checkpoint.lists is None:
        raise EdgeError("the checkpoint names no lists to calibrate and measure on")
    model = replace(checkpoint, terms=terms, evidence={})
    with on_device("cpu"), tempfile.TemporaryDirectory() as folder:
        if not model.architecture.record.is_transformer:
            model = _calibrated(model, Path(folder))
        portable, gate = replace(model, lists=None), partial(export, out=f"{folder}/out", quantize="int8", repair=False)
        (on_validation,), (on_samples,) = gate(model).verdicts, gate(Trained.of(portable, is_starter=True)).verdicts
    log.info(summary([on_validation]))
    measured = {"int8": evidence.record(on_validation, on_samples, "int8")} if on_validation.passed else {}
    measured |= {"nobody": asdict(screen)} if screen else {}
    return replace(portable, evidence={evidence_key(portable): measured})


def _calibrated(checkpoint: Checkpoint, scratch: Path) -> Checkpoint:
    # Batch norm's variances can be too small for half precision, and are few.
    weights = {
        name: array.astype(np.float16) if array.ndim > 1 else array for name, array in checkpoint.weights.items()
    }
    model = Trained.of(replace(checkpoint, weights=weights))
    data = export_data(model, DataOptions(), scratch, calibrating=True, pruning=False)
    quantizer = Quantizer(model, floats := model.floats(scratch / "float"), data, scratch)
    float_model = model.to_onnx(model.io.wrap(floats.graph, model.task))
    recipe = Repair(quantizer, float_model, comparison_for(model, Limits()), data).best_calibration()
    if (ranges := quantizer.tuned_ranges(recipe)) is None:
        raise EdgeError("only a calibration of PaddleSlim's can be packed")
    return replace(model.checkpoint, activation_ranges=ranges, input_means=quantizer.means)
