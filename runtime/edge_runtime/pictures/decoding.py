"""From a file, bytes, a Pillow image or an array to an upright sRGB picture, no larger than the job needs."""

import io
import math
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile

from edge_runtime.errors import ImageError, PassingFault
from edge_runtime.pictures import colour, jpeg
from edge_runtime.pictures.orientation import SIDEWAYS, upright

_SUFFIXES = ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .mpo .png .tif .tiff .webp"
IMAGE_SUFFIXES = frozenset(_SUFFIXES.split())
MAX_FILE_BYTES = 1 << 30
MAX_DECODED_PIXELS = 210_000_000
_PILLOW_FORMATS = ("PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP")


@dataclass(frozen=True)
class Pixels:
    """A height × width × 3 uint8 array with its colour order. OpenCV's frames are "bgr"."""

    array: np.ndarray
    order: Literal["rgb", "bgr"]

    def checked(self) -> np.ndarray:
        array = self.array
        if self.order not in ("rgb", "bgr"):
            raise ValueError(f'the colour order must be "rgb" or "bgr", not {self.order!r}')
        if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or not array.size:
            raise ImageError(f"expected height × width × 3 uint8 pixels, got {array.dtype} of shape {array.shape}")
        return array


# x, y, width and height.
Box = tuple[int, int, int, int]
Source = str | os.PathLike[str] | bytes | Image.Image | Pixels
# From a picture's width and height, in either order, to the fraction of them that a job needs.
Need = Callable[[int, int], float]


def short_side(pixels: int) -> Need:
    return lambda width, height: pixels / min(width, height)


def long_side(pixels: int) -> Need:
    return lambda width, height: pixels / max(width, height)


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    """Upright sRGB, possibly reduced."""
    size: tuple[int, int]
    """Width and height of the upright, full-size picture."""
    exif: Image.Exif
    source: bytes | Image.Image
    turn: int | None = None

    @property
    def scale(self) -> float:
        return self.image.width / self.size[0]

    def at_scale(self, scale: float) -> "Picture":
        """This picture with at least that fraction of its full size, decoded again only if need be."""
        return self if self.scale >= min(scale, 1) else decode(self.source, lambda *_: scale, turn=self.turn)


def decode(source: Source, need: Need | None = None, *, shortcuts: bool = True, turn: int | None = None) -> Picture:
    """Read a picture, at full size without `need`. Raises ImageError.

    `shortcuts` allows embedded previews and partial reading of progressive JPEGs. `turn` is an EXIF orientation to
    apply after the picture's own.
    """
    if isinstance(source, str | os.PathLike):
        source = read_file(Path(source))
    elif isinstance(source, Pixels):
        source = _from_array(source)
    elif not isinstance(source, bytes | Image.Image):
        raise TypeError(
            f"cannot read a {type(source).__name__}: pass a path, bytes, a Pillow image, "
            'or an array with its colour order, as Pixels(array, "rgb") or Pixels(array, "bgr")'
        )
    try:
        return _decode(source, need, shortcuts, turn)
    except ImageError:
        raise
    except MemoryError:
        raise PassingFault("there is not enough memory to decode it") from None
    except UnidentifiedImageError:
        raise ImageError("not a readable JPEG, HEIC, AVIF, PNG, WebP, TIFF, GIF or BMP picture") from None
    except Image.DecompressionBombError as error:
        raise ImageError(f"the picture is too large: {str(error).split(',')[0]}") from None
    except Exception as error:  # Decoders report damage with nearly every built-in exception.
        reason = "cut short" if "truncated" in str(error).lower() else f"damaged ({str(error).strip()})"
        raise ImageError(f"the file is {reason}") from error


def read_file(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):  # Reading a pipe could block.
            raise ImageError("not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            raise ImageError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise ImageError(f"cannot read the file: {getattr(error, 'strerror', error)}") from None


def _from_array(pixels: Pixels) -> Image.Image:
    array = pixels.checked()
    size = (array.shape[1], array.shape[0])
    return Image.frombytes("RGB", size, np.ascontiguousarray(array).data, "raw", pixels.order.upper())


def _decode(source: bytes | Image.Image, need: Need | None, shortcuts: bool, turn: int | None) -> Picture:
    original = image = open_image(source) if isinstance(source, bytes) else source
    width, height = original.size
    fraction = min(1.0, need(width, height)) if need else 1.0
    wanted = (math.ceil(width * fraction - 1e-6), math.ceil(height * fraction - 1e-6))
    if isinstance(source, bytes):
        image = _cheapest(source, original, wanted, shortcuts)
    # A progressive JPEG holds all its coefficients in memory, at any scale.
    held = width * height if original.info.get("progressive") else image.width * image.height
    if held > MAX_DECODED_PIXELS:
        raise ImageError(f"the picture is too large: {width} × {height} exceeds {MAX_DECODED_PIXELS:,} pixels")
    image.load()
    exif = _exif(original)  # After loading: a PNG's may follow its pixels, and a TIFF turns itself upright.
    image = colour.to_8bit(image)
    if (factor := min(image.width // wanted[0], image.height // wanted[1])) > 1:
        image = image.reduce(factor)
    image = colour.to_srgb(image, original.info.get("icc_profile"))
    for orientation in (exif.get(ExifTags.Base.Orientation), turn):
        image = upright(image, orientation)
        width, height = (height, width) if orientation in SIDEWAYS else (width, height)
    return Picture(image, (width, height), exif, source, turn)


def _exif(image: Image.Image) -> Image.Exif:
    try:
        return image.getexif()
    except (SyntaxError, ValueError):
        return Image.Exif()  # Broken metadata does not spoil the pixels.


def open_image(data: bytes) -> ImageFile:
    """Read the header and the metadata, and no pixels yet."""
    if not data:
        raise ImageError("the file is empty")
    if data.startswith(jpeg.START):
        return jpeg.open_jpeg(data)
    if data[4:8] == b"ftyp":
        _check_boxes(data)
        if b"avif" not in data[8 : int.from_bytes(data[:4])] and data[8:12] != b"avis":
            import pillow_heif  # Only libraries that hold HEIC files pay for loading it.

            pillow_heif.options.DECODE_THREADS = 1  # Photos are already decoded in parallel.
            return pillow_heif.HeifImageFile(io.BytesIO(data))
    elif data[8:12] == b"WEBP":
        _check_payload(data, 8 + int.from_bytes(data[4:8], "little"))
    return Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)


def _check_boxes(data: bytes) -> None:
    """libheif paints the missing part of a half-copied file green, and its thumbnail comes first in the file."""
    start = 0
    while start + 8 <= len(data):
        length = int.from_bytes(data[start : start + 4]) or len(data) - start
        if length == 1:
            length = int.from_bytes(data[start + 8 : start + 16])
        if data[start + 4 : start + 8] in (b"meta", b"mdat"):
            _check_payload(data, start + length)
        start += max(length, 8)


def _check_payload(data: bytes, end: int) -> None:
    if end > len(data):
        raise ImageError("the file is cut short")
    if data.endswith(bytes(2048), 0, end):
        raise ImageError("the file is cut short: its end is filled with zeros")


def _cheapest(data: bytes, original: Image.Image, wanted: tuple[int, int], shortcuts: bool) -> Image.Image:
    """The image, still undecoded where possible, that gives `wanted` pixels for the least work."""
    if isinstance(original, JpegImageFile):
        if jpeg.has_end(data) and shortcuts:
            if preview := jpeg.large_preview(data, original, wanted):
                return preview
            at_an_eighth = original.width >= 8 * wanted[0] and original.height >= 8 * wanted[1]
            if original.info.get("progressive") and at_an_eighth and (partial := jpeg.dc_scans(data)):
                return jpeg.open_jpeg(partial, wanted)
        original.draft(None, wanted)
    elif shortcuts:
        original.draft(None, wanted)  # For HEIC: a thumbnail that is a scaled copy of the picture.
    return original
