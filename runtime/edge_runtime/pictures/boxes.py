"""The boxes that HEIC and AVIF files are made of: where their items lie, and what they say of the main picture."""

import io
import struct
from collections.abc import Iterator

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


def inside(data: bytes, start: int, end: int) -> Places:
    return {kind: (first, last) for kind, first, last in boxes(data, start, end)}


def meta_boxes(data: bytes) -> Places:
    start, end = inside(data, 0, len(data)).get(b"meta", (0, 0))
    return inside(data, start + 4, end)


def main_item(data: bytes) -> int:
    """Not a thumbnail or a gain map. 0 if the file names none."""
    start, end = meta_boxes(data).get(b"pitm", (0, 0))
    return int.from_bytes(data[start + 4 : end])


def item_kinds(data: bytes) -> dict[int, bytes]:
    """Each item's type, such as hvc1 or Exif, by its id."""
    start, end = meta_boxes(data).get(b"iinf", (0, 0))
    kinds = {}
    for _, first, _ in boxes(data, start + (8 if data[start] else 6), end):
        after_id = first + (8 if data[first] > 2 else 6)
        kinds[int.from_bytes(data[first + 4 : after_id])] = data[after_id + 2 : after_id + 6]
    return kinds


def item_extents(data: bytes) -> Iterator[tuple[int, int, int]]:
    """For each piece of each item's data, the item's id, and where the piece starts and ends in the file."""
    meta = meta_boxes(data)
    if b"iloc" not in meta:
        return
    table = io.BytesIO(data[slice(*meta[b"iloc"])])
    version = table.read(4)[0]
    offset_size, length_size = divmod(_number(table, 1), 16)
    base_size, index_size = divmod(_number(table, 1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(_number(table, id_size)):
        item = _number(table, id_size)
        is_in_idat = version > 0 and _number(table, 2) % 16 == 1
        table.read(2)  # The data reference.
        base = _number(table, base_size) + (meta[b"idat"][0] if is_in_idat else 0)
        count = _number(table, 2)
        for _ in range(count if offset_size or length_size else min(count, 1)):
            table.read(index_size if version else 0)
            start, length = base + _number(table, offset_size), _number(table, length_size)
            yield item, start, start + length if length else len(data)


def _number(table: io.BytesIO, size: int) -> int:
    if len(field := table.read(size)) < size:
        raise ValueError("its table of items ends too soon")
    return int.from_bytes(field)


def properties(data: bytes, item: int) -> Iterator[tuple[bytes, int, int]]:
    """As `boxes` gives them, in the order in which they apply."""
    if b"iprp" not in (meta := meta_boxes(data)):
        return
    groups = inside(data, *meta[b"iprp"])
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


def stated_size(data: bytes) -> tuple[int, int] | None:
    """The main picture's width and height, before any crop or turn."""
    return next((struct.unpack_from(">2L", body, 4) for kind, body in _main_properties(data) if kind == b"ispe"), None)


def has_turn(data: bytes) -> bool:
    """Whether a box says how the main picture is rotated or mirrored."""
    return any(kind in (b"irot", b"imir") for kind, _, _ in properties(data, main_item(data)))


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
