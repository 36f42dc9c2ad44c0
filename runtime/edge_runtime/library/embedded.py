"""The keywords inside a photo, which a sidecar's tag list would hide."""

from pathlib import Path

from PIL import ExifTags, IptcImagePlugin

from edge_runtime.library.xmp import EMPTY, Packet, XmpError
from edge_runtime.pictures.decoding import open_image, read_file

_IPTC_KEYWORDS = (2, 25)


def embedded_keywords(photo: Path) -> list[str]:
    """From XMP, IPTC and Windows' EXIF field. Raises XmpError if they cannot be read, and so could be hidden."""
    try:
        image = open_image(read_file(photo))
        exif = image.getexif()  # For a PNG this also reads the metadata that follows the pixels.
        iptc = (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_KEYWORDS, [])
        windows = bytes(exif.get(ExifTags.Base.XPKeywords, b"")).decode("utf-16-le").rstrip("\x00")
        packet = Packet(image.info.get("xmp") or EMPTY)
    except Exception as error:  # Pillow reports damage with nearly every built-in exception.
        raise XmpError(f"the photo's own keywords cannot be read: {error}") from error
    flat = [keyword.decode(errors="replace") for keyword in (iptc if isinstance(iptc, list) else [iptc])]
    # IPTC may be in any old code page. Its writers put the same keywords in XMP, if they write that at all.
    if any("\ufffd" in keyword for keyword in flat):
        if not packet.keywords():
            raise XmpError("the photo's IPTC keywords are not UTF-8, so they cannot be carried over")
        flat = []
    return packet.keywords([*flat, *(keyword.strip() for keyword in windows.split(";"))])
