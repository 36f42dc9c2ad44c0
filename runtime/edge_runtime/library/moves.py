"""Dropping the rows that a library leaves behind when it moves."""

import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from edge_runtime.library.index import stored_below
from edge_runtime.library.mounts import Departure, Folders

_MOST_COPIES = 16


class _Row(NamedTuple):
    id: int
    path: bytes
    digest: bytes | None
    taken: str | None

    @property
    def folder(self) -> Path:
        return Path(os.fsdecode(self.path)).parent

    @property
    def marks(self) -> list[object]:
        """What tells the same photo in another place: its content or, after an edit, its name with its date."""
        marks: list[object] = [self.digest] if self.digest else []
        if self.taken:
            marks.append((self.path.rpartition(b"/")[2], self.taken))
        return marks


class Moves:
    """Finds the folders that have moved below a root. Make it before the scan changes any row.

    A folder that is merely gone keeps its rows: it may have moved to a place that is still to be scanned.
    """

    def __init__(self, database: sqlite3.Connection, root: Path) -> None:
        self._database, self._root = database, root
        # Scans before format 3 dropped the rows that they found again in the new place, and left the others. The only
        # trace of such a move is the ids that are missing before those of the root's rows.
        first = "SELECT min(id) FROM photos WHERE revision = 0 AND path BETWEEN ? AND ?"
        self._first_id = database.execute(first, stored_below(root)).fetchone()[0] or 1
        (older,) = database.execute("SELECT count(*) FROM photos WHERE id < ?", [self._first_id]).fetchone()
        self._missing_ids = self._first_id - 1 - older

    def forget_old_places(self, folders: Folders, visited: Iterable[str]) -> tuple[int, int]:
        """Deletes the old rows. Returns how many of them are now below the root, and how many are not."""
        departed = folders.departed(visited)
        if not departed:
            return 0, 0
        old = [row for folder in departed for row in self._rows(folder, nested=False)]
        new = self._rows(self._root)
        origins = self._origins(old, new, departed) | self._remnants(folders, departed)
        digests = {row.digest for row in new if row.digest}
        moved = self._delete(row for row in old if row.digest in digests)
        removed = 0
        for folder in (one for one in origins if origins.isdisjoint(one.parents)):
            other_disks = folders.other_disks(folder)
            removed += self._delete(
                row for row in self._rows(folder) if not any(map(row.folder.is_relative_to, other_disks))
            )
        for folder in departed:
            if not self._count(folder):
                for table in ("folders", "roots"):
                    self._database.execute(f"DELETE FROM {table} WHERE path = ?", [os.fsencode(folder)])
        return moved, removed

    def _origins(self, old: list[_Row], new: list[_Row], departed: Mapping[Path, Departure]) -> set[Path]:
        """The departed folders that have come below the root as a whole, so that what is not here is deleted."""
        origins = {folder for folder, signs in departed.items() if signs.is_deleted and signs.is_renamed}
        for (source, target), count in self._journeys(old, new, departed).items():
            size = self._count(source)
            # Where its disk may only be away, most of the old folder must be here. Else most of either will do.
            if 2 * count >= (min(size, self._count(target)) if departed[source].is_deleted else size):
                origins.add(source)
        return origins

    def _remnants(self, folders: Folders, departed: Mapping[Path, Departure]) -> set[Path]:
        """The departed folders whose other photos a scan before format 3 found below the root."""
        remnants: set[Path] = set()
        if not self._missing_ids:
            return remnants
        for folder, signs in departed.items():
            rows = self._rows(folder)
            is_mostly_here = folders.is_top(folder) and self._missing_ids >= len(rows)
            if (signs.is_deleted or is_mostly_here) and all(row.id < self._first_id for row in rows):
                remnants.add(folder)
        return remnants

    def _journeys(
        self, old: list[_Row], new: list[_Row], departed: Mapping[Path, Departure]
    ) -> Counter[tuple[Path, Path]]:
        """For a departed folder and one below the root, how many photos have the same place within both."""
        places: dict[object, list[Path]] = defaultdict(list)
        for row in new:
            for mark in row.marks:
                places[mark].append(row.folder)
        neighbours: Counter[tuple[Path, Path]] = Counter()
        for row in old:
            targets = {folder for mark in row.marks for folder in places.get(mark, [])[:_MOST_COPIES]}
            neighbours.update((row.folder, target) for target in targets)
        journeys: Counter[tuple[Path, Path]] = Counter()
        for (source, target), count in neighbours.items():
            while source.name == target.name and target != self._root and source.parent in departed:
                source, target = source.parent, target.parent
            journeys[source, target] += count
        return journeys

    def _rows(self, folder: Path, nested: bool = True) -> list[_Row]:
        """Those in a folder and, if `nested`, in the folders below it."""
        first, last = stored_below(folder)
        select = (
            "SELECT id, path, digest, taken FROM photos "
            "WHERE path BETWEEN ? AND ? AND (? OR instr(substr(path, ?), x'2f') = 0)"
        )
        return list(map(_Row._make, self._database.execute(select, (first, last, nested, len(first) + 1))))

    def _count(self, folder: Path) -> int:
        count = "SELECT count(*) FROM photos WHERE path BETWEEN ? AND ?"
        return self._database.execute(count, stored_below(folder)).fetchone()[0]

    def _delete(self, rows: Iterable[_Row]) -> int:
        ids = [(row.id,) for row in rows]
        self._database.executemany("DELETE FROM photos WHERE id = ?", ids)
        return len(ids)
