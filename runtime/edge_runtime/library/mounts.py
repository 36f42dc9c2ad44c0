"""Telling a deleted photo from one whose disk is away."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from edge_runtime.files import is_housekeeping
from edge_runtime.library.index import below


def _describe(folder: Path) -> tuple[str, bool]:
    status = folder.stat()
    return f"{status.st_dev} {status.st_ino}", status.st_dev != folder.resolve().parent.stat().st_dev


def _described(folders: Iterable[str]) -> dict[Path, tuple[str, bool]]:
    rows = {}
    for folder in map(Path, folders):
        with contextlib.suppress(OSError):
            rows[folder] = _describe(folder)
    return rows


class Folders:
    """The folders below a root, as the last scan saw them and as they are now."""

    def __init__(self, database: sqlite3.Connection, root: Path, unreadable: Iterable[str]) -> None:
        self._database, self._root = database, root
        rows = database.execute("SELECT path, identity, is_mount FROM folders")
        self._before = {Path(os.fsdecode(path)): (identity, bool(is_mount)) for path, identity, is_mount in rows}
        self._verdicts: dict[Path, Path | None] = {Path(path): Path(path) for path in unreadable}

    def away(self, folder: Path) -> Path | None:
        """This folder or the one above it that is unmounted or unreadable, if any."""
        if folder not in self._verdicts:
            above = None if folder in (self._root, folder.parent) else self.away(folder.parent)
            self._verdicts[folder] = above or (folder if self._is_away(folder) else None)
        return self._verdicts[folder]

    def _is_away(self, folder: Path) -> bool:
        old_identity, was_mount = self._before.get(folder, (None, False))
        try:
            identity, is_mount = _describe(folder)
            is_empty = all(is_housekeeping(entry.name) for entry in folder.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return was_mount or folder == self._root or folder.is_symlink()
        except OSError:
            return True
        # An empty folder is a bare mount point unless it is the very folder that held the photos.
        return (was_mount and not is_mount) or (is_empty and (folder == self._root or identity != old_identity))

    def moved_here(self, visited: Iterable[str]) -> list[Path]:
        """Folders outside the root that are gone for good: they were renamed, or their disk is there without them."""
        outside = (folder for folder in self._before if not folder.is_relative_to(self._root))
        if not (missing := [folder for folder in outside if not os.path.lexists(folder)]):
            return []
        here = {identity for identity, _ in _described(visited).values()}
        return [folder for folder in missing if self._before[folder][0] in here or self._is_deleted(folder)]

    def _is_deleted(self, folder: Path) -> bool:
        above = next(parent for parent in folder.parents if os.path.lexists(parent))
        lost = (self._before.get(one, ("", False)) for one in (folder, *folder.parents) if above in one.parents)
        try:
            identity, is_empty = _describe(above)[0], all(is_housekeeping(entry.name) for entry in above.iterdir())
        except OSError:
            return False
        is_same_disk = identity.split()[0] == self._before[folder][0].split()[0]
        return is_same_disk and not is_empty and not any(was_mount for _, was_mount in lost)

    def remember(self, visited: Iterable[str], keeping: Iterable[Path]) -> None:
        """What is known of the folders in `keeping` stays as it was."""
        kept = set(keeping)
        rows = {folder: row for folder, row in _described(visited).items() if folder not in kept}
        rows |= {folder: row for folder, row in self._before.items() if kept.intersection((folder, *folder.parents))}
        self._database.execute("DELETE FROM folders WHERE path BETWEEN ? AND ?", below(self._root))
        values = [(os.fsencode(folder), *row) for folder, row in rows.items()]
        self._database.executemany("INSERT OR REPLACE INTO folders VALUES (?, ?, ?)", values)
