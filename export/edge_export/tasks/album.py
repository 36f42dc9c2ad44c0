"""Comparing two taggers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from edge_export.gate.comparisons import Comparison
from edge_export.gate.pictures import Pictures
from edge_export.gate.verdict import Disagreement
from edge_export.sources import Reference
from edge_runtime.parity.checks import Check, rate
from edge_runtime.tasks.album import flips, label_checks
from edge_train.data.labels import positions
from edge_train.data.samples import Sample
from edge_train.tasks.album import average_precisions

_MIN_POSITIVES = 10


class AlbumComparison(Comparison):
    def _thresholds(self, model: Reference | None = None) -> np.ndarray:
        """Of that model, in the order of this one's labels. Infinite for a label that it never gives."""
        model = model or self.model
        own = [np.inf if threshold is None else threshold for threshold in model.thresholds]
        return np.array([*own, np.inf])[
            slice(-1) if model is self.model else positions(self.model.labels, model.labels)
        ]

    @property
    def _trained(self) -> np.ndarray:
        return np.isfinite(self._thresholds())

    def _precisions(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.where(self._trained, average_precisions(np.nan_to_num(answers), targets), np.nan)

    def _judged(self, targets: np.ndarray) -> np.ndarray:
        return self._trained & ((targets == 1).sum(axis=0) >= _MIN_POSITIVES)

    def accuracy(self, answers: np.ndarray, targets: np.ndarray | None) -> float | None:
        if targets is None or not self._judged(targets).any():
            return None
        return float(self._precisions(answers, targets)[self._judged(targets)].mean())

    def accuracy_kept(self, name: str, before: np.ndarray, after: np.ndarray, pictures: Pictures) -> Iterator[Check]:
        old, new = self.accuracy(before, pictures.targets), self.accuracy(after, pictures.targets)
        if old is not None and new is not None:
            yield Check(name, "mAP drop", old - new, self.limits.map_drop, note=f"{old:.4f} to {new:.4f}")

    def losses(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        known = (targets >= 0) & self._trained
        return np.where(known.any(axis=1), ((answers - targets) ** 2 * known).sum(axis=1), np.nan)

    def static_agreement(self, name: str, static: np.ndarray, onnx: np.ndarray, pictures: Pictures) -> Check:
        flipped, tagged = flips(self.pair(static, onnx, pictures))
        hits, trials = (pictures.weights @ found.sum(axis=1) for found in (flipped, tagged))
        return rate(name, "flipped tags", hits, trials, self.limits.static_tag_flips).as_measured()

    def against_constant(self, name: str, answers: np.ndarray, targets: np.ndarray | None) -> Check:
        model, constant = self.accuracy(answers, targets), self.accuracy(np.zeros_like(answers), targets)
        if model is not None and constant is not None:
            return Check(name, "mAP gain", model - constant, self.limits.map_over_constant, is_minimum=True)
        spread = (answers.std(axis=0) * self._trained).max()
        return Check(name, "spread of scores", float(spread), self.limits.score_spread, is_minimum=True)

    def against_baseline(
        self, new: Reference, before: np.ndarray, after: np.ndarray, pictures: Pictures
    ) -> Iterator[Check]:
        yield from super().against_baseline(new, before, after, pictures)
        name, labels, targets = "new against baseline", self.model.labels, np.asarray(pictures.targets)
        lost = [labels[at] for at in np.flatnonzero(self._trained & np.isinf(self._thresholds(new)))]
        yield Check(name, "labels lost", len(lost), 0, note=", ".join(lost))
        figures = {
            "AP": (self.limits.label_ap_drop, self._precisions(before, targets), self._precisions(after, targets)),
            "F1": (
                self.limits.label_f1_drop,
                _f1(before >= self._thresholds(), targets),
                _f1(after >= self._thresholds(new), targets),
            ),
        }
        for measure, (limit, old, now) in figures.items():
            columns = sorted(np.flatnonzero(self._judged(targets)), key=lambda at: now[at] - old[at])
            for at in [at for at in columns if old[at] - now[at] > limit] or columns[:1]:
                yield Check(
                    name,
                    f"{measure} drop of {labels[at]}",
                    old[at] - now[at],
                    limit,
                    note=f"{old[at]:.3f} to {now[at]:.3f}",
                )

    def changes(self, before: np.ndarray, after: np.ndarray, pictures: Pictures) -> dict[str, Any]:
        pair, targets, rows = self.pair(before, after, pictures), pictures.targets, []
        (counted, tagged), every = flips(pair), flips(pair, 0)[0]
        old, new = (
            [None] * len(pair.labels) if targets is None else self._precisions(one, targets) for one in (before, after)
        )
        for at in np.flatnonzero(self._trained):
            shift, flipping = label_checks("", pair, at, self.limits)
            rows.append(
                {
                    "label": pair.labels[at],
                    "result": _label_result(shift, flipping),
                    "log_odds_shift": shift.value,
                    "too_few": flipping.too_few,
                    "tags": float(pictures.weights @ tagged[:, at]),
                    "flips": float(pictures.weights @ counted[:, at]),
                    "all_flips": float(pictures.weights @ every[:, at]),
                    "ap_before": old[at],
                    "ap_after": new[at],
                }
            )
        return {"labels": rows}

    def distances(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return (abs(after - before) * self._trained).max(axis=1)

    def disagreement(self, sample: Sample, before: np.ndarray, after: np.ndarray, new: Reference) -> Disagreement:
        labels, was, now = self.model.labels, before >= self._thresholds(), after >= self._thresholds(new)
        changed = np.flatnonzero((was != now) & self._trained).tolist()
        shown = changed or [int((abs(after - before) * self._trained).argmax())]
        captions = (", ".join(f"{labels[at]} {answer[at]:.2f}" for at in shown) for answer in (before, after))
        return Disagreement(
            sample,
            next(captions),
            next(captions),
            ", ".join(f"{'gains' if now[at] else 'loses'} {labels[at]}" for at in changed),
        )


def _label_result(shift: Check, flipping: Check) -> str:
    """On this run's pictures alone: carried evidence is for the whole model."""
    if shift.failed or flipping.failed:
        return "failed"
    if not flipping.trials:
        return "no positives seen"
    return "passed" if shift.passed else "unsettled"


def _f1(tagged: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return (
        2
        * (tagged & (targets == 1)).sum(axis=0)
        / ((tagged & (targets >= 0)).sum(axis=0) + (targets == 1).sum(axis=0)).clip(1)
    )
