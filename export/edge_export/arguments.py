"""The models and the pictures that a caller names."""

import os
from collections.abc import Iterable, Sequence

from edge_export.foreign.locating import model_file
from edge_export.foreign.reading import imported
from edge_export.sources import Model, Original, Reference, original_of
from edge_export.splits import Source
from edge_runtime.errors import EdgeError
from edge_runtime.files import Place


def any_original(model: Model) -> Original:
    return imported(model) if isinstance(model, str | os.PathLike) and model_file(model) else original_of(model)


def data_sources(arguments: Place | Iterable[Place], models: Sequence[Reference]) -> list[Source]:
    return [Source.of(one, models) for one in ([arguments] if isinstance(arguments, str | os.PathLike) else arguments)]


def distinct_tasks(models: Sequence[Reference]) -> list[str]:
    if len(set(tasks := [model.task.name for model in models])) < len(tasks):
        raise EdgeError(f"a bundle holds one model for each of its tasks, and these are: {', '.join(tasks)}")
    return tasks
