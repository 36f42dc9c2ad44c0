"""The files beside a photo that speak of it: its XMP sidecar, and Google Takeout's JSON."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from edge_runtime.files import is_image_name, needs_the_extra
from edge_runtime.library.rdf import Packet, XmpError
from edge_runtime.library.takeout import TakeoutFiles
from edge_runtime.library.videos import is_video_name

MAX_SIDECAR_BYTES = 16 << 20
# Files that share a photo's stem without being what an a.xmp describes. Any other, such as a RAW file, has first claim.
_NOT_OWNERS = (".xmp", ".json", ".aae", ".txt", ".pp3", ".dop", ".wav", ".thm", ".bak", ".jpg_original")


class Listing:
    """The names in one folder."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self.has_companions = any(name.lower().endswith((".xmp", ".json")) for name in self._names)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        stems = defaultdict(list)
        for name in self._names:
            if not name.lower().endswith(_NOT_OWNERS) and not is_video_name(name):
                stems[name.rpartition(".")[0]].append(name)
        return stems

    @cached_property
    def _takeout(self) -> TakeoutFiles:
        return TakeoutFiles(self._names)

    def _sidecar(self, base: str) -> str | None:
        return next((name for name in (f"{base}.xmp", f"{base}.XMP") if name in self._names), None)

    def own_sidecar(self, name: str) -> str | None:
        """a.jpg.xmp."""
        return self._sidecar(name)

    def short_sidecar(self, name: str) -> str | None:
        """a.xmp, whoever's it is."""
        return self._sidecar(name.rpartition(".")[0])

    def rivals(self, name: str) -> list[str]:
        """The other files that a.xmp could belong to."""
        return [other for other in self._by_stem.get(name.rpartition(".")[0], ()) if other != name]

    def belongs_to_a_raw(self, name: str) -> bool:
        return any(needs_the_extra(other) or not is_image_name(other) for other in self.rivals(name))

    def companions(self, name: str) -> list[str]:
        """Those that exist, the one that counts most first."""
        if not self.has_companions:
            return []
        short = self.short_sidecar(name)
        sidecars = [self.own_sidecar(name), short if short and not self.belongs_to_a_raw(name) else None]
        return [*filter(None, sidecars), *self._takeout.describing(name)]


def read_sidecar(path: Path) -> Packet:
    """Raises XmpError or OSError."""
    if not path.is_file():
        raise XmpError("it is not a regular file")
    if path.stat().st_size > MAX_SIDECAR_BYTES:
        raise XmpError(f"it is larger than {MAX_SIDECAR_BYTES >> 20} MB")
    return Packet(path.read_bytes())
