"""Finding pictures in folders, and writing a file so that a kill leaves the old one or the new."""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path

from edge_runtime.pictures import extra_formats
from edge_runtime.pictures.decoding import IMAGE_SUFFIXES

GALLERY_MARKER = ".edge-album-gallery"
_HOUSEKEEPING = frozenset(
    {
        "@eadir",
        "@tmp",
        "@sharebin",
        "lost+found",
        "system volume information",
        "#recycle",
        "#snapshot",
        "@recycle",
        "@recently-snapshot",
        "$recycle.bin",
    }
)
Place = str | os.PathLike[str]


def as_path(place: Place | None) -> Path | None:
    return None if place is None else Path(place).expanduser()


def is_housekeeping(name: str) -> bool:
    """Hidden files, and the thumbnails, bins and snapshots that a NAS keeps among the photos."""
    return name.startswith(".") or name.lower() in _HOUSEKEEPING


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def needs_the_extra(name: str) -> bool:
    return name[name.rfind(".") :].lower() in extra_formats.SUFFIXES


def walk(root: str, on_error: Callable[[OSError], None]) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """Each folder with its files, in name order. Links are followed, and no folder is visited twice."""
    real_root = Path(root).resolve()
    seen: set[str] = set()
    pending = [root]
    links: list[str] = []
    while pending or links:
        folder = pending.pop() if pending else links.pop(0)  # Links come last, so that real names win.
        real = os.path.realpath(folder)
        if real in seen or Path(real) in real_root.parents:
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            on_error(error)
            continue
        if folder != root and any(entry.name == GALLERY_MARKER for entry in entries):
            continue
        entries = [entry for entry in entries if not is_housekeeping(entry.name)]
        folders = [entry for entry in entries if _is_folder(entry)]
        pending += [entry.path for entry in reversed(folders) if not entry.is_symlink()]
        links += [entry.path for entry in folders if entry.is_symlink()]
        yield folder, [entry for entry in entries if not _is_folder(entry)]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False  # A link to itself, or into a folder that is closed to us.


def find_images(folder: str, on_error: Callable[[OSError], None]) -> Iterator[str]:
    return (entry.path for _, files in walk(folder, on_error) for entry in files if is_image_name(entry.name))


def write_atomically(path: Path, data: bytes, mode: int = 0o666, like: os.stat_result | None = None) -> None:
    """`like` gives the file another file's permissions and, if we may, its owner."""
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if like:
                with contextlib.suppress(OSError):  # Only root gives files away, and FAT has no owners.
                    os.fchown(file.fileno(), like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
                with contextlib.suppress(OSError):
                    os.fchmod(file.fileno(), like.st_mode & 0o666)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
