"""Two separately trained models as one. Their errors differ, and partly cancel."""

from dataclasses import replace

import numpy as np

from edge_runtime.errors import EdgeError
from edge_train.checkpoint import Checkpoint
from edge_train.models.network import CLASSIFIER, TWIN


def joined(first: Checkpoint, second: Checkpoint) -> Checkpoint:
    """A model whose logits are the mean of theirs. It has the first one's thresholds, lists and terms."""
    kinds = {(m.architecture.backbone, m.labels, m.preprocessing, m.architecture.mirrored) for m in (first, second)}
    if len(kinds) > 1:
        raise EdgeError("twins must have the same backbone, labels, preprocessing and mirroring")
    if first.architecture.twin or second.architecture.twin or first.architecture.record.is_transformer:
        raise EdgeError("neither a pair of twins nor a transformer can have a twin")
    weights = first.weights | {TWIN + name: array for name, array in second.weights.items()}
    weight, bias = ([weights[name], weights.pop(TWIN + name)] for name in CLASSIFIER)
    weights |= {"classifier.weight": np.concatenate(weight) / 2, "classifier.bias": np.mean(bias, axis=0)}
    channels = first.architecture.channels | {TWIN + name: n for name, n in second.architecture.channels.items()}
    architecture = replace(first.architecture, channels=channels, twin=True)
    return replace(first.uncalibrated(), architecture=architecture, weights=weights, metrics={}, pruning={})
