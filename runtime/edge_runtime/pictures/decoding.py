"""From a file, bytes, a Pillow image or an array to an upright sRGB picture, no larger than the job needs."""

import io
import math
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile

from edge_runtime.errors import ImageError, PassingFault
from edge_runtime.pictures import boxes, colour, hdr, jpeg, png
from edge_runtime.pictures.arrays import Pixels
from edge_runtime.pictures.budget import decoding_budget
from edge_runtime.pictures.orientation import SIDEWAYS, upright

_SUFFIXES = ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .mpo .png .tif .tiff .webp"
IMAGE_SUFFIXES = frozenset(_SUFFIXES.split())
MAX_FILE_BYTES = 1 << 30
MAX_DECODED_PIXELS = 210_000_000
# The longest shape of an ordinary picture, and how many of those a longer one counts as at most.
_ORDINARY, _MOST_PHOTOS = 2.4, 8
# Pillow holds four bytes for each pixel. These decoders hold their own copies too.
_BYTES_A_PIXEL = {"HEIF": 10, "AVIF": 12, "WEBP": 16}
_BAND_ROWS = 256
_PILLOW_FORMATS = ("PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP")


# x, y, width and height.
Box = tuple[int, int, int, int]
Source = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Image.Image | Pixels
# From a picture's width and height, in either order, to the fraction of them that a job needs.
Need = Callable[[int, int], float]


def short_side(pixels: int) -> Need:
    return lambda width, height: pixels / min(width, height)


def long_side(pixels: int) -> Need:
    return lambda width, height: pixels / max(width, height)


def like_a_photo(pixels: int) -> Need:
    """That long side, or more for a panorama or a long screenshot, whose short side would be left with nothing."""
    return lambda width, height: min(
        max(pixels / max(width, height), pixels / _ORDINARY / min(width, height)),
        _MOST_PHOTOS * pixels / max(width, height),
    )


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
    source = contents(source)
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


def contents(source: Source) -> bytes | Image.Image:
    """In a form that can be decoded more than once."""
    if isinstance(source, str | os.PathLike):
        source = read_file(Path(source))
    elif isinstance(source, Pixels):
        source = source.to_image()
    elif isinstance(source, bytearray | memoryview):
        source = bytes(source)
    elif hasattr(source, "read") and len(source := source.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise ImageError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    if not isinstance(source, bytes | Image.Image):
        raise TypeError(
            f"cannot read a {type(source).__name__}: pass a path, bytes, a binary file, a Pillow image, "
            'or an array with its colour order, as Pixels(array, "rgb") or Pixels(array, "bgr")'
        )
    return source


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


def _decode(source: bytes | Image.Image, need: Need | None, shortcuts: bool, turn: int | None) -> Picture:
    original = image = open_image(source) if isinstance(source, bytes) else source
    has_boxes = isinstance(source, bytes) and source[4:8] == b"ftyp"
    # libheif crops by itself.
    crop = boxes.crop_box(source, image.size) if isinstance(source, bytes) and image.format == "AVIF" else None
    width, height = (crop[2] - crop[0], crop[3] - crop[1]) if crop else original.size
    fraction = min(1.0, need(width, height)) if need else 1.0
    wanted = (math.ceil(width * fraction - 1e-6), math.ceil(height * fraction - 1e-6))
    # A progressive JPEG holds all its coefficients in memory, at any scale.
    coefficients = width * height if original.info.get("progressive") else 0
    if isinstance(source, bytes) and coefficients <= MAX_DECODED_PIXELS:
        image = _cheapest(source, original, wanted, shortcuts)
    if max(coefficients, image.width * image.height) > MAX_DECODED_PIXELS:
        raise ImageError(f"the picture is too large: {width} × {height} exceeds {MAX_DECODED_PIXELS:,} pixels")
    cost = 4 * coefficients + image.width * image.height * _BYTES_A_PIXEL.get(image.format or "", 5)
    with decoding_budget().holding(cost if isinstance(source, bytes) else 0):
        image.load()
        exif = _exif(original)  # After loading: a PNG's may follow its pixels, and a TIFF turns itself upright.
        profile, image = original.info.get("icc_profile"), _reduced(image.crop(crop) if crop else image, wanted)
        del original  # The full size is freed before the next picture's turn.
    image = colour.to_srgb(image, profile)
    if isinstance(source, bytes) and has_boxes and not profile and (coded := boxes.coded_colour(source)):
        image = hdr.from_coded(image, *coded)
    for orientation in (exif.get(ExifTags.Base.Orientation), turn):
        image = upright(image, orientation)
        width, height = (height, width) if orientation in SIDEWAYS else (width, height)
    return Picture(image, (width, height), exif, source, turn)


def _reduced(image: Image.Image, wanted: tuple[int, int]) -> Image.Image:
    """In 8 bits. Converting a pixel format copies the picture, so a large one is done a band at a time."""
    if (factor := min(image.width // wanted[0], image.height // wanted[1])) <= 1:
        return colour.to_8bit(image)
    if image.mode in ("L", "RGB", "CMYK", "I", "F") and not image.has_transparency_data:
        return colour.to_8bit(image.reduce(factor))
    step, size = factor * max(1, _BAND_ROWS // factor), (-(-image.width // factor), -(-image.height // factor))
    small = Image.new(colour.to_8bit(image.crop((0, 0, 1, 1))).mode, size)
    for top in range(0, image.height, step):
        band = colour.to_8bit(image.crop((0, top, image.width, min(top + step, image.height))))
        small.paste(band.reduce(factor), (0, top // factor))
    return small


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
        boxes.check_whole(data)
        if b"avif" not in data[8 : int.from_bytes(data[:4])] and data[8:12] != b"avis":
            import pillow_heif  # Only libraries that hold HEIC files pay for loading it.

            pillow_heif.options.DECODE_THREADS = 1  # Photos are already decoded in parallel.
            return pillow_heif.HeifImageFile(io.BytesIO(data))
    elif data[8:12] == b"WEBP":
        boxes.check_payload(data, 8 + int.from_bytes(data[4:8], "little"))
    elif data.startswith(png.SIGNATURE):
        data = png.with_plain_text(data)
    return Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)


def _cheapest(data: bytes, original: Image.Image, wanted: tuple[int, int], shortcuts: bool) -> Image.Image:
    """The image, still undecoded where possible, that gives `wanted` pixels for the least work."""
    if isinstance(original, JpegImageFile):
        if not jpeg.has_end(data):
            return jpeg.open_jpeg(jpeg.completed(data, original), wanted)
        if shortcuts:
            if preview := jpeg.large_preview(data, original, wanted):
                return preview
            at_an_eighth = original.width >= 8 * wanted[0] and original.height >= 8 * wanted[1]
            if original.info.get("progressive") and at_an_eighth and (partial := jpeg.dc_scans(data)):
                return jpeg.open_jpeg(partial, wanted)
        original.draft(None, wanted)
    elif shortcuts:
        original.draft(None, wanted)  # For HEIC: a thumbnail that is a scaled copy of the picture.
    return original
