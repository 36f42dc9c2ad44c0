"""All that differs between the album tagger and the age estimator."""

from edge_train.data.tables import Table
from edge_train.tasks.age import Age
from edge_train.tasks.album import Album, is_album_table
from edge_train.tasks.base import Task

TASKS: dict[str, Task] = {task.name: task for task in (Album(), Age())}


def task_of(table: Table) -> Task:
    """The task that a list is for, where no checkpoint says."""
    return TASKS["album" if is_album_table(table) else "age"]
