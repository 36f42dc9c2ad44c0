"""The table of tasks."""

from typing import Any

from edge_runtime.tasks.age import AGE
from edge_runtime.tasks.album import ALBUM
from edge_runtime.tasks.base import Task
from edge_runtime.tasks.classes import CLASS

TASKS: dict[str, Task[Any]] = {task.name: task for task in (ALBUM, AGE, CLASS)}

__all__ = ["TASKS", "Task"]
