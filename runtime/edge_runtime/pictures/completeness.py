"""Whether a HEIC, AVIF or WebP file is whole. Their decoders take the zeros of a half-copied file for picture."""

import re

from edge_runtime.errors import ImageError
from edge_runtime.pictures import boxes

_ZEROS = bytes(2048)
_NOT_ZERO = re.compile(rb"[^\0]|\Z")
_CUT_SHORT = "the file is cut short"
_ZERO_FILLED = f"{_CUT_SHORT}: its end is filled with zeros"
# Windows pads these with zeros, to leave room for later edits.
_METADATA_ITEMS, _METADATA_CHUNKS = (b"Exif", b"mime"), (b"EXIF", b"XMP ")


def check_boxes(data: bytes) -> None:
    """libheif paints the missing part of a half-copied file green, and its thumbnail comes first in the file."""
    for kind, _, end in boxes.boxes(data, 0, len(data)):
        if kind not in (b"meta", b"mdat"):
            continue
        if end > len(data):
            raise ImageError(_CUT_SHORT)
        if data.endswith(_ZEROS, 0, end) and not _is_padding(data, end):
            raise ImageError(_ZERO_FILLED)


def _is_padding(data: bytes, position: int) -> bool:
    """Whether the run of zeros around that position touches no item but the end of one that holds metadata."""
    following = _NOT_ZERO.search(data, position)
    assert following
    first, last = len(data[:position].rstrip(b"\0")), following.start()
    kinds, is_padding = boxes.item_kinds(data), False
    for item, start, end in boxes.item_extents(data):
        # The next item may begin with zeros of its own, as the length of a small unit of HEVC does.
        starts_after = start >= position and last < min(end, start + 8)
        if end <= first or start >= last or starts_after:
            continue
        if kinds.get(item) not in _METADATA_ITEMS or start >= first:
            return False
        is_padding = True
    return is_padding


def check_webp(data: bytes) -> None:
    end = 8 + int.from_bytes(data[4:8], "little")
    if end > len(data):
        raise ImageError(_CUT_SHORT)
    if data.endswith(_ZEROS, 0, end) and _last_chunk(data, end) not in _METADATA_CHUNKS:
        raise ImageError(_ZERO_FILLED)


def _last_chunk(data: bytes, end: int) -> bytes:
    """The name of a RIFF file's last chunk, which is zeros if they have replaced any chunk's header."""
    position, name = 12, b""
    while position + 8 <= end and name != bytes(4):
        name, length = data[position : position + 4], int.from_bytes(data[position + 4 : position + 8], "little")
        position += 8 + length + length % 2
    return name
