"""Part of a HEIC. Phones store a photo as a grid of tiles, and pillow-heif decodes only whole pictures.

So the file is made to declare a smaller grid. Every box stays where it is, since the file's offsets point at them.
"""

import re
import struct

import numpy as np

from edge_runtime.pictures import boxes
from edge_runtime.pictures.orientation import Edges, moved

# The EXIF orientation that does the same as each value of these properties.
_TURNS = {b"irot": (1, 8, 3, 6), b"imir": (4, 2)}
# Each tile that is left out frees two bytes, and a box that fills the gap takes eight.
_FEWEST_SPARED = 4


def part(data: bytes, wanted: Edges) -> tuple[bytes, Edges] | None:
    """A file with only the tiles that reach into those edges, and the edges that it has. None if there is none."""
    meta = boxes.meta_boxes(data)
    if not meta.keys() >= {b"pitm", b"iprp", b"iref", b"idat"} or data[meta[b"iref"][0]]:
        return None
    main, (references, references_end) = boxes.main_item(data), meta[b"iref"]
    own, listed = _properties(data, main), _tile_list(data, main, references, references_end)
    if listed is None or b"clap" in own or b"ispe" not in own:
        return None
    ids, size = np.frombuffer(data[listed[0] + 4 : listed[1]], ">u2"), _size(data, own)
    layout = re.compile(rb"\0\0(..)" + re.escape(size.astype(">u2").tobytes()), re.DOTALL)
    if len(grids := list(layout.finditer(data, *meta[b"idat"]))) != 1:
        return None
    rows, columns = (count + 1 for count in grids[0][1])
    if len(ids) != rows * columns or b"ispe" not in (first := _properties(data, int(ids[0]))):
        return None

    turns = [_TURNS[kind][data[start] % len(_TURNS[kind])] for kind, (start, _) in own.items() if kind in _TURNS]
    for turn in reversed(turns):
        wanted = moved(wanted, turn, back=True)
    tile = _size(data, first)
    low, high = (np.floor(wanted[:2] * size) // tile).astype(int), -(-np.ceil(wanted[2:] * size) // tile).astype(int)
    kept = ids.reshape(rows, columns)[low[1] : high[1], low[0] : high[0]]
    if not 0 < kept.size <= len(ids) - _FEWEST_SPARED:
        return None

    corner, far = low * tile, np.minimum(high * tile, size)
    changed, spared = bytearray(data), 2 * (len(ids) - kept.size)
    struct.pack_into(">2B2H", changed, grids[0].start(1), *np.subtract(kept.shape, 1), *far - corner)
    struct.pack_into(">2L", changed, own[b"ispe"][0] + 4, *far - corner)
    struct.pack_into(">L", changed, references - 8, references_end - references + 8 - spared)
    changed[listed[0] - 8 : references_end] = b"".join(
        [
            struct.pack(">L4s2H", 12 + 2 * kept.size, b"dimg", main, kept.size) + kept.tobytes(),
            data[listed[1] : references_end],
            struct.pack(">L4s", spared, b"free").ljust(spared, b"\0"),
        ]
    )
    edges: Edges = tuple(np.r_[corner / size, far / size].tolist())
    for turn in turns:
        edges = moved(edges, turn)
    return bytes(changed), edges


def _tile_list(data: bytes, item: int, start: int, end: int) -> tuple[int, int] | None:
    found = ((first, last) for kind, first, last in boxes.boxes(data, start + 4, end) if kind == b"dimg")
    return next((one for one in found if int.from_bytes(data[one[0] : one[0] + 2]) == item), None)


def _properties(data: bytes, item: int) -> boxes.Places:
    return {kind: (start, end) for kind, start, end in boxes.properties(data, item)}


def _size(data: bytes, properties: boxes.Places) -> np.ndarray:
    return np.array(struct.unpack_from(">2L", data, properties[b"ispe"][0] + 4))
