"""The boxes that HEIC and AVIF files are made of: whether a file is whole, and what it says of its main picture."""

import struct
from collections.abc import Iterator

from edge_runtime.errors import ImageError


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


def _main_properties(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Not those of a thumbnail or a gain map."""

    def inside(start: int, end: int) -> dict[bytes, tuple[int, int]]:
        return {kind: (first, last) for kind, first, last in boxes(data, start, end)}

    start, end = inside(0, len(data)).get(b"meta", (0, 0))
    if not (meta := inside(start + 4, end)).keys() >= {b"pitm", b"iprp"}:
        return
    main, groups = int.from_bytes(data[meta[b"pitm"][0] + 4 : meta[b"pitm"][1]]), inside(*meta[b"iprp"])
    properties, (position, end) = list(boxes(data, *groups[b"ipco"])), groups[b"ipma"]
    id_size, index_size, position = 4 if data[position] else 2, 1 + (data[position + 3] & 1), position + 8
    while position + id_size < end:
        item, first = int.from_bytes(data[position : position + id_size]), position + id_size + 1
        position = first + data[first - 1] * index_size
        for at in range(first, position, index_size) if item == main else ():
            if index := int.from_bytes(data[at : at + index_size]) % (1 << 8 * index_size - 1):
                kind, low, high = properties[index - 1]
                yield kind, data[low:high]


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
