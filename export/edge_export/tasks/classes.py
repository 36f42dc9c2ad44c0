"""Comparing two classifiers that give each picture one label."""

from collections.abc import Iterator

import numpy as np

from edge_export.gate.comparisons import Comparison
from edge_export.gate.pictures import Pictures
from edge_export.gate.verdict import Disagreement
from edge_export.sources import Reference
from edge_runtime.parity.checks import Check, rate
from edge_runtime.tasks.classes import flips
from edge_train.data.labels import positions
from edge_train.data.samples import Sample
from edge_train.tasks.classes import label_of

_MIN_PICTURES = 10


class ClassComparison(Comparison):
    def losses(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.where(label_of(targets) >= 0, ((answers - (targets == 1)) ** 2).sum(axis=1), np.nan)

    def accuracy(self, answers: np.ndarray, targets: np.ndarray | None) -> float | None:
        if targets is None or (known := label_of(targets) >= 0).sum() < _MIN_PICTURES:
            return None
        return float((answers.argmax(axis=1) == label_of(targets))[known].mean())

    def accuracy_kept(self, name: str, before: np.ndarray, after: np.ndarray, pictures: Pictures) -> Iterator[Check]:
        old, new = self.accuracy(before, pictures.targets), self.accuracy(after, pictures.targets)
        if old is not None and new is not None:
            drop = round(old - new, 9)
            yield Check(name, "accuracy drop", drop, self.limits.accuracy_drop, note=f"{old:.4f} to {new:.4f}")

    def static_agreement(self, name: str, static: np.ndarray, onnx: np.ndarray, pictures: Pictures) -> Check:
        flipped = flips(self.pair(static, onnx, pictures))
        hits, trials = pictures.weights @ flipped, pictures.weights.sum()
        return rate(name, "flipped top-1", hits, trials, self.limits.static_tag_flips).as_measured()

    def against_constant(self, name: str, answers: np.ndarray, targets: np.ndarray | None) -> Check:
        """By the mean of the labels' recalls, which does not depend on how common each is."""
        truth = np.zeros(0, int) if targets is None else label_of(targets)
        if len(shown := np.unique(truth[truth >= 0])) > 1 and self.accuracy(answers, targets) is not None:
            recall = np.mean([(answers[truth == at].argmax(axis=1) == at).mean() for at in shown])
            return Check(name, "gain in recall", float(recall - 1 / len(shown)), self.limits.recall_over_constant, True)
        # Pictures that are all of one class leave the probabilities at 0 and 1, but not their logarithms.
        spread = np.log(answers.clip(1e-30)).std(axis=0).max()
        return Check(name, "spread of log-probabilities", float(spread), self.limits.score_spread, is_minimum=True)

    def against_baseline(
        self, new: Reference, before: np.ndarray, after: np.ndarray, pictures: Pictures
    ) -> Iterator[Check]:
        # What is missing from a row went to labels that the baseline lacks. If that is the most, the answer is wrong.
        name, labels, truth = "new against baseline", self.model.labels, label_of(np.asarray(pictures.targets))
        after = np.c_[after, 1 - after.sum(axis=1)]
        yield from super().against_baseline(new, before, after, pictures)
        lost = [label for label, at in zip(labels, positions(labels, new.labels), strict=True) if at < 0]
        yield Check(name, "labels lost", len(lost), 0, note=", ".join(lost))
        checks, limit = [], self.limits.label_recall_drop
        for at in np.flatnonzero(np.bincount(truth[truth >= 0]) >= _MIN_PICTURES):
            old, now = ((one[truth == at].argmax(axis=1) == at).mean() for one in (before, after))
            checks.append(Check(name, f"recall drop of {labels[at]}", old - now, limit, note=f"{old:.3f} to {now:.3f}"))
        yield from [check for check in checks if check.failed] or sorted(checks, key=lambda check: -check.value)[:1]

    def disagreement(self, sample: Sample, before: np.ndarray, after: np.ndarray, new: Reference) -> Disagreement:
        was, now = (self.model.labels[one.argmax()] for one in (before, after))
        change = f"{was} becomes {now}" if was != now else ""
        return Disagreement(sample, f"{was} {before.max():.2f}", f"{now} {after.max():.2f}", change)
