"""Bringing the index up to date with a folder."""

import json
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from edge_runtime.analyzer import Analyzer
from edge_runtime.console import printable, progress_bar
from edge_runtime.errors import ImageError
from edge_runtime.files import is_image_name, walk
from edge_runtime.library.index import LibraryError, StrPath, below, digest_of, stamp_of, writing
from edge_runtime.library.mounts import Folders
from edge_runtime.library.records import BLANK, COLUMNS, Examiner, Record
from edge_runtime.parallel import ordered_map
from edge_runtime.pictures.decoding import read_file
from edge_runtime.tasks.album import ALBUM

log = logging.getLogger(__name__)
_COMMIT_SECONDS = 1.0
_FIELDS = ("stamp", "digest", *COLUMNS)
_STORE = (
    f"INSERT INTO photos (path, {', '.join(_FIELDS)}) VALUES (:path, {', '.join(f':{name}' for name in _FIELDS)}) "
    f"ON CONFLICT (path) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _FIELDS)}"
)


@dataclass
class ScanCounts:
    processed: int = 0
    unchanged: int = 0
    """With files that failed before and have not changed."""
    removed: int = 0
    failed: int = 0
    moved: int = 0
    skipped: int = 0
    """Videos, RAW files and anything else that is no picture by its name. Sidecars are not counted."""
    unavailable: list[str] = field(default_factory=list)
    """Folders that are unreadable or seem unmounted. Their photos stay in the index."""


def scan(
    analyzer: Analyzer,
    folder: StrPath,
    index: StrPath,
    *,
    ages: bool = False,
    forget_missing: bool = False,
    progress: bool = False,
) -> ScanCounts:
    """Photos of other folders in the index are left alone. `forget_missing` also drops those of unavailable folders."""
    root = Path(folder).resolve()
    if not root.is_dir() and not (forget_missing and not root.exists()):
        raise LibraryError(f"{folder}: no such folder. Is it mounted? The index was left as it was")
    examiner = Examiner(analyzer, ages)
    model = analyzer.bundle.model(ALBUM.name)
    trained = {label: limit for label, limit in zip(model.labels, model.thresholds, strict=True) if limit is not None}
    with writing(index) as database:
        tagger = (examiner.tagger, json.dumps(list(trained)), json.dumps(list(trained.values())))
        database.execute("INSERT OR IGNORE INTO taggers VALUES (?, ?, ?)", tagger)
        database.commit()
        run = _Scan(database, root, examiner)
        work = list(run.changed_files())
        results = ordered_map(run.examine, work, analyzer.threads)
        try:
            for record in progress_bar(results, len(work), progress):
                run.store(record)
        finally:
            results.close()
        run.remove_vanished(forget_missing)
        database.execute(
            "DELETE FROM taggers WHERE fingerprint != ? AND fingerprint NOT IN "
            "(SELECT DISTINCT tagger FROM photos WHERE tagger IS NOT NULL)",
            [examiner.tagger],
        )
    return run.counts


class _Scan:
    def __init__(self, database: sqlite3.Connection, root: Path, examiner: Examiner) -> None:
        self.counts = ScanCounts()
        self._database, self._root, self._examiner = database, root, examiner
        self._lock, self._committed = threading.Lock(), time.monotonic()
        rows = database.execute(
            "SELECT path, stamp, error, tagger, estimator FROM photos WHERE path BETWEEN ? AND ?", below(root)
        )
        # Each path's stamp, or None if its results are out of date. What the walk leaves here has vanished.
        self._unseen = {
            path: stamp if error or examiner.is_current(tagger, estimator) else None
            for path, stamp, error, tagger, estimator in rows
        }
        self._visited: list[str] = []
        self._unreadable: list[str] = []

    def _folders(self) -> Folders:
        return Folders(self._database, self._root, self._unreadable)

    @cached_property
    def _after_walk(self) -> Folders:
        return self._folders()

    def changed_files(self) -> Iterator[str]:
        for folder, files in walk(str(self._root), lambda error: self._unreadable.append(error.filename)):
            self._visited.append(folder)
            for entry in files:
                if not is_image_name(entry.name):
                    self.counts.skipped += not entry.name.lower().endswith(".xmp")
                    continue
                before = self._unseen.pop(os.fsencode(entry.path), None)
                if before and before == _stamp(entry.path):
                    self.counts.unchanged += 1
                else:
                    yield entry.path

    def examine(self, path: str) -> Record:
        """On a worker thread. The stamp comes first, so that a file which changes meanwhile is read again next time."""
        own: Record = {"path": os.fsencode(path), "stamp": _stamp(path)}
        try:
            data = read_file(Path(path))
        except ImageError as error:
            # With no stamp, every scan tries again: the fault may be the disk's or the network's.
            return BLANK | own | {"stamp": "", "digest": None, "error": str(error), "same_as": None}
        digest = digest_of(data)
        known, same_as = self._known(digest, own["path"])
        record = self._examiner.complete(data, known)
        return record | own | {"digest": digest, "same_as": same_as, "is_fresh": record is not known}

    def _known(self, digest: bytes, path: bytes) -> tuple[Record, bytes | None]:
        """A record of the same content, and whose it is: this file's own, or a vanished file's, or any copy's."""
        select = f"SELECT path, {', '.join(COLUMNS)} FROM photos WHERE digest = ? AND error IS NULL"
        with self._lock:
            rows = self._database.execute(f"{select} AND path = ?", (digest, path)).fetchall()
            rows = rows or self._database.execute(f"{select} LIMIT 16", (digest,)).fetchall()
        if not rows:
            return BLANK, None
        row = next((row for row in rows if row[0] in self._unseen), rows[0])
        return dict(zip(COLUMNS, row[1:], strict=True)), row[0]

    def store(self, record: Record) -> None:
        path, same_as, counts = record["path"], record["same_as"], self.counts
        with self._lock:
            if record["error"]:
                counts.failed += 1
                log.warning("%s: %s", printable(os.fsdecode(path)), record["error"])
            elif same_as in self._unseen and not self._after_walk.away(Path(os.fsdecode(same_as)).parent):
                counts.moved += 1
                del self._unseen[same_as]
                self._database.execute("DELETE FROM photos WHERE path = ?", [same_as])
            elif same_as == path and not record["is_fresh"]:
                counts.unchanged += 1
            else:
                counts.processed += 1
            self._database.execute(_STORE, record)
            if time.monotonic() - self._committed > _COMMIT_SECONDS:
                self._database.commit()
                self._committed = time.monotonic()

    def remove_vanished(self, forget_missing: bool) -> None:
        folders = self._folders()  # Judged afresh: a disk may have gone during the scan.
        away = {Path(path) for path in self._unreadable if self._root.exists()}
        for path in self._unseen:
            if not forget_missing and (folder := folders.away(Path(os.fsdecode(path)).parent)):
                away.add(folder)
            else:
                self._database.execute("DELETE FROM photos WHERE path = ?", [path])
                self.counts.removed += 1
        folders.remember(self._visited, away)
        self.counts.unavailable = sorted(map(str, away))


def _stamp(path: str) -> str:
    try:
        return stamp_of(os.stat(path))  # noqa: PTH116 - Making a Path would double the time of an unchanged rescan.
    except OSError:
        return ""
