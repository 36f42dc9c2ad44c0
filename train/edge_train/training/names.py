"""Labels from their names alone, through a backbone that puts pictures and descriptions into one space."""

import hashlib
import logging
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from tqdm import tqdm

from edge_runtime.console import printable
from edge_train.data.cache import cached
from edge_train.data.labels import Described
from edge_train.data.samples import Labels, Sample, targets_of
from edge_train.models.pretrained import published_file
from edge_train.models.registry import Backbone

log = logging.getLogger(__name__)
# Some photos resemble every text more than others do. A name's score is its logit less the mean for these.
_ANYTHING = (
    "something, an object, a place, people, an animal, a plant, a meal, a room, a street, a landscape, a vehicle, "
    "a tool, clothes, furniture, a toy, a sport, a party, a work of art, text, a pattern, water, a machine, a shadow, "
    "a wall, a close-up, a light, the ground, a shop, a tree, a face, a drawing, a computer screen"
)
# Scores above the first make an example of a label, and those below the second an example of its absence.
_SURELY, _SURELY_NOT = 6.0, 2.0
_FEWEST_MATCHES = 3
# With this many labelled examples of each kind, a label needs none from its name.
_ENOUGH_LABELS = 5


def name_weights(backbone: Backbone, location: Path | None, labels: Labels, described: Described) -> np.ndarray:
    """A column for each label, which turns a picture's features into the name's score."""
    prompts = [[f"a photo of {thing}" for thing in _ANYTHING.split(", ")]]
    for label in labels:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_/-]", " ", label)
        prompts.append([f"a photo of {words}", words, *described.get(label, ())])
    vectors = _encoded(backbone, location, [prompt for group in prompts for prompt in group])
    anything, *names = (np.mean([next(vectors) for _ in group], axis=0) for group in prompts)
    vectors.close()
    columns = np.transpose([name / np.sqrt((name**2).mean()) - anything for name in names])
    assert backbone.text_encoder
    return columns * (backbone.text_encoder().logit_scale / len(anything))


def _encoded(backbone: Backbone, location: Path | None, texts: Sequence[str]) -> Generator[np.ndarray, None, None]:
    def compute(positions: list[int]) -> Iterator[np.ndarray]:
        assert backbone.text_encoder
        kind = backbone.text_encoder()
        encoder = kind(load_file(weights), published_file(backbone, location, kind.vocabulary_file))
        for position in tqdm(positions, "Reading the names", leave=False, disable=None):
            yield encoder([texts[position]])[0]

    with (weights := published_file(backbone, location)).open("rb") as file:
        context = f"text {hashlib.file_digest(file, 'sha256').hexdigest()}"
    return cached(context, [text.encode() for text in texts], compute)


def with_examples(samples: list[Sample], scores: np.ndarray, labels: Labels) -> list[Sample]:
    """Where a label has too few labelled examples, the pictures that its name is sure about become examples."""
    targets = targets_of(samples)
    is_lacking = np.minimum((targets == 1).sum(axis=0), (targets == 0).sum(axis=0)) < _ENOUGH_LABELS
    guesses = np.where(scores > _SURELY, 1, np.where(scores < _SURELY_NOT, 0, -1))
    is_matched = ((guesses == 1) & (targets < 0)).sum(axis=0) >= _FEWEST_MATCHES
    for column in np.flatnonzero(is_lacking & ~is_matched & ~(targets == 1).any(axis=0)):
        log.warning("%s matches no photo, and is left untrained. A description may help", printable(labels[column]))
    filled = np.where((targets < 0) & is_lacking & is_matched, guesses, targets).astype(np.int8)
    return [replace(sample, target=target) for sample, target in zip(samples, filled, strict=True)]
