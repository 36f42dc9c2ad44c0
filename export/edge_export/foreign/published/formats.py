"""Finding the files that describe a model, and reading each in its format."""

import contextlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from edge_export.foreign.description import Description, Shape, UnknownStep
from edge_export.foreign.locating import ONNX_FOLDER
from edge_export.foreign.published import metadata, paddleclas, paddlex, timm, transformers
from edge_runtime.errors import EdgeError
from edge_train.data.tables import read_text

log = logging.getLogger(__name__)
Record = dict[str, Any]
_MAX_BYTES = 16 << 20
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, yaml.YAMLError)


@dataclass(frozen=True)
class Format:
    title: str
    names: tuple[str, ...]
    keys: tuple[str, ...] = ()
    """A file with none of these is another program's. Empty if the name alone tells."""
    steps: Callable[[Record, Shape | None], Description] | None = None
    """The preprocessing, given the size of the model's input if that is known. Raises UnknownStep."""
    answers: Callable[[Record, Path], Description] | None = None
    """The task, the labels and the threshold, given the file."""
    inherits: tuple[str, ...] = ()
    """Keys that it takes from the files before it, where it lacks them."""


# Where several describe a model, the first has the last word.
_FORMATS = (
    Format("PaddleClas", ("inference.yml", "inference.yaml"), (), paddleclas.steps, paddleclas.answers),
    Format("PaddleX", ("model.yml",), ("Transforms", "_Attributes"), paddlex.steps, paddlex.answers),
    Format("timm", ("config.json",), ("pretrained_cfg", "crop_pct"), timm.steps, timm.answers),
    Format("Hugging Face", ("config.json",), ("id2label", "architectures"), answers=transformers.answers),
    Format("Hugging Face", ("preprocessor_config.json",), steps=transformers.steps, inherits=("model_type",)),
)
_METADATA = Format("ONNX", (), steps=metadata.steps, answers=metadata.answers)


def described_beside(model: Path, given: Description, size: Shape | None = None) -> Description:
    """What the files beside a model say. A step that we lack is an error, unless `given` takes its place."""
    folders = [model.parent]
    if model.absolute().parent.name == ONNX_FOLDER:
        folders.append(model.absolute().parent.parent)
    said = Description()
    earlier: Record = {}
    for form in _FORMATS:
        files = (folder / name for folder in folders for name in form.names)
        if (file := next(filter(Path.is_file, files), None)) is None:
            continue
        with _as_damage(file, form):
            record = _load(file)
            if not form.keys or any(key in record for key in form.keys):
                log.info("Reading %s", file)
                inherited = {key: earlier[key] for key in form.inherits if key in earlier}
                said = said.over(_read(form, inherited | record, file, given.over(said), size))
                earlier |= record
    return said


def described_inside(model: Path, properties: Mapping[str, str], known: Description) -> Description:
    """What an ONNX model's metadata says. A step that we lack is an error, unless `known` takes its place."""
    overruled = metadata.LABEL_KEYS if known.labels else ()
    record = {key.lower(): value for key, value in properties.items() if key.lower() not in overruled}
    with _as_damage(model, _METADATA):
        return _read(_METADATA, record, model, known, None)


def _load(file: Path) -> Any:
    if file.stat().st_size > _MAX_BYTES:
        raise EdgeError(f"{file}: larger than the limit of {_MAX_BYTES >> 20} MB")
    if file.suffix == ".json":
        return json.loads(read_text(file))
    # As text throughout: labels such as `no` and `007` must stay what they are.
    return yaml.load(read_text(file), yaml.BaseLoader)


@contextlib.contextmanager
def _as_damage(file: Path, form: Format) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise EdgeError(f"{file}: does not describe a classifier as {form.title} does ({reason})") from error


def _read(form: Format, record: Record, file: Path, known: Description, size: Shape | None) -> Description:
    answers = form.answers(record, file) if form.answers else Description()
    if answers.unknown_decision:
        option, replacement = ("--threshold", known.threshold) if answers.task else ("--task", known.task)
        if replacement is None:
            raise _lacking(file, answers.unknown_decision, option)
    try:
        return answers.over(form.steps(record, size)) if form.steps else answers
    except UnknownStep as error:
        if known.size and known.mean and known.std:
            return answers
        raise _lacking(file, str(error), "--size, --mean and --std") from None


def _lacking(file: Path, step: str, options: str) -> EdgeError:
    return EdgeError(f"{file}: edge-album has no step like its {step[:200]}. To go without, pass {options}")
