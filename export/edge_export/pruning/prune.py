"""Structured pruning with PaddleSlim, and recovery by imitating the unpruned model."""

import logging
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from edge_export.pruning.channels import Link, measure_links
from edge_export.pruning.widths import Costs, choose_widths, sensitivities
from edge_export.sources import Trained
from edge_export.splits import ExportSplits
from edge_runtime.errors import EdgeError
from edge_train.checkpoint import FILE, Checkpoint
from edge_train.data.images import pixel_batches
from edge_train.data.samples import Sample
from edge_train.models.conversion import quietly
from edge_train.models.devices import on_device
from edge_train.models.network import Network
from edge_train.progress import progress
from edge_train.tasks.base import Task
from edge_train.training.inputs import AugmentedPictures
from edge_train.training.loop import Loop
from edge_train.training.settings import Settings

log = logging.getLogger(__name__)
_STATISTICS_PICTURES, _SENSITIVITY_PICTURES, _TRIAL_PICTURES = 256, 16, 64
_WORTH_THE_MIRROR = 0.3
_BATCH, _LEARNING_RATE = 16, 1.5e-4


@dataclass(frozen=True)
class Pruning:
    ratio: float
    """The share of the FLOPs to remove."""
    recovery_steps: int = 600


def pruned(original: Trained, data: ExportSplits, pruning: Pruning, folder: Path) -> Trained:
    """The pruned model. It is saved in `folder`, and taken from there if the same work was done before."""
    source = replace(original.checkpoint.uncalibrated(), metrics={})
    request = {**asdict(pruning), "source": source.digest(repr(sorted(sample.content for sample in data.tuning)))}
    if (folder / FILE).exists():
        saved = Checkpoint.load(folder)
        if not saved.pruning:
            raise EdgeError(f"{folder}: holds a checkpoint that pruning did not make. Move it, or choose another --out")
        if request.items() <= saved.pruning.items():
            log.info("Using the pruned checkpoint in %s", folder)
            return Trained.of(
                replace(source, architecture=saved.architecture, weights=saved.weights, pruning=saved.pruning)
            )

    with on_device() as device:
        log.info("Pruning on %s", device)
        student, removed = _smaller(source, data.tuning, pruning)
    record = {**request, "flops_removed": round(removed, 4)}
    result = replace(source, architecture=student.architecture, weights=student.arrays(), pruning=record)
    result.save(folder)
    log.info("Saved the pruned checkpoint in %s", folder)
    return Trained.of(result)


def _smaller(source: Checkpoint, samples: list[Sample], pruning: Pruning) -> tuple[Network, float]:
    """With the share of the FLOPs that is gone."""
    teacher, size, ratio = source.network(), source.preprocessing.size, pruning.ratio
    # A second look at the mirror image is half of the work, and is missed less than a deep cut in the channels.
    if source.architecture.mirrored and ratio >= _WORTH_THE_MIRROR:
        source, ratio = replace(source, architecture=replace(source.architecture, mirrored=False)), 2 * ratio - 1
    student = _narrowed(source, samples, ratio) if ratio > 0 else source.network()
    removed = 1 - Costs(student, size)({})[0] / Costs(teacher, size)({})[0]
    log.info("Removed %.1f%% of the FLOPs", 100 * removed)
    if ratio > 0 and pruning.recovery_steps:
        log.info("Recovering on %d pictures", len(samples))
        _recover_if_it_helps(student, teacher, source, samples, pruning.recovery_steps)
    return student, removed


def _narrowed(source: Checkpoint, samples: list[Sample], ratio: float) -> Network:
    network, size = source.network(), source.preprocessing.size
    batches = list(
        pixel_batches(samples[:_STATISTICS_PICTURES], source.preprocessing, "Loading", _SENSITIVITY_PICTURES)
    )
    links = measure_links(network, batches)
    widths = choose_widths(links, sensitivities(network, links, batches[0]), Costs(network, size), ratio)
    arrays = network.arrays()
    for link in links:
        arrays |= link.compensated(arrays, widths[link.producer])
    network.load_arrays(arrays)
    _cut(network, [link for link in links if widths[link.producer] < len(link.order)], widths)

    narrowed = Network(replace(source.architecture, channels=widths))
    narrowed.load_arrays({name: np.array(value.value().get_tensor()) for name, value in network.tensors().items()})
    return narrowed


def _cut(network: Network, links: list[Link], widths: dict[str, int]) -> None:
    """PaddleSlim traces which tensors share each link's channels, and shrinks them all."""
    layers = network.layers()
    masks = {
        layers[link.producer].conv.weight.name: np.isin(np.arange(len(link.order)), link.kept(widths[link.producer]))
        for link in links
    }
    with quietly():
        from paddleslim.dygraph.prune.filter_pruner import FilterPruner

        class ChosenFilters(FilterPruner):
            def cal_mask(self, pruned_ratio: float, collection: Any, num_head: int = -1) -> np.ndarray:
                return masks[collection.master_name].astype(np.int32)

        pruner = ChosenFilters(network, [1, 3, 64, 64], skip_leaves=False)
        pruner.prune_vars({name: float(1 - mask.mean()) for name, mask in masks.items()}, 0)


def _recover_if_it_helps(
    student: Network, teacher: Network, source: Checkpoint, samples: list[Sample], steps: int
) -> None:
    """After a shallow cut, the noise of fine-tuning can cost more than the cut did."""
    batches = list(pixel_batches(samples[:_TRIAL_PICTURES], source.preprocessing, "Loading", _BATCH))
    as_cut, loss_as_cut = student.arrays(), _total_loss(student, teacher, source.task, batches)
    _recover(student, teacher, source, samples, steps)
    if _total_loss(student, teacher, source.task, batches) > loss_as_cut:
        log.info("Recovery took the model further from the original, and is undone")
        student.load_arrays(as_cut)


def _total_loss(student: Network, teacher: Network, task: Task, batches: list[np.ndarray]) -> float:
    with paddle.no_grad():
        return sum(float(_imitation_loss(student, teacher, task, pixels)) for pixels in batches)


def _imitation_loss(student: Network, teacher: Network, task: Task, pixels: np.ndarray) -> Any:
    student.eval()  # Batch norm keeps the statistics that the compensation was worked out for.
    with paddle.no_grad():
        wanted = teacher.features(pixels).astype("float32")
    features = student.features(pixels).astype("float32")
    # The features say far more about each picture than its few outputs do.
    mismatch = ((features - wanted) ** 2).mean() / (wanted**2).mean()
    with paddle.amp.auto_cast(enable=False):
        return mismatch + task.imitation_loss(student.classifier(features), teacher.classifier(wanted).detach())


def _recover(student: Network, teacher: Network, source: Checkpoint, samples: list[Sample], steps: int) -> None:
    epochs = math.ceil(steps * _BATCH / len(samples))
    # Repeating the pictures, or leaving some out, makes one epoch of exactly the steps asked for.
    samples = (samples * epochs)[: steps * _BATCH]
    size, task = source.preprocessing.size, source.task
    settings = Settings(
        size,
        _LEARNING_RATE,
        source.architecture.backbone,
        1,
        view=source.preprocessing.view,
        batch_size=_BATCH,
        weight_decay=0,
    )

    def imitate(pixels: np.ndarray, _indices: np.ndarray) -> Any:
        return _imitation_loss(student, teacher, task, pixels)

    losses = Loop(student, len(samples), settings).run(AugmentedPictures(student, samples, task, settings), imitate)
    for _ in progress(losses, "Recovering", steps, "step"):
        pass
