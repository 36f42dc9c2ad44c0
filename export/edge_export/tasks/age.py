"""Comparing two age models."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from edge_export.gate.comparisons import Comparison
from edge_export.gate.limits import Check
from edge_runtime.tasks.age import Face
from edge_train.tasks.age import best_constant, signed_errors


class AgeComparison(Comparison):
    def row(self, answer: Face) -> np.ndarray:
        return np.array([answer.age])

    def accuracy(self, answers: np.ndarray, targets: np.ndarray | None) -> float | None:
        return None if targets is None else _mae(answers[:, 0], targets)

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
        if targets is not None and (constant := _mae(np.full(len(targets), best_constant(targets)), targets)):
            gain = 1 - _mae(answers[:, 0], targets) / constant
            return Check(name, "share of MAE saved", float(gain), self.limits.mae_under_constant, is_minimum=True)
        return Check(name, "spread of ages", float(answers.std()), self.limits.age_spread, is_minimum=True)

    def changes(self, before: np.ndarray, after: np.ndarray, targets: np.ndarray | None) -> dict[str, Any]:
        """Sorted, so that the pairs say nothing about which photo is which."""
        return {"ages": sorted(np.hstack([before, after]).astype(float).round(2).tolist())}

    def caption(self, answer: np.ndarray, other: np.ndarray) -> str:
        return f"{answer[0]:.1f} years"


def _mae(ages: np.ndarray, targets: np.ndarray) -> float:
    return float(np.nanmean(abs(signed_errors(ages, targets))))
