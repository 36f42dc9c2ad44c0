"""What Pillow does not read of a PNG: its coded colour, and long compressed text, such as Photoshop's history."""

import zlib

from PIL import PngImagePlugin

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_MOST_TEXT = 32 << 20


def with_plain_text(data: bytes) -> bytes:
    """Its long compressed texts stored as they are, or left out beyond 32 MB in all."""
    parts, position, kept, room = [], len(SIGNATURE), 0, _MOST_TEXT
    while position + 12 <= len(data):
        start, kind = position, data[position + 4 : position + 8]
        position += 12 + int.from_bytes(data[position : position + 4])
        if kind not in (b"zTXt", b"iTXt"):
            continue
        key, _, rest = data[start + 8 : position - 4].partition(b"\0")
        if kind == b"iTXt" and not rest.startswith(b"\1"):
            continue
        try:
            packed = rest[1:] if kind == b"zTXt" else rest[2:].split(b"\0", 2)[-1]
            text = zlib.decompressobj().decompress(packed, max(room, PngImagePlugin.MAX_TEXT_CHUNK))
        except zlib.error:
            continue
        if len(text) >= PngImagePlugin.MAX_TEXT_CHUNK:
            chunk = b"tEXt" + key + b"\0" + text if kind == b"zTXt" else kind + key + bytes(5) + text
            parts.append(data[kept:start])
            parts += [(len(chunk) - 4).to_bytes(4), chunk, zlib.crc32(chunk).to_bytes(4)] * (len(text) < room)
            kept, room = position, room - len(text)
    return b"".join([*parts, data[kept:]]) if parts else data


def coded_colour(data: bytes) -> tuple[int, int] | None:
    """The primaries and the transfer function in its cICP chunk, by their numbers in H.273."""
    position = len(SIGNATURE)
    while position + 12 <= len(data) and (kind := data[position + 4 : position + 8]) != b"IDAT":
        if kind == b"cICP":
            return data[position + 8], data[position + 9]
        position += 12 + int.from_bytes(data[position : position + 4])
    return None
