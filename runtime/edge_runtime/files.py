"""Finding pictures in folders, locking, and writing a file so that a kill leaves the old one or the new."""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path

from edge_runtime.decoding import IMAGE_SUFFIXES
from edge_runtime.errors import EdgeError

_HOUSEKEEPING = frozenset({"@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "$recycle.bin"})


def is_housekeeping(name: str) -> bool:
    """Hidden files, and the thumbnails, bins and snapshots that a NAS keeps among the photos."""
    return name.startswith(".") or name.lower() in _HOUSEKEEPING


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def find_images(folder: str, on_error: Callable[[OSError], None]) -> Iterator[str]:
    """The pictures below a folder, in name order. Each folder is visited once, however it is linked."""
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_housekeeping(name))
        for name in sorted(names):
            if is_image_name(name) and not is_housekeeping(name):
                yield os.path.join(parent, name)  # noqa: PTH118 - Path would drop the "./" that the user typed.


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


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
