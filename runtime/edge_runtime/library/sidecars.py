"""Keeping XMP sidecars in step with the index."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

from edge_runtime.files import needs_the_extra, walk, write_atomically
from edge_runtime.library import xmp
from edge_runtime.library.companions import MAX_SIDECAR_BYTES, Listing, read_sidecar
from edge_runtime.library.embedded import Embedded
from edge_runtime.library.index import StrPath, stamp_of, writing
from edge_runtime.library.query import Query, select
from edge_runtime.library.rdf import Element, Packet, XmpError
from edge_runtime.pictures.decoding import read_file
from edge_runtime.pictures.opening import open_image

# Part of each sidecar's recorded state, so that those with fewer of the photo's fields are written again.
_CONTENTS = "tags, keywords and fields"
_DRAFT = re.compile(r"\.[0-9a-f]{12}\.part")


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
        if remove:
            return list(_remove_all(Path(folder).resolve(), dry_run))
        # A RAW file's sidecar holds its development, and we could not repeat all of the file's own metadata there.
        found = select(database, Query(folder=folder))
        rows = [(Path(r.path), r.id, r.tags) for r in found if r.duration is None and not needs_the_extra(r.path)]
        for parent, neighbours in groupby(sorted(rows, key=lambda row: row[0].parent), lambda row: row[0].parent):
            listing = _listing(parent, dry_run)
            for photo, key, tags in (row for row in neighbours if row[0].exists()):
                (before,) = database.execute("SELECT sidecar FROM photos WHERE id = ?", [key]).fetchone()
                if before != _state(photo, tags):
                    changes += (made := list(_synchronise(photo, tags, listing, dry_run)))
                    states += [(_state(photo, tags), key)] * all(change.action != "leave" for change in made)
        if not dry_run:
            database.executemany("UPDATE photos SET sidecar = ? WHERE id = ?", states)
    return changes


def _listing(folder: Path, dry_run: bool) -> Listing:
    """What a killed run left half-written there is cleared."""
    names: list[str] = []
    with contextlib.suppress(OSError):  # Writing a sidecar there will say what is wrong.
        names = [entry.name for entry in folder.iterdir()]
        for name in filter(_DRAFT.fullmatch, [] if dry_run else names):
            (folder / name).unlink()
    return Listing(names)


def _state(photo: Path, tags: list[str]) -> str:
    """All that a sidecar's content depends on, so that an unchanged one is not read again."""
    paths = [
        photo,
        *(photo.with_name(base + suffix) for base in (photo.name, photo.stem) for suffix in (".xmp", ".XMP")),
    ]
    stamps = [path.exists() and stamp_of(path.stat()) for path in paths]
    return hashlib.sha256(repr((stamps, sorted(tags), _CONTENTS)).encode()).hexdigest()[:16]


def _synchronise(photo: Path, tags: list[str], listing: Listing, dry_run: bool) -> Iterator[SidecarChange]:
    """photo.xmp is edited if it is this photo's, since a photo.jpg.xmp would hide it."""
    own, short = (
        name and photo.with_name(name) for name in (listing.own_sidecar(photo.name), listing.short_sidecar(photo.name))
    )
    target = own or photo.with_name(f"{photo.name}.xmp")
    if short and listing.belongs_to_a_raw(photo.name):
        yield from _without_ours(short, dry_run)
    elif short and listing.rivals(photo.name) and not own:
        yield from [SidecarChange(str(short), "leave", "it belongs to several pictures of the same name")] * bool(tags)
        return
    elif short and not listing.rivals(photo.name) and (not own or _is_all_ours(own)):
        yield from _without_ours(own, dry_run) if own else ()
        target = short
    yield from _edit(target, photo, tags, dry_run)


def _is_all_ours(sidecar: Path) -> bool:
    try:
        return xmp.updated(read_sidecar(sidecar), [], {}, []).data == xmp.EMPTY
    except (OSError, XmpError):
        return False


def _remove_all(root: Path, dry_run: bool) -> Iterator[SidecarChange]:
    """From every sidecar, since a deleted photo's is in no index."""
    unreadable: list[OSError] = []
    for folder, files in walk(str(root), unreadable.append):
        _listing(Path(folder), dry_run)
        for entry in (entry for entry in files if entry.name.lower().endswith(".xmp")):
            yield from _without_ours(Path(entry.path), dry_run)
    yield from (SidecarChange(error.filename, "leave", error.strerror or "") for error in unreadable)


def _without_ours(sidecar: Path, dry_run: bool) -> Iterator[SidecarChange]:
    """Other programs' sidecars that we never wrote to are none of our business, whatever is wrong with them."""
    with contextlib.suppress(OSError):
        if (
            not sidecar.is_file()
            or sidecar.stat().st_size > MAX_SIDECAR_BYTES
            or xmp.PARENT.encode() not in sidecar.read_bytes()
        ):
            return
    yield from _edit(sidecar, None, [], dry_run)


def _edit(sidecar: Path, photo: Path | None, tags: list[str], dry_run: bool) -> Iterator[SidecarChange]:
    try:
        yield from filter(None, [_update(sidecar, photo, tags, dry_run)])
    except (OSError, XmpError) as error:
        yield SidecarChange(str(sidecar), "leave", getattr(error, "strerror", None) or str(error))


def _metadata(photo: Path) -> tuple[dict[str, Element], list[str]]:
    try:
        embedded = Embedded(open_image(data := read_file(photo)), data)
        return embedded.fields(), embedded.keywords()
    except Exception as error:  # Pillow reports damage with nearly every built-in exception.
        raise XmpError(f"the photo's own metadata cannot be read, and so could be hidden: {error}") from error


def _update(sidecar: Path, photo: Path | None, tags: list[str], dry_run: bool) -> SidecarChange | None:
    if sidecar.is_symlink():
        raise XmpError("it is not a regular file")
    status = sidecar.stat() if sidecar.exists() else None
    if not status and not tags:
        return None
    old = read_sidecar(sidecar) if status else Packet(xmp.EMPTY)
    fields, keywords = _metadata(photo) if photo else ({}, xmp.carried(old))
    if (new := xmp.updated(old, tags, fields, keywords).data) == old.data:
        return None
    if status and not status.st_mode & 0o222:
        raise XmpError("it is read-only")
    change = SidecarChange(
        str(sidecar), "delete" if new == xmp.EMPTY else "update" if status else "create", ", ".join(tags)
    )
    if dry_run:
        return change
    if (status and stamp_of(status)) != (stamp_of(sidecar.stat()) if sidecar.exists() else None):
        raise XmpError("another program changed it meanwhile")
    if new == xmp.EMPTY:
        sidecar.unlink()
    else:
        # A new sidecar is as private as its photo, and writable by its owner even if the photo is not.
        model = status or (photo or sidecar).stat()
        write_atomically(sidecar, new, 0o600, like=os.stat_result((model.st_mode | 0o200, *model[1:])))
    return change
