"""Any of Pillow's pixel formats to 8-bit sRGB, as a photo viewer shows it."""

import functools
import io

import numpy as np
from PIL import Image, ImageCms


def to_8bit(image: Image.Image) -> Image.Image:
    """An image in a mode that Pillow can resample: L, RGB, RGBA or CMYK."""
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which turns 16-bit grey white.
        values = np.asarray(image, np.float32)
        peak = np.nanmax(values)
        white = 65535 if image.mode.startswith("I;16") or peak > 255 else 255 if peak > 1 else 1
        return Image.fromarray(np.nan_to_num(values * (255 / white) + 0.5).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply the colour profile, and put transparent parts on white."""
    if image.mode == "RGBA":
        flat = Image.new("RGB", image.size, "white")
        flat.paste(to_srgb(image.convert("RGB"), profile), mask=image)
        return flat
    if profile and (transform := _transform(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if (source.profile.profile_description or "").startswith("sRGB IEC61966-2"):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None  # Real photos carry profiles that do not fit their pixels, and viewers ignore those.
