"""Searching the index."""

import math
import os
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import orjson

from edge_runtime.library.index import (
    LibraryError,
    StrPath,
    Tagger,
    below,
    reading,
    stored_at_least,
    taggers,
    version_of,
)


@dataclass(frozen=True)
class Query:
    """Every part that is given must hold. Tags may be in any letter case."""

    all_tags: Sequence[str] = ()
    any_tags: Sequence[str] = ()
    not_tags: Sequence[str] = ()
    min_score: float | None = None
    """Replaces the thresholds of `all_tags` and `any_tags`."""
    since: str | None = None
    until: str | None = None
    """YYYY, YYYY-MM or YYYY-MM-DD, inclusive. A photo with no date taken matches neither."""
    min_age: float | None = None
    max_age: float | None = None
    """At least one face must be within both."""
    failed: bool = False
    """The files that could not be read, instead of the photos."""
    folder: StrPath | None = None
    name: str | None = None
    """Each of its words is somewhere in the path, in any letter case."""

    def __post_init__(self) -> None:
        if any(isinstance(tags, str) for tags in (self.all_tags, self.any_tags, self.not_tags)):
            raise TypeError('tags must be a list, such as ["Sky"]')
        if self.min_score is not None and not (self.all_tags or self.any_tags):
            raise LibraryError("a minimum score needs a tag to apply to")
        if self.min_age is not None and self.max_age is not None and self.min_age > self.max_age:
            raise LibraryError("the minimum age is above the maximum")
        since, until = (_date_prefix(text) if text else "" for text in (self.since, self.until))
        if until and since > f"{until}~":
            raise LibraryError("the first date is after the last")


class Photo(NamedTuple):
    id: int
    raw_path: bytes
    digest: bytes
    width: int
    height: int
    taken: str | None
    raw_scores: bytes
    raw_faces: str | None
    error: str | None
    turn: int | None
    duration: float | None
    """In seconds, of a video."""
    redrawn: int
    """The revision of the scan that found its picture to have been misread, or 0."""
    tagger: Tagger

    @property
    def path(self) -> str:
        return os.fsdecode(self.raw_path)

    @property
    def scores(self) -> dict[str, float]:
        return self.tagger.scores(self.raw_scores)

    @property
    def tags(self) -> list[str]:
        return self.tagger.tags(self.scores)

    @property
    def faces(self) -> list[dict[str, Any]] | None:
        """None if the photo was scanned without ages."""
        return None if self.raw_faces is None else orjson.loads(self.raw_faces)

    def to_json(self) -> dict[str, Any]:
        if self.error:
            return {"path": self.path, "error": self.error}
        scores = self.scores
        record: dict[str, Any] = {
            "path": self.path,
            "tags": self.tagger.tags(scores),
            "scores": scores,
            "taken": self.taken,
        }
        if self.duration is not None:
            record["duration"] = round(self.duration, 2)
        if self.raw_faces is not None:
            record["faces"] = self.faces
        return record


def search(index: StrPath, query: Query | None = None) -> Iterator[Photo]:
    """The matching photos, in the order of their paths."""
    with reading(index) as database:
        yield from select(database, query or Query())


def select(database: sqlite3.Connection, query: Query) -> Iterator[Photo]:
    known = taggers(database)
    clauses: list[str] = [f"error IS {'NOT NULL' if query.failed else 'NULL'}"]
    values: list[Any] = []

    def require(clause: str, *arguments: Any) -> None:
        clauses.append(clause)
        values.extend(arguments)

    for tag in query.all_tags:
        require(*_has_any([tag], known, query.min_score))
    if query.any_tags:
        require(*_has_any(query.any_tags, known, query.min_score))
    if query.not_tags:
        clause, *arguments = _has_any(query.not_tags, known, None)
        require(f"NOT {clause}", *arguments)
    if query.since:
        require("taken >= ?", _date_prefix(query.since))
    if query.until:
        require("taken < ?", f"{_date_prefix(query.until)}~")
    if query.min_age is not None or query.max_age is not None:
        if not database.execute("SELECT 1 FROM photos WHERE faces IS NOT NULL").fetchone():
            raise LibraryError("the index has no ages: scan with --ages")
        clause = "EXISTS (SELECT 1 FROM json_each(faces) WHERE json_extract(value, '$.age') BETWEEN ? AND ?)"
        require(f"faces != '[]' AND {clause}", query.min_age or 0, math.inf if query.max_age is None else query.max_age)
    if query.folder:
        require("path BETWEEN ? AND ?", *below(query.folder))
    if query.name:
        words = [folded(word) for word in query.name.split()]
        database.create_function("is_named", 1, lambda path: all(map(folded(os.fsdecode(path)).__contains__, words)))
        require("is_named(path)")
    later = {1: "NULL, NULL, 0", 2: "turn, duration, 0"}.get(version_of(database), "turn, duration, redrawn")
    columns = f"id, path, digest, width, height, taken, scores, faces, error, {later}, tagger"
    none = Tagger([], [])
    for row in database.execute(f"SELECT {columns} FROM photos WHERE {' AND '.join(clauses)} ORDER BY path", values):
        yield Photo._make((*row[:-1], known.get(row[-1], none)))


def folded(text: str) -> str:
    """Macs store an accent apart from its letter, and keyboards type the two as one."""
    return unicodedata.normalize("NFC", text).lower()


def _has_any(tags: Sequence[str], known: dict[str, Tagger], min_score: float | None) -> list[Any]:
    """A clause, then its values."""
    values: list[Any] = []
    for tag in tags:
        found = [
            (
                fingerprint,
                4 * position + 1,
                stored_at_least(tagger.thresholds[position] if min_score is None else min_score),
            )
            for fingerprint, tagger in known.items()
            for position, label in enumerate(tagger.labels)
            if label.casefold() == tag.strip().casefold()
        ]
        if not found:
            labels = dict.fromkeys(label for tagger in known.values() for label in tagger.labels)
            raise LibraryError(f"unknown tag {tag!r}. The known tags are: {', '.join(labels)}")
        values += [value for triple in found for value in triple]
    return [f"({' OR '.join(['tagger = ? AND substr(scores, ?, 4) >= ?'] * (len(values) // 3))})", *values]


def _date_prefix(text: str) -> str:
    match = re.fullmatch(r"(\d{4})(?:[-/.:](\d\d?)(?:[-/.:](\d\d?))?)?", text.strip())
    parts = [int(part) for part in match.groups() if part] if match else [0]
    try:
        return date(*[*parts, 1, 1][:3]).isoformat()[: 1 + 3 * len(parts)]
    except ValueError:
        raise LibraryError(f"{text!r} is not a date: write YYYY, YYYY-MM or YYYY-MM-DD") from None
