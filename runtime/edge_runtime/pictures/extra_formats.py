"""The files that need the `formats` extra, and JPEG XL, which is one kind of them."""

import importlib.util
import io
from itertools import islice

from PIL import ExifTags
from PIL.ImageFile import ImageFile

from edge_runtime.errors import ImageError
from edge_runtime.pictures import boxes
from edge_runtime.pictures.budget import check_pixels, decoding_budget

SUFFIXES = frozenset(".jxl .3fr .arw .cr2 .cr3 .dng .nef .nrw .orf .pef .raf .rw2 .srw".split())  # noqa: SIM905
ARE_READ = all(map(importlib.util.find_spec, ("rawpy", "pillow_jxl")))
REMEDY = 'the formats extra. In a clone of edge-album, run: pip install ".[formats]"'
_CODESTREAM, _CONTAINER = b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"
_JXL_RATIOS = (None, (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_JXL_BYTES_A_PIXEL = 24


def is_jpeg_xl(data: bytes) -> bool:
    return data.startswith((_CODESTREAM, _CONTAINER))


def open_jpeg_xl(data: bytes) -> ImageFile:
    """This decodes it too."""
    if not ARE_READ:
        raise ImageError(f"JPEG XL needs {REMEDY}")
    from edge_runtime.pictures.jpeg_xl import JpegXlFile

    width, height = jpeg_xl_size(data)
    check_pixels(width, height)
    with decoding_budget().holding(_JXL_BYTES_A_PIXEL * width * height):
        image = JpegXlFile(io.BytesIO(data))
    if not image.jpeg:  # Unless it gives back the JPEG that the file was made from, the decoder has turned it upright.
        image.getexif().pop(ExifTags.Base.Orientation, None)
    return image


def jpeg_xl_size(data: bytes) -> tuple[int, int]:
    """From the codestream's SizeHeader (ISO 18181-1)."""
    start = 0
    if data.startswith(_CONTAINER):
        skips = {b"jxlc": 0, b"jxlp": 4}
        start = next((first + skips[kind] for kind, first, _ in boxes.boxes(data, 0, len(data)) if kind in skips), 0)
    if not data.startswith(_CODESTREAM, start) or len(data) < start + 12:
        raise ImageError("the file is cut short")
    stream = (byte >> at & 1 for byte in data[start + 2 : start + 12] for at in range(8))

    def bits(count: int) -> int:
        return sum(bit << at for at, bit in enumerate(islice(stream, count)))

    def side() -> int:
        return 8 * (bits(5) + 1) if is_small else bits((9, 13, 18, 30)[bits(2)]) + 1

    is_small = bits(1)
    height, ratio = side(), _JXL_RATIOS[bits(3)]
    return height * ratio[0] // ratio[1] if ratio else side(), height
