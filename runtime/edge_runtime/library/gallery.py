"""A static site of the index, which opens from a folder."""

import io
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from PIL import Image

from edge_runtime.console import printable, progress_bar
from edge_runtime.errors import ImageError
from edge_runtime.files import GALLERY_MARKER, exclusive, write_atomically
from edge_runtime.library.index import LibraryError, StrPath, digest_of
from edge_runtime.library.query import Photo, search
from edge_runtime.parallel import available_cpus, ordered_map
from edge_runtime.pictures.decoding import decode, long_side, read_file

_THUMBNAIL = 256
_DETAILS_PER_FILE = 500


@dataclass
class GalleryCounts:
    photos: int = 0
    rendered: int = 0
    removed: int = 0
    unavailable: int = 0
    """Photos that are gone or have changed since the scan, and so have no picture."""


def write_gallery(
    index: StrPath, out: StrPath, *, size: int = 1280, threads: int | None = None, progress: bool = False
) -> GalleryCounts:
    """Only what has changed is written. `size` is the long side of the large view's pictures."""
    photos, folder = list(search(index)), Path(out)
    _claim(folder)
    with exclusive(folder, f"{out}: another run is writing this gallery"):
        site, counts = _Site(folder, size), GalleryCounts(len(photos))
        copies: dict[bytes, list[Photo]] = defaultdict(list)
        for photo in photos:
            copies[photo.digest].append(photo)
        wanted = {name for digest in copies for name in site.picture_names(digest)}
        present = set(site.generated())
        missing = [same for digest, same in copies.items() if not present.issuperset(site.picture_names(digest))]
        for done in progress_bar(
            ordered_map(site.render, missing, threads or available_cpus()), len(missing), progress
        ):
            counts.rendered += done
            counts.unavailable += not done
        for name, data in _pages(photos, size):
            site.write(name, data)
            wanted.add(name)
        for name in present - wanted:
            (folder / name).unlink()
            counts.removed += name.startswith("thumbnails/")
    return counts


def _claim(folder: Path) -> None:
    if not (folder / GALLERY_MARKER).exists():
        if folder.exists() and any(folder.iterdir()):
            raise LibraryError(f"{folder}: has files and is not a gallery. Choose another --out")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        (folder / GALLERY_MARKER).touch(0o600)


class _Site:
    """Files get the folder's permissions, so a gallery that its owner has opened up stays readable as it grows."""

    def __init__(self, folder: Path, size: int) -> None:
        self._folder, self._size, self._status = folder, size, folder.stat()

    def picture_names(self, digest: bytes) -> tuple[str, str]:
        key = _key(digest)
        return f"large/{key[:2]}/{key}-{self._size}.jpg", f"thumbnails/{key[:2]}/{key}.jpg"

    def generated(self) -> Iterator[str]:
        key = "[0-9a-f]" * 16
        for pattern in (f"thumbnails/*/{key}.jpg", f"large/*/{key}-*.jpg", "details/[0-9]*.js", "*/*/.*.part"):
            yield from (path.relative_to(self._folder).as_posix() for path in self._folder.glob(pattern))

    def write(self, name: str, data: bytes) -> None:
        if (path := self._folder / name).exists() and path.read_bytes() == data:
            return
        for parent in reversed(Path(name).parents):
            (self._folder / parent).mkdir(self._status.st_mode & 0o777, exist_ok=True)
        write_atomically(path, data, 0o600, like=self._status)

    def render(self, copies: list[Photo]) -> bool:
        """Both pictures, from the first copy that is still what the scan saw."""
        for photo in copies:
            try:
                if digest_of(data := read_file(Path(photo.path))) != photo.digest:
                    continue
                image = decode(data, long_side(self._size)).image
            except ImageError:
                continue
            image.info.clear()  # Pillow would copy a JPEG's comment.
            sides = (self._size, min(2 * _THUMBNAIL, _THUMBNAIL * max(image.size) // min(image.size)))
            for name, side in zip(self.picture_names(photo.digest), sides, strict=True):
                image.thumbnail((side, side), Image.Resampling.BICUBIC)
                image.save(buffer := io.BytesIO(), "JPEG", quality=80)
                self.write(name, buffer.getvalue())
            return True
        return False


def _key(digest: bytes) -> str:
    return digest[:8].hex()


def _script(function: str, value: Any) -> bytes:
    """Data as a call, since a page that is opened from a folder may load scripts but not JSON."""
    return f"gallery.{function}({json.dumps(value, separators=(',', ':'))});\n".encode()


def _pages(photos: list[Photo], size: int) -> Iterator[tuple[str, bytes]]:
    """A short row for each photo, which the first screen needs, and its details in files that load on demand."""
    labels: dict[str, int] = {}
    covers: dict[str, tuple[float, str]] = {}
    rows, groups = [], defaultdict(list)
    for photo in sorted(photos, key=lambda photo: photo.taken or "", reverse=True):
        key, scores, tags = _key(photo.digest), photo.scores, photo.tags
        for tag in tags:
            # The surest photo, and by preference one that shows little else.
            covers[tag] = max(covers.get(tag, (-1, "")), (scores[tag] - 0.02 * min(len(tags), 5), key))
        ages = [round(face["age"]) for face in photo.faces or ()]
        numbers = [labels.setdefault(tag, len(labels)) for tag in tags]
        rows.append([photo.id, key, (photo.taken or "")[:10], numbers, ages])
        groups[photo.id // _DETAILS_PER_FILE].append(photo)
    for number, group in groups.items():
        yield f"details/{number}.js", _script("details", {photo.id: _details(photo) for photo in group})
    albums = [{"label": label, "cover": covers[label][1]} for label in labels]
    yield "photos.js", _script("start", {"albums": albums, "rows": rows, "size": size, "group": _DETAILS_PER_FILE})
    for asset in (files("edge_runtime.library") / "site").iterdir():
        yield asset.name, asset.read_bytes()


def _details(photo: Photo) -> dict[str, Any]:
    best = sorted(photo.scores.items(), key=lambda item: -item[1])[: max(6, len(photo.tags))]
    return {
        "path": printable(photo.path),
        "size": [photo.width, photo.height],
        "taken": photo.taken,
        "scores": [[label, round(score, 2)] for label, score in best],
        "faces": photo.faces or [],
    }
