"""From a file's bytes to a Pillow image whose pixels are still to be decoded, by the cheapest way that will do."""

import io

from PIL import Image
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile

from edge_runtime.errors import ImageError
from edge_runtime.pictures import boxes, extra_formats, jpeg, png, tiff

_PILLOW_FORMATS = ("PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP")
Size = tuple[int, int]


def unwrapped(data: bytes) -> bytes:
    """The file, or the one inside it that stands for it."""
    return extra_formats.raw_preview(data) if extra_formats.is_raw(data) else data


def open_image(data: bytes) -> ImageFile:
    """Read the header and the metadata."""
    if not (data := unwrapped(data)):
        raise ImageError("the file is empty")
    if data.startswith(jpeg.START):
        return jpeg.open_jpeg(data)
    if extra_formats.is_jpeg_xl(data):
        return extra_formats.open_jpeg_xl(data)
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
    elif data.startswith(tiff.BIG_ENDIAN_BIGTIFF):
        data = tiff.as_classic(data)
    return Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)


def preview(data: bytes, original: Image.Image, wanted: Size) -> Image.Image | None:
    """A copy in the file that has `wanted` pixels, and costs next to nothing beside the picture."""
    if isinstance(original, JpegImageFile):
        return jpeg.large_preview(data, original, wanted) if jpeg.has_end(data) else None
    full = original.size
    original.draft(None, wanted)  # For HEIC: a thumbnail that is a scaled copy of the picture.
    return original if original.size != full else None


def scaled(data: bytes, original: Image.Image, wanted: Size, shortcuts: bool, depth: float) -> tuple[Image.Image, int]:
    """With at least `wanted` pixels, and perhaps only the top share `depth` of its rows. Also all its rows' count."""
    if not isinstance(original, JpegImageFile):
        return original, original.height
    fitting = min(original.width // wanted[0], original.height // wanted[1])
    step = next(step for step in (8, 4, 2, 1) if step <= max(1, fitting))
    if not jpeg.has_end(data):
        data = jpeg.completed(data, original)
    elif shortcuts and original.info.get("progressive") and step >= 4:
        data = jpeg.first_scans(data, step) or data
    if (rows := 16 * (int(depth * original.height) // 16 + 2)) < original.height:
        data = jpeg.top_rows(data, rows)
    image = jpeg.open_jpeg(data, (original.width // step, 1))
    return image, -(-original.height // round(original.width / image.width))
