"""Drawing made-up text and shapes. Positions and sizes are fractions of the sheet."""

import colorsys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

import matplotlib
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

T = TypeVar("T")
Colour = tuple[int, ...]
Box = tuple[float, float, float, float]

# Matplotlib brings these fonts, so every machine draws the same pictures.
SERIF = ("DejaVuSerif", "DejaVuSerif-Bold", "STIXGeneral", "STIXGeneralBol")
ITALIC = ("DejaVuSerif-BoldItalic", "DejaVuSerif-Italic", "STIXGeneralItalic", "STIXGeneralBolIta")
SANS = ("DejaVuSans", "DejaVuSans-Bold")
MONO = ("DejaVuSansMono", "DejaVuSansMono-Bold")
INK, WHITE = (25, 25, 30), (255, 255, 255)
_SYLLABLES = [start + end for start in "bcdfghklmnprstvw" for end in ("a", "e", "i", "o", "u", "en", "ar", "ol", "is")]


@cache
def _font(name: str, pixels: int) -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    return ImageFont.truetype(path, pixels, layout_engine=ImageFont.Layout.BASIC)


def pick(random: Generator, choices: Sequence[T]) -> T:
    return choices[random.integers(len(choices))]


def colour(random: Generator, saturation: tuple[float, float], value: tuple[float, float]) -> Colour:
    rgb = colorsys.hsv_to_rgb(random.random(), random.uniform(*saturation), random.uniform(*value))
    return tuple(round(255 * part) for part in rgb)


def words(random: Generator, count: int) -> str:
    return " ".join("".join(pick(random, _SYLLABLES) for _ in range(random.integers(1, 4))) for _ in range(count))


def digits(random: Generator, pattern: str) -> str:
    """The pattern with a digit for each #."""
    return "".join(str(random.integers(10)) if mark == "#" else mark for mark in pattern)


class Sheet:
    def __init__(self, width: int, height: int, paper: Colour) -> None:
        self.image = Image.new("RGB", (width, height), paper)
        self._draw = ImageDraw.Draw(self.image, "RGBA")

    def _pixels(self, box: Box) -> tuple[int, int, int, int]:
        width, height = self.image.size
        return round(box[0] * width), round(box[1] * height), round(box[2] * width), round(box[3] * height)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        font: str,
        size: float,
        ink: Colour = INK,
        anchor: str = "lm",
        room: float = 0.8,
    ) -> None:
        """One line, `size` of the sheet's width high, cut off where it would be longer than `room`."""
        face = _font(font, max(5, round(size * self.image.width)))
        if (length := face.getlength(text)) > room * self.image.width:
            text = text[: int(len(text) * room * self.image.width / length)]
        self._draw.text((x * self.image.width, y * self.image.height), text, ink, face, anchor)

    def box(self, box: Box, fill: Colour | None, outline: Colour | None = None, line: int = 1, radius: int = 0) -> None:
        self._draw.rounded_rectangle(self._pixels(box), radius, fill, outline, line)

    def disc(self, x: float, y: float, radius: float, fill: Colour | None, outline: Colour | None = None) -> None:
        self._draw.circle((x * self.image.width, y * self.image.height), radius * self.image.width, fill, outline, 2)

    def line(self, points: Sequence[tuple[float, float]], ink: Colour = INK, width: int = 1) -> None:
        self._draw.line([(x * self.image.width, y * self.image.height) for x, y in points], ink, width)

    def picture(self, box: Box, photo: Image.Image) -> None:
        left, top, right, bottom = self._pixels(box)
        self.image.paste(photo.resize((right - left, bottom - top)), (left, top))
