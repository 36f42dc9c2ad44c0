"""From a foreign model's path, and what is said of it, to an original."""

import logging
import math
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from edge_export.convert.model_io import ModelIO
from edge_export.foreign.description import Description, described_beside, triple
from edge_export.foreign.models import ForeignFile, Imported
from edge_runtime.errors import CallError, EdgeError
from edge_runtime.files import Place
from edge_runtime.pictures.preprocessing import RESAMPLINGS, Preprocessing
from edge_train.checkpoint import FILE
from edge_train.data.labels import made_distinct, read_labels
from edge_train.data.samples import Labels
from edge_train.tasks import TASKS
from edge_train.tasks.base import Task

log = logging.getLogger(__name__)
_PADDLE_3 = """{path}: is in Paddle 3's format. Convert it to ONNX, in an environment of its own, and export that:
  pip install paddlepaddle==3.3.1 paddle2onnx==2.1.0 packaging setuptools
  paddle2onnx --model_dir {folder} --model_filename {program} --params_filename {weights} --save_file {onnx}"""
_WEIGHTS_ALONE = """{path}: holds weights, but not the network. Save a static model where that is defined,
and export it. In PaddleClas:
  python tools/export_model.py -c CONFIG.yaml -o Global.pretrained_model={stem}
In a script of your own:
  network.set_state_dict(paddle.load({text!r}))
  network.eval()
  paddle.jit.save(network, "inference", [paddle.static.InputSpec([None, 3, 224, 224])])"""


def model_file(name: Place) -> Path | None:
    """The foreign model that a name stands for. None if it can only be a checkpoint."""
    path = Path(name)
    if path.is_dir():
        files = [] if (path / FILE).exists() else sorted(path.iterdir())
    else:
        files = [path.with_suffix(".pdmodel"), path] if path.suffix == ".pdiparams" else [path]
    for suffix in (".pdmodel", ".onnx"):
        if (
            len(found := [file for file in files if file.suffix.lower() == suffix and (file.exists() or file == path)])
            > 1
        ):
            raise EdgeError(f"{path}: holds several models ({', '.join(file.name for file in found)}). Name one")
        if found:
            return found[0]
    for file in files:
        if file.suffix == ".pdiparams" or (file.suffix == ".json" and file.with_suffix(".pdiparams").exists()):
            if not (program := file.with_suffix(".json")).exists():
                raise EdgeError(f"{file}: has neither a .pdmodel nor a .json beside it, which would hold the network")
            parts = {"folder": file.parent, "program": program.name, "weights": f"{file.stem}.pdiparams"}
            quoted = {
                key: shlex.quote(str(part)) for key, part in (parts | {"onnx": file.with_suffix(".onnx")}).items()
            }
            raise EdgeError(_PADDLE_3.format(path=program, **quoted))
    if weights := next((file for file in files if file.suffix == ".pdparams"), None):
        stem = shlex.quote(str(weights.with_suffix("")))
        raise EdgeError(_WEIGHTS_ALONE.format(path=weights, stem=stem, text=str(weights)))
    return None


def imported(
    model: Place,
    *,
    task: str | None = None,
    labels: Place | Sequence[str] | None = None,
    size: int | Sequence[int] | None = None,
    resize: int | None = None,
    resampling: str | None = None,
    scale: float | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    bgr: bool | None = None,
    threshold: float | None = None,
) -> Imported:
    """A .pdmodel, an .onnx or its folder, for `export` and `parity`. The keywords are those commands' options."""
    if (path := model_file(model)) is None or not path.is_file():
        raise EdgeError(f"{os.fspath(model)}: no such .pdmodel or .onnx file")
    if isinstance(labels, str | os.PathLike):
        labels = read_labels(Path(labels), may_repeat=True)
    sides = [size] if isinstance(size, int) else size
    given = Description(
        task=task,
        labels=made_distinct(labels, path) if labels else None,
        size=(sides[0], sides[-1]) if sides else None,
        resize=resize,
        view="crop" if resize else None,
        resampling=resampling,
        scale=None if scale is None else float(scale),
        mean=triple(mean) if mean else None,
        std=triple(std) if std else None,
        bgr=bgr,
        threshold=threshold,
    )
    return _described(ForeignFile(path), given.over(described_beside(path, bool(size and mean and std))))


def _described(file: ForeignFile, said: Description) -> Imported:
    shape = said.size or file.declared
    if not (said.task and shape and said.mean and said.std):
        known = {"task": said.task, "size": shape, "mean": said.mean, "std": said.std}
        missing = ", ".join(f"--{name}" for name, value in known.items() if not value)
        raise CallError(f"{file.path.name} does not say how it is used, and nor does an inference.yml: pass {missing}")
    if said.task not in TASKS:
        raise CallError(f"there is no task {said.task!r}. There are: {', '.join(TASKS)}")
    task, scale = TASKS[said.task], 1 / 255 if said.scale is None else said.scale
    if not all(map(math.isfinite, (scale, *said.mean, *said.std))):
        raise CallError("the scale, the mean and the deviation must be finite numbers")
    if said.threshold is not None and not 0 <= said.threshold <= 1:
        raise CallError("the threshold must be between 0 and 1")
    if not min(scale, *said.std) > 0 or not max(said.mean) <= 255 * scale:
        raise CallError("--mean and --std apply after --scale. For values in levels of 255, pass --scale 1")
    if task.of_faces and shape[0] != shape[1]:
        raise CallError("faces are framed as squares, so --size must be one")
    try:
        width = None if shape[0] == shape[1] else shape[1]
        view = Preprocessing(shape[0], said.view or "whole", said.resize, width, said.resampling or RESAMPLINGS[0])
    except ValueError as error:
        raise CallError(str(error)) from error
    if not said.size:
        log.info("%s declares %d × %d pixels. If it was trained on another size, pass --size", file.path.name, *shape)

    model = file.at(shape)
    if model.kind is None:
        raise EdgeError(
            f"{file.path}: its outputs are neither logits nor probabilities. "
            "Export it so that it ends in its last layer, or in that layer's sigmoid or softmax"
        )
    if model.kind.activation not in (None, task.activation):
        fitting = " or ".join(name for name, other in TASKS.items() if other.activation == model.kind.activation)
        raise EdgeError(f"{file.path}: ends in {model.kind.name}, so its task is {fitting}, and not {task.name}")
    labels = _labels(file.path, said.labels, task, model.outputs)
    thresholds = task.uniform_thresholds(len(labels), 0.5 if said.threshold is None else said.threshold)
    mean, std = (tuple(value / scale for value in values) for values in (said.mean, said.std))
    io = ModelIO(mean, std, bool(said.bgr), returns_logits=model.kind.are_logits)
    return Imported(
        task=task,
        labels=labels,
        thresholds=thresholds,
        preprocessing=view,
        io=io,
        model=model,
        one_at_a_time=model.one_at_a_time,
    )


def _labels(path: Path, given: Labels | None, task: Task, outputs: int) -> Labels:
    """The model's own labels. The count of its outputs says nothing of what they mean, so ours never stand in."""
    beside = path.with_name("labels.txt")
    labels = given or (read_labels(beside, may_repeat=True) if beside.is_file() else None)
    if labels and len(labels) != outputs:
        place = "" if given else f" in {beside.name}"
        raise EdgeError(f"{path}: has {outputs} outputs, but there are {len(labels)} labels{place}. Pass --labels")
    if not task.has_named_labels:
        fixed = task.default_labels
        if outputs != len(fixed) or labels not in (None, fixed):
            own = f"{labels[0]} to {labels[-1]}" if labels else str(outputs)
            raise EdgeError(
                f"{path}: the {task.name} task needs {len(fixed)} outputs, {fixed[0]} to {fixed[-1]}, and it has {own}"
            )
        return fixed
    if labels:
        return labels
    if task.has_one_label:
        return tuple(map(str, range(outputs)))
    raise CallError(f"{path.name} does not name its {outputs} tags: pass --labels, or put a labels.txt beside it")
