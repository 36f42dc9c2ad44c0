"""The table of tasks. No code outside a task's own module asks which one it has."""

from edge_train.tasks.age import Age
from edge_train.tasks.album import Album
from edge_train.tasks.base import Task
from edge_train.tasks.classes import Classes

TASKS: dict[str, Task] = {task.name: task for task in (Album(), Age(), Classes())}
