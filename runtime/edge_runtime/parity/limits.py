"""The parity gate's limits. docs/export.md has the measurements behind them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from edge_runtime.errors import CallError


@dataclass(frozen=True)
class Limits:
    float_difference: float = 1e-4
    map_drop: float = 0.01
    mae_rise: float = 0.2
    accuracy_drop: float = 0.02
    tag_flips: float = 0.06
    top1_flips: float = 0.06
    worst_label_flips: float = 0.25
    log_odds_shift: float = 0.75
    mean_age_shift: float = 1.0
    p95_age_shift: float = 3.0
    pruned_tag_flips: float = 0.15
    pruned_top1_flips: float = 0.15
    pruned_worst_label_flips: float = 0.5
    pruned_log_odds_shift: float = 1.5
    pruned_mean_age_shift: float = 2.0
    pruned_p95_age_shift: float = 6.0
    static_tag_flips: float = 0.15
    static_age_shift: float = 2.0
    label_ap_drop: float = 0.05
    label_f1_drop: float = 0.1
    label_recall_drop: float = 0.1
    unmatched_faces: float = 0.05
    # These five are minimums.
    map_over_constant: float = 0.05
    mae_under_constant: float = 0.1
    recall_over_constant: float = 0.05
    score_spread: float = 0.02
    age_spread: float = 1.0

    def for_pruning(self) -> "Limits":
        """A pruned model is trained anew, so single answers move further. Its accuracy has the same limits."""
        wider, changed = {}, self.changed
        for name in (name.removeprefix("pruned_") for name in vars(self) if name.startswith("pruned_")):
            wider[name] = getattr(self, f"pruned_{name}")
            if name in changed and f"pruned_{name}" not in changed:  # A limit that the user gave is never widened.
                wider[name] = min(wider[name], changed[name])
        return replace(self, **wider)

    @property
    def changed(self) -> dict[str, float]:
        """The limits that are not at their defaults."""
        return {one.name: getattr(self, one.name) for one in fields(self) if getattr(self, one.name) != one.default}

    def with_changes(self, changes: Mapping[str, float]) -> "Limits":
        names = [field.name for field in fields(self)]
        for name, value in changes.items():
            if name not in names:
                raise CallError(f"there is no limit {name!r}. There are: {', '.join(names)}")
            if not math.isfinite(value):
                raise CallError(f"the limit {name} needs a number, as in {name}={getattr(self, name)}")
        # A limit that is given at its default is no change, but it must hold for a pruned model all the same.
        defaults = vars(Limits())
        kept = {f"pruned_{name}": value for name, value in changes.items() if value == defaults[name]}
        return replace(self, **{name: value for name, value in kept.items() if name in names} | dict(changes))


def in_words(changed: Mapping[str, float]) -> str:
    """Changed limits, each with its default."""
    defaults = vars(Limits())
    return ", ".join(f"{name}={value:g} (default {defaults.get(name, '?')})" for name, value in changed.items())
