"""Telling a deleted photo from one whose disk is away."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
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


def _is_empty(folder: Path) -> bool:
    return all(is_housekeeping(entry.name) for entry in folder.iterdir())


def _is_missing(path: Path) -> bool:
    """Whether it is known not to exist. What lies in a folder that is closed to us may well be there."""
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


@dataclass(frozen=True)
class Departure:
    """The signs that a folder outside the root has left its place for good. At least one of them holds."""

    is_deleted: bool
    """Its disk is there without it."""
    is_renamed: bool
    """A folder below the root has its device and inode. A disk that is plugged in after another can have those too."""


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
            is_empty = _is_empty(folder)
        except (FileNotFoundError, NotADirectoryError):
            return was_mount or folder == self._root or folder.is_symlink()
        except OSError:
            return True
        # An empty folder is a bare mount point unless it is the very folder that held the photos.
        return (was_mount and not is_mount) or (is_empty and (folder == self._root or identity != old_identity))

    def departed(self, visited: Iterable[str]) -> dict[Path, Departure]:
        """The folders outside the root that were renamed, or whose disk is there without them."""
        outside = {folder for folder in self._before if not folder.is_relative_to(self._root)}
        found: dict[Path, Departure] = {}
        for top in filter(self.is_top, outside):
            if Path(os.path.realpath(top)).is_relative_to(self._root):  # A link leads from its old place to the new.
                linked = (folder for folder in outside if folder.is_relative_to(top))
                found |= dict.fromkeys(linked, Departure(is_deleted=True, is_renamed=True))
            elif self._is_emptied(top):
                found[top] = Departure(is_deleted=True, is_renamed=False)
        missing = [folder for folder in outside - found.keys() if _is_missing(folder)]
        here = {identity for identity, _ in _described(visited).values()} if missing else set()
        for folder in missing:
            is_renamed = self._before[folder][0] in here
            is_deleted = self._is_deleted(folder, is_renamed)
            if is_deleted or is_renamed:
                found[folder] = Departure(is_deleted, is_renamed)
        return found

    def _is_emptied(self, folder: Path) -> bool:
        """Whether the very folder that held the photos is there, with nothing in it. A mount never counts."""
        try:
            return self._before[folder] == (_describe(folder)[0], False) and _is_empty(folder)
        except OSError:
            return False

    def _is_deleted(self, folder: Path, is_renamed: bool) -> bool:
        above = next(parent for parent in folder.parents if not _is_missing(parent))
        lost = (self._before.get(one, ("", False)) for one in (folder, *folder.parents) if above in one.parents)
        try:
            identity, may_be_a_mount_point = _describe(above)[0], not is_renamed and _is_empty(above)
        except OSError:
            return False
        is_same_disk = identity.split()[0] == self._before[folder][0].split()[0]
        return is_same_disk and not may_be_a_mount_point and not any(was_mount for _, was_mount in lost)

    def is_top(self, folder: Path) -> bool:
        """Whether a scan began at this folder, and none above it."""
        return folder.parent not in self._before

    def other_disks(self, top: Path) -> list[Path]:
        """The folders below this one that were on another disk, through a mount or a link."""
        disk = self._before[top][0].split()[0]
        elsewhere = (folder for folder, (identity, _) in self._before.items() if identity.split()[0] != disk)
        return [folder for folder in elsewhere if folder.is_relative_to(top)]

    def remember(self, visited: Iterable[str], keeping: Iterable[Path]) -> None:
        """What is known of the folders in `keeping` stays as it was."""
        kept = set(keeping)
        rows = {folder: row for folder, row in _described(visited).items() if folder not in kept}
        rows |= {folder: row for folder, row in self._before.items() if kept.intersection((folder, *folder.parents))}
        self._database.execute("DELETE FROM folders WHERE path BETWEEN ? AND ?", below(self._root))
        values = [(os.fsencode(folder), *row) for folder, row in rows.items()]
        self._database.executemany("INSERT OR REPLACE INTO folders VALUES (?, ?, ?)", values)
