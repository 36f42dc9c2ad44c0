"""What a run trains and validates on. No picture, by its content, is on both sides."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from edge_train.data.folders import read_folder
from edge_train.data.images import Framing, prepare, readable
from edge_train.data.lists import Targets
from edge_train.data.samples import Labels, Sample, targets_of
from edge_train.data.tables import ListError, Problems

log = logging.getLogger(__name__)
_VALID_SHARE, _MOST_VALID = 0.15, 1000


@dataclass(frozen=True)
class Lists:
    """The sources that a checkpoint was trained on."""

    train: Path
    valid: Path
    images: Path | None = None
    crops: bool = True
    """False if faces had to be found in whole photos."""


@dataclass(frozen=True)
class Splits:
    labels: Labels
    train: list[Sample]
    """The labelled samples, then any unlabelled ones."""
    valid: list[Sample]
    held_out: list[Sample] = field(default_factory=list)
    """Unlabelled, and not trained on: with a teacher's decisions, they give thresholds where `valid` cannot."""

    @property
    def samples(self) -> list[Sample]:
        return [*self.train, *self.valid, *self.held_out]

    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.labels, len(self.train), len(self.valid))).encode())
        for sample in self.samples:
            digest.update(sample.content + np.asarray(sample.target).tobytes())
        return digest.hexdigest()[:16]


def split(samples: Sequence[Sample], strata: np.ndarray) -> tuple[list[Sample], list[Sample]]:
    """For training and for validation. Each column of `strata` that has two pictures is on both sides.

    The pictures' contents decide, so their names and their order do not.
    """
    rows = {sample.digest: row for row, sample in enumerate(samples)}
    digests = sorted(rows)
    strata = strata[[rows[digest] for digest in digests]]
    share = min(_VALID_SHARE, _MOST_VALID / len(digests))
    is_valid, is_placed = np.zeros((2, len(digests)), bool)
    for members in (*strata.T[np.argsort(strata.sum(axis=0), kind="stable")], np.ones(len(digests), bool)):
        count, free = int(members.sum()), np.flatnonzero(members & ~is_placed)
        # A rare label gives more than its share, or its threshold would rest on one picture.
        wanted = max(round(share * count), min(5, (count + 1) // 3)) - int((members & is_valid).sum())
        is_valid[free[: max(0, wanted)]], is_placed[free] = True, True
    chosen = {digest for digest, valid in zip(digests, is_valid, strict=True) if valid}
    return [one for one in samples if one.digest not in chosen], [samples[rows[key]] for key in sorted(chosen)]


def separated(train: list[Sample], valid: list[Sample], task: Targets) -> tuple[list[Sample], list[Sample]]:
    """Validation pictures that training does not see. If there are none, some of training's become those."""
    seen = {sample.digest for sample in train}
    unseen = [sample for sample in valid if sample.digest not in seen]
    if len(unseen) < len(valid):
        log.warning(
            "%d validation pictures are training pictures too, and are not validated on", len(valid) - len(unseen)
        )
    if train and not unseen:
        train, unseen = split(train, task.strata(targets_of(train)))
        log.info("Holding out %d pictures for validation", len(unseen))
    if len(train) < 2 or not unseen:
        raise ListError("training needs at least two different pictures, and validation one more")
    return train, unseen


def unlabelled(folders: Sequence[Path], splits: Splits, task: Targets, framing: Framing, size: int) -> list[Sample]:
    """The folders' readable pictures, but for copies and those that `splits` has."""
    seen, found = {sample.digest for sample in splits.samples}, []
    for folder in folders:
        fresh = {one.digest: one for one in readable(read_folder(folder), size) if one.digest not in seen}
        log.info("%s: %d pictures that no list names", folder, len(fresh))
        seen |= set(fresh)
        found += prepare(list(fresh.values()), task, replace(framing, skip_faceless=True), size, Problems())
    return [replace(sample, target=task.unknown_target(splits.labels)) for sample in found]
