"""From a file, bytes, a Pillow image or an array to an upright sRGB picture, no larger than the job needs."""

import math
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from edge_runtime.errors import ImageError, PassingFault
from edge_runtime.pictures import boxes, colour, extra_formats, hdr, signatures
from edge_runtime.pictures.arrays import Pixels
from edge_runtime.pictures.budget import decoding_budget
from edge_runtime.pictures.opening import Extent, is_tiled, open_image, orientation_left, preview, scaled, unwrapped
from edge_runtime.pictures.orientation import SIDEWAYS, WHOLE, Edges, moved, upright

_SUFFIXES = ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .mpo .png .tif .tiff .webp"
IMAGE_SUFFIXES = frozenset(_SUFFIXES.split()) | (extra_formats.SUFFIXES if extra_formats.ARE_READ else frozenset())
MAX_FILE_BYTES = 1 << 30
MAX_DECODED_PIXELS = 210_000_000
# The longest shape of an ordinary picture, and how many of those a longer one counts as at most.
_ORDINARY, _MOST_PHOTOS = 2.4, 8
# Pillow holds four bytes for each pixel. These decoders hold their own copies too.
_BYTES_A_PIXEL = {"HEIF": 10, "AVIF": 12, "WEBP": 16}
_BAND_ROWS = 256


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
    edges: Edges = WHOLE
    """The part of the picture that `image` shows."""
    decoded: Image.Image | None = field(default=None, repr=False)
    """All of it, as the decoder gave it, if it was asked for and there was room."""
    is_tiled: bool = False
    """Whether `at_scale` takes time only for the part that it gives."""

    @property
    def scale(self) -> float:
        return self.image.width / (self.edges[2] - self.edges[0]) / self.size[0]

    def located(self, points: np.ndarray) -> np.ndarray:
        """From x and y in the full-size picture to those in `image`."""
        left, top, right, bottom = self.edges
        zoom = self.image.width / (right - left), self.image.height / (bottom - top)
        return (points / self.size - (left, top)) * zoom

    def has(self, scale: float) -> bool:
        return self.scale >= min(scale, 1) - 1e-6

    def at_scale(self, scale: float, edges: Edges = WHOLE) -> "Picture":
        """This whole picture, if it has that fraction of its full size. Or else that part of it, which has."""
        if self.has(scale):
            return self
        job = _Job(lambda *_: scale, turn=self.turn, edges=edges, keep=True)
        try:
            with _as_image_error():
                return _decode(self.source, job, self.decoded)
        except ImageError:
            if not self.is_tiled or edges == WHOLE:
                raise
        return self.at_scale(scale)  # A smaller grid that libheif refuses is no fault of the file's.


@dataclass(frozen=True)
class _Job:
    need: Need | None
    shortcuts: bool = True
    turn: int | None = None
    glance: Need | None = None
    keep: bool = False
    edges: Edges = WHOLE


def decode(
    source: Source,
    need: Need | None = None,
    *,
    shortcuts: bool = True,
    turn: int | None = None,
    glance: Need | None = None,
    keep: bool = False,
) -> Picture:
    """Read a picture, at full size without `need`. Raises ImageError.

    `shortcuts` allows embedded previews and partial reading of progressive JPEGs, and a preview need only meet
    `glance`. `turn` is an EXIF orientation to apply after the picture's own. `keep` says that `at_scale` may follow.
    """
    with opened(source) as data, _as_image_error():
        return _decode(unwrapped(data) if isinstance(data, bytes) else data, _Job(need, shortcuts, turn, glance, keep))


@contextmanager
def _as_image_error() -> Iterator[None]:
    try:
        yield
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


@contextmanager
def opened(source: Source) -> Iterator[bytes | Image.Image]:
    """In a form that can be decoded more than once. A large file waits until there is room for it."""
    with decoding_budget().reading(source) if isinstance(source, str | os.PathLike) else nullcontext():
        yield _contents(source)


def _contents(source: Source) -> bytes | Image.Image:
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
        with path.open("rb", buffering=0) as file:
            signatures.refuse_video(file.read(signatures.HEAD_BYTES))  # Before a gigabyte of it is read.
            if status.st_size > MAX_FILE_BYTES:
                raise ImageError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
            decoding_budget().check(status.st_size)
            file.seek(0)
            return file.read()
    except (OSError, ValueError) as error:
        raise ImageError(f"cannot read the file: {getattr(error, 'strerror', error)}") from None


def _decode(source: bytes | Image.Image, job: _Job, decoded: Image.Image | None = None) -> Picture:
    data = source if isinstance(source, bytes) else b""
    original = image = decoded or (open_image(source) if isinstance(source, bytes) else source)
    crop = boxes.crop_box(data, image.size) if image.format == "AVIF" else None  # libheif crops by itself.
    width, height = (crop[2] - crop[0], crop[3] - crop[1]) if crop else original.size
    wanted, whole, cost, tiled = wanted_size(job.need, width, height), (0, 0, *image.size), 0, is_tiled(original)
    if is_new := bool(data) and decoded is None:
        # A progressive JPEG holds all its coefficients in memory, at any scale.
        if (coefficients := width * height if original.info.get("progressive") else 0) <= MAX_DECODED_PIXELS:
            image, whole = _cheapest(data, original, job, (width, height))
        if max(coefficients, (whole[2] - whole[0]) * (whole[3] - whole[1])) > MAX_DECODED_PIXELS:
            raise ImageError(f"the picture is too large: {width} × {height} exceeds {MAX_DECODED_PIXELS:,} pixels")
        cost = 4 * coefficients + image.width * image.height * _BYTES_A_PIXEL.get(image.format or "", 5)
    with decoding_budget().holding(cost, len(data)) if cost else nullcontext():
        image.load()
        exif = _exif(original)  # After loading: a PNG's may follow its pixels, and a TIFF turns itself upright.
        is_full, whole = whole == (0, 0, *image.size) and image.height >= height, crop or whole
        turns = (orientation_left(data, original, exif), job.turn)
        factor = max(1, min((whole[2] - whole[0]) // wanted[0], (whole[3] - whole[1]) // wanted[1]))
        # A JPEG is quick to decode again, and the others are not.
        is_worth_keeping = job.keep and is_new and factor > 1 and image.format != "JPEG" and is_full
        if is_worth_keeping and decoding_budget().may_keep(image, 4 * image.width * image.height):
            decoded = image
        box, edges = _part(whole, _stored(job.edges, turns))
        profile, coded = original.info.get("icc_profile"), hdr.coded_colour(data, original.info)
        image = _reduced(image, box, factor)
        del original  # The full size is freed before the next picture's turn.
    image = hdr.from_coded(colour.to_srgb(image, None), *coded) if coded else colour.to_srgb(image, profile)
    for orientation in turns:
        image, edges = upright(image, orientation), moved(edges, orientation)
        width, height = (height, width) if orientation in SIDEWAYS else (width, height)
    return Picture(image, (width, height), exif, source, job.turn, edges, decoded, tiled)


def wanted_size(need: Need | None, width: int, height: int) -> tuple[int, int]:
    """The least width and height that meet that need."""
    fraction = min(1.0, need(width, height)) if need else 1.0
    return max(1, math.ceil(width * fraction - 1e-6)), max(1, math.ceil(height * fraction - 1e-6))


def _cheapest(data: bytes, original: Image.Image, job: _Job, size: tuple[int, int]) -> tuple[Image.Image, Extent]:
    """The image that serves the job for the least work, still undecoded."""
    if job.shortcuts and (small := preview(data, original, wanted_size(job.glance or job.need, *size))):
        return small, (0, 0, *small.size)
    is_part = job.edges != WHOLE and original.format in ("JPEG", "HEIF")
    edges = _stored(job.edges, (orientation_left(data, original, _exif(original)), job.turn)) if is_part else WHOLE
    return scaled(data, original, wanted_size(job.need, *size), job.shortcuts, edges)


def _stored(edges: Edges, turns: tuple[int | None, int | None]) -> Edges:
    return moved(moved(edges, turns[1], back=True), turns[0], back=True)


def _part(whole: Extent, edges: Edges) -> tuple[Box, Edges]:
    """The whole pixels that hold those edges, as left, top, right and bottom, and the edges that they have."""
    corner, extent = np.tile(whole[:2], 2), np.tile(np.subtract(whole[2:], whole[:2]), 2)
    box = np.r_[np.floor(edges[:2] * extent[:2]), np.ceil(edges[2:] * extent[2:])].clip(0, extent).astype(int)
    return tuple((box + corner).tolist()), tuple((box / extent).tolist())


def _reduced(image: Image.Image, box: Box, factor: int) -> Image.Image:
    """In 8 bits. Converting a pixel format copies the picture, so a large one is done a band at a time."""
    if factor > 1 and image.mode in ("L", "RGB", "CMYK", "I", "F") and not image.has_transparency_data:
        return colour.to_8bit(image.reduce(factor, box))
    image = image if box == (0, 0, *image.size) else image.crop(box)
    if factor == 1:
        return colour.to_8bit(image)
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
