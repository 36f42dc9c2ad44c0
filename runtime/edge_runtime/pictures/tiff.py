"""Files with a TIFF header that Pillow misreads."""

import io
import struct

from PIL import TiffImagePlugin as tags

BIG_ENDIAN_BIGTIFF = b"MM\0\x2b"
# The bytes in one value of each type that a classic TIFF has, and the type for 64-bit offsets.
_SIZES, _LONG, _LONG8 = dict(enumerate((1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8), 1)), 4, 16
_POINTERS = (tags.SUBIFD, tags.EXIFIFD, 0x8825)
_DNG_VERSION, _SUBFILE_TYPE, _SENSOR_DATA = 50706, 254, 32803


def is_raw(data: bytes) -> bool:
    """Most cameras' RAW files are TIFFs whose first picture is only a thumbnail."""
    if not data.startswith((b"II*\0", b"MM\0*")) or len(data) < 16:
        return False
    first = tags.ImageFileDirectory_v2((stream := io.BytesIO(data)).read(8))
    stream.seek(first.next)
    first.load(stream)
    is_thumbnail = first.get(_SUBFILE_TYPE) == 1 and tags.SUBIFD in first
    is_sensors = first.get(tags.PHOTOMETRIC_INTERPRETATION) == _SENSOR_DATA
    return data[8:10] == b"CR" or _DNG_VERSION in first or is_thumbnail or is_sensors


def as_classic(data: bytes) -> bytes:
    """A big-endian BigTIFF with its first directory written again, at the end, with 32-bit offsets."""
    start = int.from_bytes(data[8:16]) + 8
    entries, tail = [], bytearray(len(data) % 2)
    for at in range(start, start + 20 * int.from_bytes(data[start - 8 : start]), 20):
        tag, kind, count, field = struct.unpack_from(">HHQ8s", data, at)
        if tag in _POINTERS or not (size := count * (8 if kind == _LONG8 else _SIZES.get(kind, 0))):
            continue
        value = field[:size] if size <= 8 else data[(offset := int.from_bytes(field)) : offset + size]
        if kind == _LONG8:
            kind, value = _LONG, struct.pack(f">{count}L", *struct.unpack(f">{count}Q", value))
        entries.append(
            struct.pack(">HHL4s", tag, kind, count, value if len(value) <= 4 else (len(data) + len(tail)).to_bytes(4))
        )
        tail += value + bytes(len(value) % 2)
        if len(tail) > len(data):
            raise ValueError("its tags overlap")
    header = b"MM\0*" + (len(data) + len(tail)).to_bytes(4)
    return b"".join([header, data[8:], tail, len(entries).to_bytes(2), *entries, bytes(4)])
