"""Keeping a second process out."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from edge_runtime.errors import EdgeError


@contextlib.contextmanager
def exclusive(path: Path, refusal: str) -> Iterator[None]:
    """Lock an existing file or folder against other processes. A kill releases it."""
    import fcntl  # Tagging needs no lock, and so no Unix.

    handle = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EdgeError(refusal) from None
        yield
    finally:
        os.close(handle)
