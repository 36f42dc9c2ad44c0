"""The table of tasks: for each, how two sets of its answers are compared."""

from edge_export.gate.comparisons import Comparison
from edge_export.sources import Reference
from edge_export.tasks.age import AgeComparison
from edge_export.tasks.album import AlbumComparison
from edge_export.tasks.classes import ClassComparison
from edge_runtime.parity.limits import Limits

COMPARISONS: dict[str, type[Comparison]] = {"album": AlbumComparison, "age": AgeComparison, "class": ClassComparison}


def comparison_for(model: Reference, limits: Limits) -> Comparison:
    return COMPARISONS[model.task.name](model, limits)
