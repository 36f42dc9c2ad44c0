"""Pictures with their results drawn on them."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from edge_runtime.pictures.decoding import Box

_ACCENT = "#ffd43b"


def annotate(image: Image.Image, tags: Sequence[str], boxes: Sequence[tuple[Box, str]], scale: float = 1) -> None:
    """Draw tags and captioned boxes on the image. `scale` takes the boxes to its size."""
    draw, height = ImageDraw.Draw(image), max(12, max(image.size) // 45)
    font = ImageFont.load_default(height)

    def caption(left: float, top: float, text: str) -> None:
        left = max(0, min(left, image.width - draw.textlength(text, font) - 8))
        draw.rectangle((left, top, left + draw.textlength(text, font) + 8, top + height * 1.3), _ACCENT)
        draw.text((left + 4, top), text, "black", font)

    for box, text in boxes:
        left, top, width, tall = (value * scale for value in box)
        draw.rectangle((left, top, left + width, top + tall), outline=_ACCENT, width=max(2, height // 10))
        if text:
            caption(left, max(0, top - height * 1.3), text)
    for row, tag in enumerate(tags):
        caption(4, 4 + row * height * 1.45, tag)


def save_new(image: Image.Image, folder: Path, stem: str) -> Path:
    """Save as a JPEG, under a name that no file has yet."""
    folder.mkdir(parents=True, exist_ok=True)
    names = itertools.chain([f"{stem}.jpg"], (f"{stem}-{number}.jpg" for number in itertools.count(2)))
    path = next(folder / name for name in names if not (folder / name).exists())
    with path.open("xb") as file:
        image.save(file, "JPEG", quality=90)
    return path
