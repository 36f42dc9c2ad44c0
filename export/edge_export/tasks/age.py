"""Comparing two age models."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from edge_export.gate.comparisons import Comparison
from edge_export.gate.pictures import Pictures
from edge_export.gate.verdict import Disagreement
from edge_export.sources import Reference
from edge_runtime.parity.checks import Check
from edge_train.data.samples import Sample
from edge_train.tasks.age import best_constant, signed_errors


class AgeComparison(Comparison):
    def losses(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return abs(signed_errors(answers[:, 0], targets))

    def accuracy(self, answers: np.ndarray, targets: np.ndarray | None) -> float | None:
        if targets is None or not (known := targets[:, 0] >= 0).any():
            return None
        return float(self.losses(answers, targets)[known].mean())

    def accuracy_kept(self, name: str, before: np.ndarray, after: np.ndarray, pictures: Pictures) -> Iterator[Check]:
        old, new = self.accuracy(before, pictures.targets), self.accuracy(after, pictures.targets)
        if old is not None and new is not None:
            yield Check(name, "MAE rise", new - old, self.limits.mae_rise, note=f"{old:.3f} to {new:.3f}")

    def static_agreement(self, name: str, static: np.ndarray, onnx: np.ndarray, pictures: Pictures) -> Check:
        return Check(name, "mean age shift", float(self.distances(static, onnx).mean()), self.limits.static_age_shift)

    def against_constant(self, name: str, answers: np.ndarray, targets: np.ndarray | None) -> Check:
        if targets is not None and (model := self.accuracy(answers, targets)) is not None:
            answer = best_constant(targets[targets[:, 0] >= 0])
            if constant := self.accuracy(np.full_like(answers, answer), targets):
                return Check(name, "share of MAE saved", 1 - model / constant, self.limits.mae_under_constant, True)
        return Check(name, "spread of ages", float(answers.std()), self.limits.age_spread, is_minimum=True)

    def changes(self, before: np.ndarray, after: np.ndarray, pictures: Pictures) -> dict[str, Any]:
        """Sorted, so that the pairs say nothing about which photo is which."""
        return {"ages": sorted(np.hstack([before, after]).astype(float).round(2).tolist())}

    def disagreement(self, sample: Sample, before: np.ndarray, after: np.ndarray, new: Reference) -> Disagreement:
        shift = float(after[0] - before[0])
        change = ""
        if abs(shift) > self.limits.p95_age_shift:
            change = f"{abs(shift):.1f} years {'older' if shift > 0 else 'younger'}"
        return Disagreement(sample, f"{before[0]:.1f} years", f"{after[0]:.1f} years", change)
