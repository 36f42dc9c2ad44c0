"""The metadata inside a photo: its XMP, and the EXIF and IPTC fields that XMP has a place for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from PIL import ExifTags, Image, IptcImagePlugin
from PIL.ImageFile import ImageFile

from edge_runtime.library.rdf import Element, Packet, named
from edge_runtime.library.xmp import EMPTY, TAGS, keywords

_Base = ExifTags.Base
# XMP's property, its kind of container, and the EXIF tags and IPTC dataset that mean the same.
_FIELDS: list[tuple[str, str, tuple[int, ...], int | None]] = [
    ("dc:title", "Alt", (_Base.XPTitle,), 5),
    ("dc:description", "Alt", (_Base.ImageDescription, _Base.XPComment), 120),
    ("dc:creator", "Seq", (_Base.Artist, _Base.XPAuthor), 80),
    ("dc:rights", "Alt", (_Base.Copyright,), 116),
    ("xmp:Rating", "", (_Base.Rating,), None),
    ("photoshop:Urgency", "", (), 10),
    ("photoshop:Category", "", (), 15),
    ("photoshop:SupplementalCategories", "Bag", (), 20),
    ("photoshop:Instructions", "", (), 40),
    ("photoshop:AuthorsPosition", "", (), 85),
    ("photoshop:City", "", (), 90),
    ("Iptc4xmpCore:Location", "", (), 92),
    ("photoshop:State", "", (), 95),
    ("Iptc4xmpCore:CountryCode", "", (), 100),
    ("photoshop:Country", "", (), 101),
    ("photoshop:TransmissionReference", "", (), 103),
    ("photoshop:Headline", "", (), 105),
    ("photoshop:Credit", "", (), 110),
    ("photoshop:Source", "", (), 115),
    ("photoshop:CaptionWriter", "", (), 122),
]
_IPTC_KEYWORDS, _IPTC_DATE, _IPTC_TIME = 25, 55, 60
_NOT_COPIED = (TAGS, named("xmpNote:HasExtendedXMP"))
_IN_A_GIF = re.compile(rb"XMP DataXMP.*?(<x:xmpmeta.*?</x:xmpmeta>)", re.DOTALL)


@dataclass(frozen=True)
class Embedded:
    """Reading any part can raise nearly every built-in exception, as Pillow does for damage."""

    image: ImageFile
    data: bytes

    @cached_property
    def exif(self) -> Image.Exif:
        return self.image.getexif()  # For a PNG this also reads the metadata that follows the pixels.

    @cached_property
    def xmp(self) -> Packet:
        in_a_gif = _IN_A_GIF.search(self.data) if self.image.format == "GIF" else None
        found = self._raw_profile("xmp") or self.image.info.get("xmp") or (in_a_gif and in_a_gif[1])
        return Packet(found or EMPTY)

    def _raw_profile(self, kind: str) -> bytes:
        """As ImageMagick and ExifTool put metadata into a PNG: a name, a length and hex digits."""
        text = self.image.info.get(f"Raw profile type {kind}", "") if self.exif is not None else ""
        return bytes.fromhex("".join(text.split()[2:]))

    @cached_property
    def _iptc(self) -> dict[int, list[bytes]]:
        found: dict[int, list[bytes]] = {}
        for (record, dataset), value in (IptcImagePlugin.getiptcinfo(self.image) or {}).items():
            if record == 2 and value:
                found[dataset] = value if isinstance(value, list) else [value]
        raw, position = self._raw_profile("iptc") or self._raw_profile("8bim"), 0
        while (start := raw.find(b"\x1c\x02", position)) >= 0:
            position = start + 5 + int.from_bytes(raw[start + 3 : start + 5])
            found.setdefault(raw[start + 2], []).append(raw[start + 5 : position])
        return found

    def iptc(self, dataset: int | None) -> list[str]:
        return [text for value in self._iptc.get(dataset or 0, ()) if dataset and (text := _text(value))]

    def _exif_text(self, tag: int) -> str:
        value = self.exif.get(tag, "")
        if isinstance(value, bytes | tuple):  # Windows' fields.
            return bytes(value).decode("utf-16-le", "replace").strip("\x00 ")
        return _text(value.encode("latin-1")) if isinstance(value, str) else str(value)

    def keywords(self) -> list[str]:
        known = keywords(self.xmp)
        # In another code page than we took it for, an IPTC keyword that XMP has too would come out as a garbled twin.
        outlines = {_outline(level) for path in known for level in path.split("/")}
        iptc = [word for word in self.iptc(_IPTC_KEYWORDS) if word.isascii() or _outline(word) not in outlines]
        return keywords(self.xmp, [*iptc, *map(str.strip, self._exif_text(_Base.XPKeywords).split(";"))])

    def fields(self) -> dict[str, Element]:
        """What a sidecar must repeat, by each property's name."""
        fields = {name: found[0] for name, found in self.xmp.properties.items() if name not in _NOT_COPIED}
        for short, container, tags, dataset in _FIELDS:
            values = self.iptc(dataset) or [text for text in map(self._exif_text, tags) if text][:1]
            if values:
                fields.setdefault(
                    named(short), Element.of(named(short), values[: 1 if container == "Alt" else None], container)
                )
        # After a lossless rotation only EXIF's is right, and a sidecar's would overrule it.
        if (name := named("tiff:Orientation")) in fields:
            fields[name] = Element.of(name, [str(self.orientation)])
        return fields

    @property
    def orientation(self) -> int:
        return self.image.info.get("original_orientation") or self.exif.get(_Base.Orientation) or 1

    def exif_dates(self) -> Iterator[str]:
        fields = self.exif.get_ifd(ExifTags.IFD.Exif)
        return (fields.get(tag, "") for tag in (_Base.DateTimeOriginal, _Base.DateTimeDigitized))

    def iptc_dates(self) -> Iterator[str]:
        for day, time in zip(self.iptc(_IPTC_DATE), self.iptc(_IPTC_TIME) or ["000000"], strict=False):
            yield f"{day[:4]}-{day[4:6] or '00'}-{day[6:8] or '00'} {time[:2]}:{time[2:4]}:{time[4:6]}"


def _text(value: bytes) -> str:
    """These fields name no encoding. The Metadata Working Group's rule is UTF-8 if it is valid, or else Windows'."""
    try:
        return value.decode().strip("\x00 ")
    except UnicodeDecodeError:
        return value.decode("cp1252", "replace").strip("\x00 ")


def _outline(word: str) -> str:
    return re.sub(r"[^\x00-\x7f]+", "?", word)
