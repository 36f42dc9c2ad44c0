"""The boxes that HEIC and AVIF files are made of: whether a file is whole, and what it says of its main picture."""

import struct
from collections.abc import Iterator

from edge_runtime.errors import ImageError

# Where the contents of each kind of box start and end.
Places = dict[bytes, tuple[int, int]]


def boxes(data: bytes, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Each one's kind, and where its contents start and end."""
    while start + 8 <= min(end, len(data)):
        length, header = int.from_bytes(data[start : start + 4]) or end - start, 8
        if length == 1:
            length, header = int.from_bytes(data[start + 8 : start + 16]), 16
        yield data[start + 4 : start + 8], start + header, start + length
        start += max(length, 8)


def check_whole(data: bytes) -> None:
    """libheif paints the missing part of a half-copied file green, and its thumbnail comes first in the file."""
    for kind, _, end in boxes(data, 0, len(data)):
        if kind in (b"meta", b"mdat"):
            check_payload(data, end)


def check_payload(data: bytes, end: int) -> None:
    if end > len(data):
        raise ImageError("the file is cut short")
    if data.endswith(bytes(2048), 0, end):
        raise ImageError("the file is cut short: its end is filled with zeros")


def _inside(data: bytes, start: int, end: int) -> Places:
    return {kind: (first, last) for kind, first, last in boxes(data, start, end)}


def meta_boxes(data: bytes) -> Places:
    start, end = _inside(data, 0, len(data)).get(b"meta", (0, 0))
    return _inside(data, start + 4, end)


def main_item(data: bytes) -> int:
    """Not a thumbnail or a gain map. 0 if the file names none."""
    start, end = meta_boxes(data).get(b"pitm", (0, 0))
    return int.from_bytes(data[start + 4 : end])


def properties(data: bytes, item: int) -> Iterator[tuple[bytes, int, int]]:
    """As `boxes` gives them, in the order in which they apply."""
    if b"iprp" not in (meta := meta_boxes(data)):
        return
    groups = _inside(data, *meta[b"iprp"])
    known, (position, end) = list(boxes(data, *groups[b"ipco"])), groups[b"ipma"]
    id_size, index_size, position = 4 if data[position] else 2, 1 + (data[position + 3] & 1), position + 8
    while position + id_size < end:
        owner, first = int.from_bytes(data[position : position + id_size]), position + id_size + 1
        position = first + data[first - 1] * index_size
        for at in range(first, position, index_size) if owner == item else ():
            if index := int.from_bytes(data[at : at + index_size]) % (1 << 8 * index_size - 1):
                yield known[index - 1]


def _main_properties(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    return ((kind, data[start:end]) for kind, start, end in properties(data, main_item(data)))


def coded_colour(data: bytes) -> tuple[int, int] | None:
    """The primaries and the transfer function, by their numbers in H.273."""
    found = (body for kind, body in _main_properties(data) if kind == b"colr" and body.startswith(b"nclx"))
    return next((struct.unpack_from(">HH", body, 4) for body in found), None)


def crop_box(data: bytes, size: tuple[int, int]) -> tuple[int, int, int, int] | None:
    """The part of the coded picture that is meant to be shown."""
    for kind, body in _main_properties(data):
        if kind == b"clap" and all((numbers := struct.unpack(">8i", body))[1::2]):
            width, height, right, down = (
                above / below for above, below in zip(numbers[::2], numbers[1::2], strict=True)
            )
            left, top = round((size[0] - width) / 2 + right), round((size[1] - height) / 2 + down)
            box = (left, top, left + round(width), top + round(height))
            return box if 0 <= left < box[2] <= size[0] and 0 <= top < box[3] <= size[1] else None
    return None
