"""All that was found in one picture."""

from dataclasses import dataclass

from edge_runtime.pictures.decoding import Source
from edge_runtime.tasks.age import Face
from edge_runtime.tasks.album import Tags
from edge_runtime.tasks.classes import Choice


@dataclass(frozen=True)
class Result:
    source: Source
    tags: Tags | None = None
    faces: list[Face] | None = None
    error: str | None = None
    """Why the picture could not be read. Then there are no tags or faces."""
    choice: Choice | None = None
