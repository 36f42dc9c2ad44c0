"""Vectors that were costly to compute, kept in the user's cache folder under the content that they came from."""

import contextlib
import hashlib
import os
import sqlite3
from collections.abc import Callable, Generator, Iterable, Sequence
from pathlib import Path

import numpy as np

from edge_runtime.errors import EdgeError

_PATIENCE_SECONDS = 120


def cache_file() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "edge-album", "features.sqlite")


def cached(
    context: str, contents: Sequence[bytes], compute: Callable[[list[int]], Iterable[np.ndarray]]
) -> Generator[np.ndarray, None, None]:
    """A vector for each content. `compute` gets the positions of those not known yet, if there are any.

    Each is stored as soon as it is there, so a pass that is killed goes on where it stopped.
    """
    keys, file = [hashlib.sha256(context.encode() + content).digest() for content in contents], cache_file()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # Features tell what private photos show.
    try:
        with contextlib.closing(sqlite3.connect(file, _PATIENCE_SECONDS, isolation_level=None)) as database:
            database.executescript(
                "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
            )

            def stored(key: bytes) -> tuple[bytes]:
                return database.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone()

            if missing := {key: position for position, key in enumerate(keys) if not stored(key)}:
                for key, vector in zip(missing, compute(list(missing.values())), strict=True):
                    database.execute("REPLACE INTO vectors VALUES (?, ?)", [key, vector.astype("<f4").tobytes()])
            yield from (np.frombuffer(stored(key)[0], "<f4") for key in keys)
    except sqlite3.DatabaseError as error:
        raise EdgeError(f"{file}: {error}. It is only a cache, and can be deleted") from error
