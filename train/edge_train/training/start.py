"""The model that a run starts from: pretrained, random, or a trained one with room for new labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import paddle

from edge_train.checkpoint import Checkpoint
from edge_train.data.samples import Labels
from edge_train.models.network import CLASSIFIER, Network
from edge_train.models.pretrained import load_pretrained
from edge_train.models.registry import Architecture
from edge_train.tasks.base import Task
from edge_train.training.settings import Settings

WEIGHT, BIAS = CLASSIFIER


def new_model(
    task: Task, labels: Labels, settings: Settings, pretrained: Path | None, from_scratch: bool
) -> Checkpoint:
    paddle.seed(settings.seed)
    architecture = Architecture(settings.backbone, len(labels), size=settings.size)
    network, backbone = Network(architecture), architecture.record
    published = backbone.sha256 if backbone.is_transformer and pretrained is None else ""
    terms = f"Fine-tuned from {backbone.repository}." if backbone.repository and not from_scratch else ""
    if terms and not published:
        load_pretrained(network, pretrained)
    weights = network.changing_arrays() if published else network.arrays()
    if settings.fit_first:
        weights[WEIGHT] = np.zeros_like(weights[WEIGHT])
    model = (task, architecture, labels, (), settings.preprocessing, weights)
    return Checkpoint(*model, terms=terms, published_trunk=published)


def widened(model: Checkpoint, labels: Labels) -> Checkpoint:
    """`labels` begins with the model's own. The new ones' weights are 0."""
    added = len(labels) - len(model.labels)
    classifier = {
        WEIGHT: np.pad(model.weights[WEIGHT], ((0, 0), (0, added))),
        BIAS: np.pad(model.weights[BIAS], (0, added)),
    }
    architecture = replace(model.architecture, outputs=len(labels))
    return replace(
        model,
        architecture=architecture,
        labels=labels,
        weights=model.weights | classifier,
        metrics={},
        evidence={},
        pruning={},
    )


def resized(model: Checkpoint, settings: Settings) -> Checkpoint:
    """A convolutional trunk pools its last map, so its weights suit any size of input."""
    return replace(
        model, architecture=replace(model.architecture, size=settings.size), preprocessing=settings.preprocessing
    )


def with_prior(model: Checkpoint, examples: np.ndarray, first: int) -> Checkpoint:
    """From that label on, the biases give the best constant answer."""
    bias = np.r_[model.weights[BIAS][:first], model.task.initial_bias(examples)[first:]]
    return replace(model, weights=model.weights | {BIAS: bias.astype(np.float32)})
