"""The table of tasks."""

from typing import Any

from edge_runtime.tasks.age import AGE
from edge_runtime.tasks.album import ALBUM
from edge_runtime.tasks.base import Task

TASKS: dict[str, Task[Any]] = {task.name: task for task in (ALBUM, AGE)}

__all__ = ["TASKS", "Task"]
