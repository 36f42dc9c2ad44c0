"""JPEG structure: whether a file is whole, and cheaper streams that show the same picture."""

import io
import math
import random
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile

from PIL import Image, ImageChops, ImageStat
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from edge_runtime.errors import ImageError
from edge_runtime.pictures.budget import decoding_budget

START, END = b"\xff\xd8", b"\xff\xd9"
_BASELINE, _END, _SCAN, _QUANTIZATION = 0xC0, 0xD9, 0xDA, 0xDB
_FRAMES = (_BASELINE, 0xC1, 0xC2)
# For each reduction, the last term in zigzag order that counts, and how many of its bits may be missing.
_LAST_TERM, _MOST_BITS_LEFT = {8: 0, 4: 5}, 2
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_APP2, _MPF, _MPF_ENTRIES = 0xE2, b"MPF\0", 0xB002
_LARGE_THUMBNAILS = range(0x010001, 0x010006)
# Mean difference, in levels of 255, up to which a preview counts as the same picture.
_PREVIEW_TOLERANCE = 6.0


@dataclass(frozen=True)
class _Segment:
    marker: int
    start: int
    body_end: int


def _segments(data: bytes) -> Iterator[_Segment]:
    """The primary picture's segments. Entropy-coded data lies between a scan's body and the next segment."""
    position = len(START)
    while found := _MARKER.search(data, position):
        start, marker = found.start(), data[found.start() + 1]
        position = start + 2 + (0 if marker == _END else int.from_bytes(data[start + 2 : start + 4]))
        yield _Segment(marker, start, position)
        if marker == _END:
            return


class _LargeJpeg(JpegImageFile):
    """Pillow limits the declared size, and so would refuse a 200-megapixel photo that decodes into 40 MB.

    So it reads a header that declares one row. `decoding` has the limit on what is really decoded.
    """

    def __init__(self, data: bytes, height: int) -> None:
        super().__init__(io.BytesIO(top_rows(data, 1)))
        self.fp, self._size = io.BytesIO(data), (self.width, height)


def _frame(data: bytes) -> _Segment | None:
    """The segment that declares the picture's size."""
    return next((segment for segment in _segments(data) if segment.marker in _FRAMES), None)


def open_jpeg(data: bytes, need: tuple[int, int] | None = None) -> JpegImageFile:
    """Open lazily, at the smallest DCT scale that gives `need` pixels."""
    frame = _frame(data)
    size = data[frame.start + 5 : frame.start + 9] if frame else b""
    height, width = int.from_bytes(size[:2]), int.from_bytes(size[2:])
    is_large = width * height > (Image.MAX_IMAGE_PIXELS or math.inf)
    image = _LargeJpeg(data, height) if is_large else JpegImageFile(io.BytesIO(data))
    image.decodermaxblock = len(data)
    if need:
        image.draft(None, need)
    return image


def has_end(data: bytes) -> bool:
    """Whether an end marker follows the picture data. Raises if zeros stand in its place.

    The decoder notices missing data by itself, but takes zeros for picture. Some phones omit the marker from
    whole files, so its absence alone is no fault.
    """
    scan = next((segment for segment in _segments(data) if segment.marker == _SCAN), None)
    if scan and data.rfind(END, scan.body_end) >= 0:
        return True
    if data.endswith(bytes(32)):
        raise ImageError("the file is cut short: its end is filled with zeros")
    return False


def completed(data: bytes, image: JpegImageFile) -> bytes:
    """A file without its end marker, as the decoder can finish it if, and only if, all its picture data is there."""
    if not image.info.get("progressive"):
        return data + bytes(16)  # It reads a few bytes ahead. These are too few to stand in for a picture.
    # It needs the marker, and then takes any missing data for zeros. But a whole picture ignores what follows it.
    scans = [data[one.start + 4 : one.body_end] for one in _segments(data) if one.marker == _SCAN]
    final = {
        (scan[1 + 2 * at], term)
        for scan in scans
        if not scan[-1] & 15
        for at in range(scan[0])
        for term in range(scan[-3], scan[-2] + 1)
    }
    if len(final) == 64 * image.layers:
        with decoding_budget().holding(12 * image.width * image.height):
            endings = (random.Random(seed).randbytes(4096).replace(b"\xff", b"\xfe") + END for seed in (1, 2))
            if len({zlib.crc32(open_jpeg(data + ending).tobytes()) for ending in endings}) == 1:
                return data + END
    raise ImageError("the file is cut short")


def first_scans(data: bytes, step: int) -> bytes | None:
    """A progressive JPEG without the scans that a decode at 1/8 or 1/4 scale reads only to throw most of them away.

    At 1/8 those are all its AC scans. At 1/4 they are the higher frequencies, and the last bits of the lowest.
    """
    segments, parts, last = list(_segments(data)), [START], _LAST_TERM[step]
    if not segments or segments[-1].marker != _END:
        return None
    for segment, following in pairwise(segments):
        first_term, _, bits = data[segment.body_end - 3 : segment.body_end]
        if segment.marker == _QUANTIZATION:
            parts.append(_unsmoothed(data[segment.start : segment.body_end]))
        elif segment.marker != _SCAN or first_term == 0 or (first_term <= last and not bits >> 4):
            if segment.marker == _SCAN and first_term and bits > _MOST_BITS_LEFT:
                return None
            parts.append(data[segment.start : following.start])
    return b"".join([*parts, END])


def _unsmoothed(segment: bytes) -> bytes:
    """libjpeg blurs a picture with missing AC scans, slowly, unless one of its first ten quantization steps is 0."""
    tables, position = bytearray(segment), 4
    while position < len(tables):
        width = 2 if tables[position] >> 4 else 1
        tables[position + 1 + 9 * width : position + 1 + 10 * width] = bytes(width)
        position += 1 + 64 * width
    return bytes(tables)


def top_rows(data: bytes, rows: int) -> bytes:
    """A JPEG that declares itself that high, so that the decoder passes over the rest."""
    frame = _frame(data)
    return b"".join([data[: frame.start + 5], rows.to_bytes(2), memoryview(data)[frame.start + 7 :]]) if frame else data


def large_preview(data: bytes, primary: JpegImageFile, need: tuple[int, int]) -> Image.Image | None:
    """A camera's embedded (MPF) preview, if it is large enough and still shows the primary picture."""
    try:
        for start, size in _large_previews(data):
            stream = data[start : start + size]
            # An editor that rewrote the primary picture has moved its end away from the preview's start.
            if not (data[max(0, start - 4096) : start].rstrip(b"\x00\xff").endswith(END) and has_end(stream)):
                continue
            preview = open_jpeg(stream, need)
            if preview.width >= need[0] and preview.height >= need[1] and _same_picture(data, primary, preview):
                return preview
    except (ImageError, KeyError, OSError, SyntaxError, TypeError, ValueError, struct.error):
        pass  # A broken preview is no fault of the primary picture.
    return None


def _large_previews(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each starts, and its length, from the Multi-Picture index (CIPA DC-007)."""
    for segment in takewhile(lambda segment: segment.marker != _SCAN, _segments(data)):
        if segment.marker == _APP2 and data.startswith(_MPF, segment.start + 4):
            origin = segment.start + 4 + len(_MPF)
            index = ImageFileDirectory_v2((stream := io.BytesIO(data[origin : segment.body_end])).read(8))
            stream.seek(index.next)
            index.load(stream)
            layout = "<3L4x" if index.prefix == b"II" else ">3L4x"
            for kind, size, offset in struct.iter_unpack(layout, index[_MPF_ENTRIES]):
                if kind & 0xFFFFFF in _LARGE_THUMBNAILS:
                    yield origin + offset, size


def _same_picture(data: bytes, primary: JpegImageFile, preview: Image.Image) -> bool:
    """Compare shapes, then the top eighth of both, which costs an eighth of the primary picture's decoding."""
    frame = next((segment for segment in _segments(data) if segment.marker == _BASELINE), None)
    if not frame or abs(preview.width * primary.height / (preview.height * primary.width) - 1) > 0.01:
        return False
    rows = max(1, primary.height // 8)
    strip = open_jpeg(top_rows(data, rows), (1, 1))
    top = (0, 0, preview.width, preview.height * rows / primary.height)
    difference = ImageChops.difference(
        strip.convert("RGB").resize((48, 4), Image.Resampling.BOX),
        preview.convert("RGB").resize((48, 4), Image.Resampling.BOX, top),
    )
    return max(ImageStat.Stat(difference).mean) <= _PREVIEW_TOLERANCE
