"""How each folder is scanned, so that a later scan need not be told again."""

import os
import sqlite3
from pathlib import Path

from edge_runtime.library.index import below


class Roots:
    """`ages` is what this scan was told, or None for what each folder had before."""

    def __init__(self, database: sqlite3.Connection, root: Path, ages: bool | None) -> None:
        self._database, self._root = database, root
        if ages is not None:
            database.execute("DELETE FROM roots WHERE path BETWEEN ? AND ?", below(root))
            self._store(ages)
        self._ages = {
            Path(os.fsdecode(path)): bool(on) for path, on in database.execute("SELECT path, ages FROM roots")
        }
        self.infer()

    def infer(self) -> None:
        """A folder that was never told has ages if a photo in it has: one moved here, or from format 1."""
        with_ages = "SELECT 1 FROM photos WHERE estimator IS NOT NULL AND path BETWEEN ? AND ? LIMIT 1"
        is_told = any(folder.is_relative_to(self._root) or self._root.is_relative_to(folder) for folder in self._ages)
        if not is_told and self._database.execute(with_ages, below(self._root)).fetchone():
            self._ages[self._root] = True
            self._store(True)

    def _store(self, ages: bool) -> None:
        self._database.execute("REPLACE INTO roots VALUES (?, ?)", (os.fsencode(self._root), ages))

    def has_ages(self, folder: Path) -> bool:
        return bool(self._ages) and next(
            (self._ages[one] for one in (folder, *folder.parents) if one in self._ages), False
        )
