"""The index format: one SQLite file."""

import contextlib
import hashlib
import json
import os
import sqlite3
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from operator import ge
from pathlib import Path

from edge_runtime.errors import EdgeError
from edge_runtime.locks import exclusive

VERSION = 3
StrPath = str | os.PathLike[str]
# Big-endian, because positive floats then compare as their bytes do, and SQL can filter on a slice of the blob.
SCORE_TYPE = ">f4"
_APPLICATION = int.from_bytes(b"eAlb")
_SCHEMA = f"""
BEGIN;
CREATE TABLE taggers (fingerprint TEXT PRIMARY KEY, labels TEXT NOT NULL, thresholds TEXT NOT NULL);
CREATE TABLE photos (
    id INTEGER PRIMARY KEY,
    path BLOB NOT NULL UNIQUE,
    stamp TEXT NOT NULL,
    digest BLOB,
    width INTEGER,
    height INTEGER,
    taken TEXT,
    tagger TEXT REFERENCES taggers,
    scores BLOB,
    estimator TEXT,
    faces TEXT,
    error TEXT,
    sidecar TEXT
);
CREATE INDEX photos_by_digest ON photos (digest);
CREATE TABLE folders (path BLOB PRIMARY KEY, identity TEXT NOT NULL, is_mount INTEGER NOT NULL);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = 1;
COMMIT;
"""
_TO_VERSION_2 = """
BEGIN;
ALTER TABLE photos ADD COLUMN companions TEXT;
ALTER TABLE photos ADD COLUMN turn INTEGER;
ALTER TABLE photos ADD COLUMN duration REAL;
CREATE TABLE roots (path BLOB PRIMARY KEY, ages INTEGER NOT NULL);
PRAGMA user_version = 2;
COMMIT;
"""
_TO_VERSION_3 = """
BEGIN;
ALTER TABLE photos ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE photos ADD COLUMN redrawn INTEGER NOT NULL DEFAULT 0;
PRAGMA user_version = 3;
COMMIT;
"""


class LibraryError(EdgeError):
    """An index, or a request to it, is at fault."""


@dataclass(frozen=True)
class Tagger:
    """What a row's scores mean. During a scan with a new bundle, an index has two."""

    labels: list[str]
    thresholds: list[float]

    def scores(self, stored: bytes | None) -> dict[str, float]:
        return dict(zip(self.labels, struct.unpack(f">{len(self.labels)}f", stored or b""), strict=True))

    def tags(self, scores: dict[str, float]) -> list[str]:
        """Likeliest first, as Analyzer.tag gives them."""
        tags = list(compress(self.labels, map(ge, scores.values(), self.thresholds)))
        tags.sort(key=scores.__getitem__, reverse=True)
        return tags


def stored_at_least(score: float) -> bytes:
    """The smallest stored score that reaches this one."""
    nearest = struct.pack(">f", min(2.0, max(0.0, score)))
    return nearest if struct.unpack(">f", nearest)[0] >= score else (int.from_bytes(nearest) + 1).to_bytes(4)


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def stamp_of(status: os.stat_result) -> str:
    """With the time of the last change, which tools that edit a photo and keep its date cannot keep."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def below(folder: StrPath) -> tuple[bytes, bytes]:
    """Bounds, for SQL's BETWEEN, of the paths below a folder."""
    return stored_below(os.path.realpath(folder))


def stored_below(folder: StrPath) -> tuple[bytes, bytes]:
    """As `below`, for a folder as the index spells it, whatever links lie on that path today."""
    prefix = os.fsencode(folder).rstrip(b"/")
    return prefix + b"/", prefix + b"/" + b"\xff" * 256


def version_of(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


def taggers(database: sqlite3.Connection) -> dict[str, Tagger]:
    rows = database.execute("SELECT fingerprint, labels, thresholds FROM taggers")
    return {key: Tagger(json.loads(labels), json.loads(thresholds)) for key, labels, thresholds in rows}


@contextlib.contextmanager
def reading(index: StrPath) -> Iterator[sqlite3.Connection]:
    """One consistent view, whatever a scan does meanwhile."""
    if not Path(index).is_file():
        raise LibraryError(f"{index}: no such index. Make it with edge-run scan")
    with _connected(Path(index)) as database:
        database.execute("BEGIN")
        if not _has_schema(database, index):
            raise LibraryError(f"{index}: nothing has been scanned into it yet")
        yield database


@contextlib.contextmanager
def writing(index: StrPath) -> Iterator[sqlite3.Connection]:
    """For one writer at a time. A new index is readable by its owner alone, and SQLite's side files follow it."""
    path = Path(index).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.touch(0o600)
    with _connected(path) as database:
        _has_schema(database, index)
        # A file of its own: closing a second handle on the index would drop SQLite's locks.
        (lock := path.with_name(f"{path.name}.lock")).touch(0o600)
        with exclusive(lock, f"{index}: another scan is using this index. Wait for it to end"):
            if not _has_schema(database, index):
                path.chmod(0o600)
                database.execute("PRAGMA journal_mode = WAL")
                database.executescript(_SCHEMA)
            if version_of(database) == 1:
                database.executescript(_TO_VERSION_2)
            if version_of(database) == 2:
                database.executescript(_TO_VERSION_3)
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("PRAGMA secure_delete = ON")
            yield database
            database.commit()


@contextlib.contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=30, check_same_thread=False)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        is_full = error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR"))
        remedy = ". If the disk is full, free some space: the next scan goes on from here" if is_full else ""
        raise LibraryError(f"{path}: {error}{remedy}") from error


def _has_schema(database: sqlite3.Connection, index: StrPath) -> bool:
    """False for an empty file. Raises for anything that is not an index that we can read."""
    if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return False
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise LibraryError(f"{index}: is another program's database, not an index")
    if (version := version_of(database)) > VERSION:
        raise LibraryError(f"{index}: format {version} is newer than this edge-album. Upgrade it")
    return True
