"""Keeping XMP sidecars in step with the index."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edge_runtime.files import write_atomically
from edge_runtime.library.embedded import embedded_keywords
from edge_runtime.library.index import StrPath, stamp_of, writing
from edge_runtime.library.query import Query, select
from edge_runtime.library.xmp import EMPTY, Packet, XmpError
from edge_runtime.pictures.decoding import IMAGE_SUFFIXES

MAX_SIDECAR_BYTES = 16 << 20


@dataclass(frozen=True)
class SidecarChange:
    path: str
    action: Literal["create", "update", "delete", "leave"]
    detail: str
    """The tags, or why the sidecar was left alone."""


def write_sidecars(
    index: StrPath, folder: StrPath, *, remove: bool = False, dry_run: bool = False
) -> list[SidecarChange]:
    """Give each indexed photo below the folder its tags, or with `remove` take ours away. Photos are only read."""
    changes, states = [], []
    with writing(index) as database:
        for row in select(database, Query(folder=folder)):
            photo, tags = Path(row.path), [] if remove else row.tags
            sidecar = photo.with_name(f"{photo.name}.xmp")
            try:
                sidecar = next(_existing(photo), sidecar)
                (before,) = database.execute("SELECT sidecar FROM photos WHERE id = ?", [row.id]).fetchone()
                if not photo.exists() or before == _state(photo, sidecar, tags):
                    continue
                if change := _update(photo, sidecar, tags, dry_run):
                    changes.append(change)
                states.append((_state(photo, sidecar, tags), row.id))
            except (OSError, XmpError) as error:
                changes.append(SidecarChange(str(sidecar), "leave", getattr(error, "strerror", None) or str(error)))
        if not dry_run:
            database.executemany("UPDATE photos SET sidecar = ? WHERE id = ?", states)
    return changes


def _existing(photo: Path) -> Iterator[Path]:
    """photo.jpg.xmp, then photo.xmp. The second is edited in place, since making the first would hide it."""
    candidates = (photo.with_name(base + suffix) for base in (photo.name, photo.stem) for suffix in (".xmp", ".XMP"))
    return filter(os.path.lexists, candidates)


def _state(photo: Path, sidecar: Path, tags: list[str]) -> str:
    """All that a sidecar's content depends on, so that an unchanged one is not read again."""
    stamps = [stamp_of(path.stat()) for path in (photo, sidecar) if path.exists()]
    return hashlib.sha256(repr((stamps, sorted(tags))).encode()).hexdigest()[:16]


def _is_shared(photo: Path, sidecar: Path) -> bool:
    twins = (photo.with_suffix(case(suffix)) for suffix in IMAGE_SUFFIXES for case in (str.lower, str.upper))
    return sidecar.stem != photo.name and any(twin.exists() and not twin.samefile(photo) for twin in twins)


def _update(photo: Path, sidecar: Path, tags: list[str], dry_run: bool) -> SidecarChange | None:
    if sidecar.is_symlink() or (sidecar.exists() and not sidecar.is_file()):
        raise XmpError("it is not a regular file")
    status = sidecar.stat() if sidecar.exists() else None
    if not status and not tags:
        return None
    if status and status.st_size > MAX_SIDECAR_BYTES:
        raise XmpError(f"it is larger than {MAX_SIDECAR_BYTES >> 20} MB")
    if tags and _is_shared(photo, sidecar):
        raise XmpError("it belongs to several pictures of the same name")
    old = sidecar.read_bytes() if status else EMPTY
    if (new := Packet(old).with_tags(tags, embedded_keywords(photo))) == old:
        return None
    if status and not status.st_mode & 0o222:
        raise XmpError("it is read-only")
    change = SidecarChange(
        str(sidecar), "delete" if new == EMPTY else "update" if status else "create", ", ".join(tags)
    )
    if dry_run:
        return change
    if (status and stamp_of(status)) != (stamp_of(sidecar.stat()) if sidecar.exists() else None):
        raise XmpError("another program changed it meanwhile")
    if new == EMPTY:
        sidecar.unlink()
    else:
        # A new sidecar is as private as its photo, and writable by its owner even if the photo is not.
        model = status or photo.stat()
        write_atomically(sidecar, new, 0o600, like=os.stat_result((model.st_mode | 0o200, *model[1:])))
    return change
