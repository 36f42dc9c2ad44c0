"""Comparing two taggers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from edge_export.gate.comparisons import Comparison
from edge_export.gate.limits import Check
from edge_runtime.tasks.album import Tags
from edge_train.tasks.album import average_precisions

_MIN_POSITIVES = 10
# A score that moves less than this across its threshold was a toss-up before, and is not counted as a flip.
_TOSS_UP = 0.05
# Shares of flipped tags are taken of at least this many tags, so that a single flip is never a verdict.
_MIN_TAGS = 20


class AlbumComparison(Comparison):
    @property
    def _thresholds(self) -> np.ndarray:
        return np.array([np.inf if threshold is None else threshold for threshold in self.model.thresholds])

    def row(self, answer: Tags) -> np.ndarray:
        return np.array([answer.scores.get(label, 0.0) for label in self.model.labels])

    def _precisions(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(self._thresholds), average_precisions(np.nan_to_num(answers), targets), np.nan)

    def _judged(self, targets: np.ndarray) -> np.ndarray:
        return np.isfinite(self._thresholds) & ((targets == 1).sum(axis=0) >= _MIN_POSITIVES)

    def accuracy(self, answers: np.ndarray, targets: np.ndarray | None) -> float | None:
        if targets is None or not self._judged(targets).any():
            return None
        return float(self._precisions(answers, targets)[self._judged(targets)].mean())

    def _flips(self, before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per label: the flips, and the images that either model tags."""
        was, now = before >= self._thresholds, after >= self._thresholds
        flipped = ((was != now) & (abs(after - before) > _TOSS_UP)) | np.isnan(after)
        return flipped.sum(axis=0), (was | now).sum(axis=0)

    def fidelity(self, name: str, before: np.ndarray, after: np.ndarray, targets: np.ndarray | None) -> Iterator[Check]:
        old, new = self.accuracy(before, targets), self.accuracy(after, targets)
        if old is not None and new is not None:
            yield Check(name, "mAP drop", old - new, self.limits.map_drop, note=f"{old:.4f} to {new:.4f}")
        flips, tags = self._flips(before, after)
        share, note = flips.sum() / max(tags.sum(), _MIN_TAGS), f"{flips.sum()} of {tags.sum()}"
        yield Check(name, "flipped tags", float(share), self.limits.tag_flips, note=note)
        worst = int((shares := flips / tags.clip(_MIN_TAGS)).argmax())
        note = f"{self.model.labels[worst]}: {flips[worst]} of {tags[worst]}" if flips.any() else ""
        yield Check(name, "flipped tags, worst label", float(shares[worst]), self.limits.worst_label_flips, note=note)

    def agreement(self, name: str, static: np.ndarray, onnx: np.ndarray) -> Check:
        flips, tags = self._flips(static, onnx)
        return Check(
            name, "flipped tags", float(flips.sum() / max(tags.sum(), _MIN_TAGS)), self.limits.static_tag_flips
        )

    def against_constant(self, name: str, answers: np.ndarray, targets: np.ndarray | None) -> Check:
        model, constant = self.accuracy(answers, targets), self.accuracy(np.zeros_like(answers), targets)
        if model is not None and constant is not None:
            return Check(name, "mAP gain", model - constant, self.limits.map_over_constant, is_minimum=True)
        spread = (answers.std(axis=0) * np.isfinite(self._thresholds)).max()
        return Check(name, "spread of scores", float(spread), self.limits.score_spread, is_minimum=True)

    def changes(self, before: np.ndarray, after: np.ndarray, targets: np.ndarray | None) -> dict[str, Any]:
        flips, tags = self._flips(before, after)
        unknown = np.full(len(flips), np.nan)
        old, new = (unknown if targets is None else self._precisions(answers, targets) for answers in (before, after))
        rows = [
            {"label": label, "tags": int(tags[i]), "flips": int(flips[i]), "ap_before": old[i], "ap_after": new[i]}
            for i, label in enumerate(self.model.labels)
            if self.model.thresholds[i] is not None
        ]
        return {"labels": rows}

    def distances(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return (abs(after - before) * np.isfinite(self._thresholds)).max(axis=1)

    def caption(self, answer: np.ndarray, other: np.ndarray) -> str:
        label = int((abs(answer - other) * np.isfinite(self._thresholds)).argmax())
        return f"{self.model.labels[label]} {answer[label]:.2f}"
