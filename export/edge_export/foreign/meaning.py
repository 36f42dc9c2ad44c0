"""What a foreign model's outputs stand for: its task, its labels and its threshold."""

import logging
from pathlib import Path

from edge_export.foreign.description import Description
from edge_export.foreign.missing import Missing
from edge_export.foreign.models import Foreign
from edge_runtime.errors import CallError, EdgeError
from edge_train.data.samples import Labels
from edge_train.tasks import TASKS
from edge_train.tasks.base import Task

log = logging.getLogger(__name__)
_YES = "yes"


def _activation(model: Foreign) -> str | None:
    """The activation that the model's task must have, if its outputs tell. The softmax of one output is always 1."""
    return "sigmoid" if model.outputs == 1 else model.kind.activation if model.kind else None


def _possible_tasks(said: Description, model: Foreign | None) -> list[Task]:
    """Those that agree with what is said and with the model's outputs, the likeliest first."""
    if said.task:
        return [TASKS[said.task]]
    tasks = sorted(TASKS.values(), key=lambda task: not task.has_one_label)
    if model is not None:
        tasks = [task for task in tasks if _activation(model) in (None, task.activation)]
        tasks = [task for task in tasks if task.has_named_labels or _has_its_labels(task, said.labels, model.outputs)]
    return [task for task in tasks if task.name == said.usual_task] or tasks


def _has_its_labels(task: Task, labels: Labels | None, outputs: int) -> bool:
    return outputs == len(task.default_labels) and labels in (None, task.default_labels)


def missing(said: Description, model: Foreign | None) -> list[Missing]:
    """What must still be said of the outputs. `model` is None if it could not be run."""
    if model is not None and model.kind is None:
        return []
    tasks, found = _possible_tasks(said, model), []
    if len(tasks) > 1:
        meaning = f"{' or '.join(task.name for task in tasks)}. With class, each picture has just one label"
        found.append(Missing("--task", meaning, ("--task", tasks[0].name)))
    # A tagger is of no use without names. One that cannot take these outputs is refused for that instead.
    is_tagger = tasks[0].has_named_labels and not tasks[0].has_one_label
    if is_tagger and not said.labels and model and model.outputs > 1 and _activation(model) != "softmax":
        meaning = f"it does not name its {model.outputs} tags: a file with one on each line"
        found.append(Missing("--labels", meaning, ("--labels", "labels.txt")))
    return found


def checked_task(path: Path, said: Description, model: Foreign) -> Task:
    """The task, once nothing is missing. Raises EdgeError if the model's outputs cannot be that task's."""
    if model.kind is None:
        raise EdgeError(
            f"{path}: its outputs are neither logits nor probabilities. "
            "Export it so that it ends in its last layer, or in that layer's sigmoid or softmax"
        )
    task = _possible_tasks(said, model)[0]
    if (activation := _activation(model)) not in (None, task.activation):
        fitting = " or ".join(name for name, other in TASKS.items() if other.activation == activation)
        reason = "has one output, for yes or no" if model.outputs == 1 else f"ends in {model.kind.name}"
        raise EdgeError(f"{path}: {reason}, so its task is {fitting}, and not {task.name}")
    return task


def checked_labels(path: Path, labels: Labels | None, task: Task, outputs: int) -> Labels:
    """The model's own labels. The count of its outputs says nothing of what they mean, so ours never stand in."""
    if labels and len(labels) != outputs:
        raise EdgeError(f"{path}: has {outputs} outputs, but there are {len(labels)} labels. Pass --labels")
    if not task.has_named_labels:
        fixed = task.default_labels
        if not _has_its_labels(task, labels, outputs):
            own = f"{labels[0]} to {labels[-1]}" if labels else str(outputs)
            raise EdgeError(
                f"{path}: the {task.name} task needs {len(fixed)} outputs, {fixed[0]} to {fixed[-1]}, and it has {own}"
            )
        return fixed
    if labels:
        return labels
    names = f"its tag is {_YES!r}" if outputs == 1 else f"they are 0 to {outputs - 1}"
    log.info("%s has no labels, so %s. To name its outputs, pass --labels", path.name, names)
    return (_YES,) if outputs == 1 else tuple(map(str, range(outputs)))


def class_threshold(path: Path, said: Description, task: Task, labels: Labels) -> float | None:
    """The probability from which the second of two classes is the answer, if the model is published with one."""
    if not (said.has_class_threshold and task.has_one_label):
        return None
    if not said.threshold:
        return 0
    if len(labels) != 2:
        raise EdgeError(
            f"{path}: edge-album has no step like its ThreshOutput among more than two classes. "
            "To take the likeliest, pass --threshold 0"
        )
    if said.threshold == 1:
        raise CallError("the threshold between two classes must be below 1")
    log.info("The answer is %s from a probability of %g, which the bundle gives as 0.5", labels[1], said.threshold)
    return said.threshold
