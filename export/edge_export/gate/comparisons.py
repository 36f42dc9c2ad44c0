"""All that differs between album and age in an export: how two sets of answers are compared."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_export.gate.limits import Check, Limits
from edge_export.sources import Reference
from edge_runtime.analyzer import Analyzer
from edge_runtime.faces.alignment import cut_frame
from edge_runtime.pictures.decoding import decode
from edge_train.data.lists import Sample
from edge_train.tasks.album import average_precisions

_MIN_POSITIVES = 10
# A score that moves less than this across its threshold was a toss-up before, and is not counted as a flip.
_TOSS_UP = 0.05
# Shares of flipped tags are taken of at least this many tags, so that a single flip is never a verdict.
_MIN_TAGS = 20


@dataclass(frozen=True)
class Comparison(ABC):
    """Answers have one row per image. `targets` is None without labels."""

    model: Reference
    limits: Limits

    @abstractmethod
    def ask(self, analyzer: Analyzer, sample: Sample) -> np.ndarray:
        """One answer, from the file's bytes, through the runtime's public methods."""

    @abstractmethod
    def accuracy(self, answers: np.ndarray, targets: np.ndarray | None) -> float | None: ...

    @abstractmethod
    def fidelity(
        self, name: str, before: np.ndarray, after: np.ndarray, targets: np.ndarray | None
    ) -> Iterator[Check]: ...

    @abstractmethod
    def agreement(self, name: str, static: np.ndarray, onnx: np.ndarray) -> Check:
        """Between two int8 models, each with rounding errors of its own."""

    @abstractmethod
    def against_constant(self, name: str, answers: np.ndarray, targets: np.ndarray | None) -> Check: ...

    @abstractmethod
    def changes(self, before: np.ndarray, after: np.ndarray, targets: np.ndarray | None) -> dict[str, Any]:
        """Details for the report."""

    @abstractmethod
    def caption(self, answer: np.ndarray, other: np.ndarray) -> str:
        """The part of an answer in which it differs most from another."""

    def distances(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return abs(after - before).max(axis=1)


class AlbumComparison(Comparison):
    @property
    def _thresholds(self) -> np.ndarray:
        return np.array([np.inf if threshold is None else threshold for threshold in self.model.thresholds])

    def ask(self, analyzer: Analyzer, sample: Sample) -> np.ndarray:
        scores = analyzer.tag(sample.path).scores
        return np.array([scores.get(label, 0.0) for label in self.model.labels])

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


class AgeComparison(Comparison):
    def ask(self, analyzer: Analyzer, sample: Sample) -> np.ndarray:
        if (frame := sample.frame) is None:
            return np.array([analyzer.age_of_crop(sample.path).age])
        size = analyzer.bundle.model("age").preprocessing.size
        crop = cut_frame(decode(sample.path, lambda *_: frame.scale_for(size)), frame, size)
        return np.array([analyzer.age_of_crop(crop).age])

    def accuracy(self, answers: np.ndarray, targets: np.ndarray | None) -> float | None:
        return None if targets is None else float(abs(answers[:, 0] - targets[:, 0]).mean())

    def fidelity(self, name: str, before: np.ndarray, after: np.ndarray, targets: np.ndarray | None) -> Iterator[Check]:
        old, new = self.accuracy(before, targets), self.accuracy(after, targets)
        if old is not None and new is not None:
            yield Check(name, "MAE rise", new - old, self.limits.mae_rise, note=f"{old:.3f} to {new:.3f}")
        shifts = self.distances(before, after)
        yield Check(name, "mean age shift", float(shifts.mean()), self.limits.mean_age_shift)
        yield Check(name, "95th-percentile age shift", float(np.percentile(shifts, 95)), self.limits.p95_age_shift)

    def agreement(self, name: str, static: np.ndarray, onnx: np.ndarray) -> Check:
        return Check(name, "mean age shift", float(self.distances(static, onnx).mean()), self.limits.static_age_shift)

    def against_constant(self, name: str, answers: np.ndarray, targets: np.ndarray | None) -> Check:
        if targets is not None and (constant := abs(targets[:, 0] - np.median(targets[:, 0])).mean()):
            gain = 1 - abs(answers[:, 0] - targets[:, 0]).mean() / constant
            return Check(name, "share of MAE saved", float(gain), self.limits.mae_under_constant, is_minimum=True)
        return Check(name, "spread of ages", float(answers.std()), self.limits.age_spread, is_minimum=True)

    def changes(self, before: np.ndarray, after: np.ndarray, targets: np.ndarray | None) -> dict[str, Any]:
        """Sorted, so that the pairs say nothing about which photo is which."""
        return {"ages": sorted(np.hstack([before, after]).astype(float).round(2).tolist())}

    def caption(self, answer: np.ndarray, other: np.ndarray) -> str:
        return f"{answer[0]:.1f} years"


def comparison_for(model: Reference, limits: Limits) -> Comparison:
    judges: dict[str, type[AlbumComparison | AgeComparison]] = {"album": AlbumComparison, "age": AgeComparison}
    return judges[model.task.name](model, limits)
