"""How a picture becomes a classifier's input. Training, the parity gate and the device all call this."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from edge_runtime.pictures.decoding import Need, short_side

VIEWS = ("whole", "crop")
# Of a picture that is taller than the first, for its width, only a top part of the second shape is seen.
_TALLEST, _SCREEN = 3.5, 2.0


@dataclass(frozen=True)
class Preprocessing:
    """`whole` squeezes the picture into a square; `crop` scales its short side to `resize` and takes the centre."""

    size: int
    view: str = "whole"
    resize: int | None = None

    def __post_init__(self) -> None:
        if self.view not in VIEWS or not 32 <= self.size <= (self.resize or self.size) <= 2048:
            raise ValueError(f"the view must be whole or crop, and 32 ≤ size ≤ resize ≤ 2048: got {self}")

    @classmethod
    def standard(cls, size: int, view: str) -> "Preprocessing":
        """With ImageNet's proportion of 256 to 224 for the crop."""
        return cls(size, view, round(size * 256 / 224) if view == "crop" else None)

    @property
    def need(self) -> Need:
        return short_side(self.resize or self.size)

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Size × size × 3 uint8 RGB pixels."""
        width, height = image.size
        box = (0.0, 0.0, float(width), float(height))
        if self.view == "whole" and height > _TALLEST * width:  # Squeezed, a long screenshot would be mere stripes.
            box = (0.0, 0.0, float(width), _SCREEN * width)
        elif self.view == "crop":
            side = min(width, height) * self.size / (self.resize or self.size)
            box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
        return np.asarray(image.resize((self.size, self.size), Image.Resampling.BILINEAR, box))
