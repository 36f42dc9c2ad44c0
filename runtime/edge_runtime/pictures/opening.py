"""From a file's bytes to a Pillow image whose pixels are still to be decoded, by the cheapest way that will do."""

import io

from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile

from edge_runtime.errors import ImageError
from edge_runtime.pictures import boxes, completeness, extra_formats, jpeg, png, raw, signatures, tiff, tiles
from edge_runtime.pictures.orientation import SIDEWAYS, WHOLE, Edges

_PILLOW_FORMATS = ("PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP")
Size = tuple[int, int]
# The whole picture's left, top, right and bottom, in the pixels of an image that may be only a part of it.
Extent = tuple[int, int, int, int]


def unwrapped(data: bytes) -> bytes | Image.Image:
    """The file or, for camera RAW, the picture that stands for it."""
    return raw.picture(data) if raw.is_raw(data) else data


def open_image(data: bytes) -> ImageFile:
    """Read the header and the metadata. The pixels of camera RAW come from `unwrapped`, and not from here."""
    if not data:
        raise ImageError("the file is empty")
    if data.startswith(jpeg.START):
        return jpeg.open_jpeg(data)
    if extra_formats.is_jpeg_xl(data):
        return extra_formats.open_jpeg_xl(data)
    if raw.is_raw(data):
        return raw.open_metadata(data)
    signatures.refuse_video(data[: signatures.HEAD_BYTES])
    if data[4:8] == b"ftyp":
        completeness.check_boxes(data)
        if b"avif" not in data[8 : int.from_bytes(data[:4])] and data[8:12] != b"avis":
            import pillow_heif  # Only libraries that hold HEIC files pay for loading it.

            pillow_heif.options.DECODE_THREADS = 1  # Photos are already decoded in parallel.
            return pillow_heif.HeifImageFile(io.BytesIO(data))
    elif data[8:12] == b"WEBP":
        completeness.check_webp(data)
    elif data.startswith(png.SIGNATURE):
        data = png.with_plain_text(data)
    elif data.startswith(tiff.BIG_ENDIAN_BIGTIFF):
        data = tiff.as_classic(data)
    return Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)


def orientation_left(data: bytes, image: Image.Image, exif: Image.Exif) -> int | None:
    """The EXIF orientation that the decoder leaves to be applied.

    libheif applies a HEIC's irot and imir boxes, which its EXIF only repeats. Without them, the EXIF counts.
    """
    stated = image.info.get("original_orientation")  # pillow-heif moves it there.
    if image.format != "HEIF" or not data or not stated or boxes.has_turn(data):
        return exif.get(ExifTags.Base.Orientation)
    # Some converters turn the pixels and keep the camera's EXIF, whose width and height then lie the other way.
    fields = exif.get_ifd(ExifTags.IFD.Exif)
    width, height = (fields.get(tag) for tag in (ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight))
    if stated in SIDEWAYS and width != height and (height, width) == boxes.stated_size(data):
        return None
    return stated


def preview(data: bytes, original: Image.Image, wanted: Size) -> Image.Image | None:
    """A copy in the file that has `wanted` pixels, and costs next to nothing beside the picture."""
    if isinstance(original, JpegImageFile):
        return jpeg.large_preview(data, original, wanted) if jpeg.has_end(data) else None
    full = original.size
    original.draft(None, wanted)  # For HEIC: a thumbnail that is a scaled copy of the picture.
    return original if original.size != full else None


def is_tiled(image: Image.Image) -> bool:
    """Whether a part of it is quicker to decode than the whole. Transparency is a grid of its own."""
    return "tiling" in image.info and not image.has_transparency_data


def scaled(
    data: bytes, original: Image.Image, wanted: Size, shortcuts: bool, edges: Edges
) -> tuple[Image.Image, Extent]:
    """With at least `wanted` pixels, and perhaps only a part that holds those edges."""
    if is_tiled(original) and edges != WHOLE and (part := tiles.part(data, edges)):
        left, top = (-round(edge * side) for edge, side in zip(part[1], original.size, strict=False))
        return open_image(part[0]), (left, top, left + original.width, top + original.height)
    if not isinstance(original, JpegImageFile):
        return original, (0, 0, *original.size)
    fitting = min(original.width // wanted[0], original.height // wanted[1])
    step = next(step for step in (8, 4, 2, 1) if step <= max(1, fitting))
    if not jpeg.has_end(data):
        data = jpeg.completed(data, original)
    elif shortcuts and original.info.get("progressive") and step >= 4:
        data = jpeg.first_scans(data, step) or data
    if (rows := 16 * (int(edges[3] * original.height) // 16 + 2)) < original.height:
        data = jpeg.top_rows(data, rows)
    image = jpeg.open_jpeg(data, (original.width // step, 1))
    return image, (0, 0, image.width, -(-original.height // round(original.width / image.width)))
