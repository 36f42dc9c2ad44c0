"""The answers in Label Studio's exports: JSON, and JSON-MIN, which does not say which of its fields are labels."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from edge_runtime.files import is_image_name
from edge_train.data.tables import ListError

log = logging.getLogger(__name__)
Record = dict[str, Any]
_BOOKKEEPING = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "was_cancelled")
_EMPTY: tuple[Any, ...] = (None, "", [], {})


@dataclass(frozen=True)
class Answer:
    """One person's annotation of one picture."""

    names: tuple[str, ...]
    """What the picture's file may be called, the likeliest first."""
    labels: set[str]
    has_more: bool
    """Whether it holds something that is no label, such as a rating, a note or a region without a name."""


def read_answers(path: Path, tasks: list[Record], labels_are_given: bool) -> list[Answer]:
    """The annotations that name labels or are empty. One that holds only other things may not mean "no label"."""
    if all(isinstance(task.get("data"), dict) and "annotation_id" not in task for task in tasks):
        answers = list(_full_answers(tasks))
    else:
        answers = list(_flat_answers(path, tasks, labels_are_given))
    understood = [answer for answer in answers if answer.labels or not answer.has_more]
    if len(understood) < len(answers):
        message = "%s: left out %d annotations that hold something, but no choice, taxonomy or region label"
        log.warning(message, path, len(answers) - len(understood))
    return understood


def _full_answers(tasks: list[Record]) -> Iterator[Answer]:
    for task in tasks:
        _, names = _picture(task["data"], task.get("id"))
        for annotation in task.get("annotations") or task.get("completions") or ():
            if not (annotation.get("was_cancelled") or annotation.get("skipped")):
                values = [part.get("value") for part in annotation["result"]]
                labels = {label for value in values if isinstance(value, dict) for label in _labels(value)}
                yield Answer(names, labels, not all(map(_is_labels, values)))


@dataclass(frozen=True)
class _Row:
    """A record of JSON-MIN: one annotation, or a task that nobody has done."""

    names: tuple[str, ...]
    fields: Record
    """Those that have a value, without the picture and what Label Studio notes of every annotation."""
    imported: set[str]
    """The fields that, by their place, came in with the task."""
    is_done: bool

    @classmethod
    def of(cls, record: Record) -> "_Row":
        picture, names = _picture(record, record.get("id"))
        fields = {key: value for key, value in record.items() if key not in _BOOKKEEPING and value not in _EMPTY}
        fields.pop(picture, None)
        if isinstance(fields.get("agreement"), int | float):
            del fields["agreement"]
        # Label Studio writes the imported columns, then the id, then the rest. Another tool may have sorted the keys.
        before_id = set(takewhile(lambda key: key != "id", record))
        is_as_written = picture in before_id and "annotation_id" in record.keys() - before_id
        is_done = record["annotation_id"] not in (None, "") if "annotation_id" in record else bool(fields)
        # A control that has an imported column's name takes that column's place.
        has_choices = {key for key, value in fields.items() if isinstance(value, dict) and "choices" in value}
        return cls(names, fields, before_id - has_choices if is_as_written else set(), is_done)


def _flat_answers(path: Path, records: list[Record], labels_are_given: bool) -> Iterator[Answer]:
    rows = [_Row.of(record) for record in records if record.get("was_cancelled") is not True]
    controls = _controls(rows)
    label_fields = _label_fields(path, controls, labels_are_given)
    if len({field for row in rows for field in row.fields}) > 1:
        log.info("%s: the fields that are read as labels: %s", path, ", ".join(sorted(label_fields)) or "none")
    for row in rows:
        filled = row.fields.keys() & controls.keys()
        if row.is_done:
            labels = {label for field in filled & label_fields for label in _labels(row.fields[field])}
            yield Answer(row.names, labels, not filled <= label_fields)


def _controls(rows: list[_Row]) -> dict[str, list[Any]]:
    """The values of each field that people filled in, as opposed to the columns that were imported with the tasks."""
    done = [row for row in rows if row.is_done]
    fields = {field for row in done for field in row.fields.keys() - row.imported}
    fields = fields or {field for row in done for field in row.fields}
    if len(done) < len(rows):  # What even the undone tasks have is nobody's answer.
        fields = {field for field in fields if not all(field in row.fields for row in rows)}
    return {field: [row.fields[field] for row in done if field in row.fields] for field in sorted(fields)}


def _label_fields(path: Path, controls: dict[str, list[Any]], labels_are_given: bool) -> set[str]:
    """The controls that hold labels. A single choice and a typed note are both written as bare text."""
    fields = {}
    for field, values in controls.items():
        is_text_area = any(isinstance(value, dict) and "text" in value for value in values)
        if not is_text_area and any(map(_is_labels, values)):
            fields[field] = values
    for field, values in fields.items():
        if odd := [value for value in values if not _is_labels(value)]:
            raise ListError(f"{path}: the field {field!r} holds labels, and also {odd[0]!r:.80}, which is none")
        may_be_notes = all(isinstance(value, str) for value in values) and len(set(values)) == len(values)
        if may_be_notes and len(fields) > 1 and not labels_are_given:
            raise ListError(
                f"{path}: is {values[0]!r:.80} in the field {field!r} a label or a note? "
                "Name the labels with --labels, or export as JSON in place of JSON-MIN"
            )
    return set(fields)


def _holds_labels(key: str) -> bool:
    return key in ("choices", "taxonomy") or key.endswith("labels")


def _is_labels(value: Any) -> bool:
    """Whether a value is a label, or choices, a taxonomy or a labelled region, or a list of those."""
    if isinstance(value, dict):
        parts = [part for key, part in value.items() if _holds_labels(key)]
        return bool(parts) and all(map(_is_labels, parts))
    return all(map(_is_labels, value)) if isinstance(value, list) else isinstance(value, str)


def _labels(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, list):
        for part in value:
            yield from _labels(part)
    elif isinstance(value, dict):
        yield from _labels([part for key, part in value.items() if _holds_labels(key)])
    else:
        raise ValueError(f"{value!r} is no label's name")


def _picture(data: Record, task: object) -> tuple[str, tuple[str, ...]]:
    """The first field that names a picture, and what its file may be called."""
    for field, value in data.items():
        if isinstance(value, str) and (names := _file_names(value)):
            return field, names
    raise ValueError(f"task {task} names no picture")


def _file_names(address: str) -> tuple[str, ...]:
    """Label Studio serves local files as ?d=PATH, and puts eight hex digits before an upload's name."""
    parts = urlsplit(address)
    path = PurePosixPath(parse_qs(parts.query).get("d", [unquote(parts.path)])[0].replace("\\", "/"))
    tails = ["/".join(path.parts[start:]).lstrip("/") for start in range(len(path.parts))]
    return (*tails, re.sub(r"^[0-9a-f]{8}-", "", path.name)) if is_image_name(path.name) else ()
