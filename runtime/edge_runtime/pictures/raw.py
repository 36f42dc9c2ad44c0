"""Camera RAW files: their picture, and the metadata that their preview lacks. They need the `formats` extra."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile

from edge_runtime.errors import ImageError
from edge_runtime.pictures import boxes, extra_formats, tiff
from edge_runtime.pictures.budget import check_pixels, decoding_budget

# Olympus and Panasonic write a TIFF with a number of their own in its header.
_TIFF_VARIANTS = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0")
_TIFF_HEADERS = {b"II": b"II*\0", b"MM": b"MM\0*"}
_FUJIFILM, _CR3 = b"FUJIFILMCCD-RAW", b"ftypcrx "
_CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_DATES = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized)
# From LibRaw's numbers to EXIF's.
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)
# A larger sensor is developed at half its width and height, which needs no demosaicing.
_MOST_DEMOSAICED = 8_000_000
# Up to four 16-bit samples from the sensor; and LibRaw's working copy, its output and Pillow's copy of that.
_BYTES_A_SENSOR_PIXEL, _BYTES_A_DEVELOPED_PIXEL = 8, 18


def is_raw(data: bytes) -> bool:
    return data.startswith((_FUJIFILM, *_TIFF_VARIANTS)) or data[4:12] == _CR3 or tiff.is_raw(data)


def picture(data: bytes) -> bytes | Image.Image:
    """The largest preview, as a file with the picture's orientation. Without one, the sensor's data, developed."""
    with _opened(data) as raw:
        return _preview(raw) or _developed(raw, len(data))


def open_metadata(data: bytes) -> ImageFile:
    """An image that stands for the file's metadata: its preview's, under the file's own dates and XMP."""
    with _opened(data) as raw:
        stand_in = _preview(raw) or _as_png(Image.new("L", (1, 1)), raw)
    image = Image.open(io.BytesIO(stand_in), formats=("JPEG", "PNG"))
    with contextlib.suppress(Exception):  # Pillow reports damaged EXIF with nearly every built-in exception.
        own = _own_exif(data)
        # TIFF/EP, which many DNG files follow, has the dates in the first directory.
        for directory in (own, own.get_ifd(ExifTags.IFD.Exif)):
            dates = {int(tag): directory[tag] for tag in _DATES if tag in directory}
            image.getexif().get_ifd(ExifTags.IFD.Exif).update(dates)
        if isinstance(xmp := own.get(ExifTags.Base.XMLPacket), bytes):
            image.info["xmp"] = xmp
    return image


@contextlib.contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    if not extra_formats.ARE_READ:
        raise ImageError(f"camera RAW needs {extra_formats.REMEDY}")
    import rawpy

    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            yield raw
    except rawpy.LibRawUnsufficientMemoryError:
        raise MemoryError from None
    except rawpy.LibRawError:
        raise ImageError("the RAW file is damaged, or from a camera that LibRaw does not know") from None


def _preview(raw: Any) -> bytes | None:
    import rawpy

    try:
        preview = raw.extract_thumb()
    except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
        return None
    if isinstance(preview.data, bytes):
        return preview.data  # LibRaw has given it an orientation, if it had no EXIF.
    return _as_png(Image.fromarray(preview.data.squeeze()), raw)


def _as_png(image: Image.Image, raw: Any) -> bytes:
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = _ORIENTATIONS[raw.sizes.flip]
    image.save(buffer, "PNG", exif=exif, compress_level=0)
    return buffer.getvalue()


def _developed(raw: Any, file_bytes: int) -> Image.Image:
    """Upright sRGB, with the camera's white balance."""
    import rawpy

    check_pixels(raw.sizes.raw_width, raw.sizes.raw_height)
    pixels = raw.sizes.raw_width * raw.sizes.raw_height
    is_halved = pixels > _MOST_DEMOSAICED
    cost = _BYTES_A_SENSOR_PIXEL * pixels + _BYTES_A_DEVELOPED_PIXEL * (pixels // 4 if is_halved else pixels)
    with decoding_budget().holding(cost, file_bytes):
        rgb = raw.postprocess(
            demosaic_algorithm=rawpy.DemosaicAlgorithm.PPG, half_size=is_halved, use_camera_wb=True, gamma=(2.4, 12.92)
        )
        return Image.fromarray(rgb.squeeze())


def _own_exif(data: bytes) -> Image.Exif:
    """Empty for Fujifilm, whose only EXIF is its preview's."""
    exif = Image.Exif()
    if data[4:12] == _CR3:
        exif.load(_canon_exif(data))
    elif data[:2] in _TIFF_HEADERS:
        exif.load(_TIFF_HEADERS[data[:2]] + data[4:] if data.startswith(_TIFF_VARIANTS) else data)
    return exif


def _canon_exif(data: bytes) -> bytes:
    """A CR3 keeps its EXIF directory as a TIFF of its own, in the box moov/uuid/CMT2."""
    for kind, start, end in boxes.boxes(data, *boxes.inside(data, 0, len(data))[b"moov"]):
        if kind == b"uuid" and data.startswith(_CANON_UUID, start):
            first, last = boxes.inside(data, start + len(_CANON_UUID), end)[b"CMT2"]
            return data[first:last]
    return b""
