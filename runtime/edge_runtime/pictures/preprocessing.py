"""How a picture becomes a classifier's input. Training, the parity gate and the device all call this."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from PIL import Image

from edge_runtime.pictures.decoding import Need, short_side

VIEWS = ("whole", "crop")
# The aliased ones read only the pixels nearest to each point, as OpenCV's resize does.
RESAMPLINGS = ("bilinear", "bicubic", "bilinear-aliased", "bicubic-aliased")
SMALLEST, LARGEST = 8, 2048
# Of a picture that is taller than the first, for its width, only a top part of the second shape is seen.
_TALLEST, _SCREEN = 3.5, 2.0


@dataclass(frozen=True, repr=False)
class Preprocessing:
    """`crop` scales the picture's short side to `resize`, and takes the centre.

    `whole` squeezes it into the input, or into a square of `resize` whose centre is then taken.
    """

    size: int
    """The input's height."""
    view: str = "whole"
    resize: int | None = None
    width: int | None = None
    """None for a square."""
    resampling: str = RESAMPLINGS[0]

    def __post_init__(self) -> None:
        if self.view not in VIEWS or self.resampling not in RESAMPLINGS:
            raise ValueError(f"there is no view {self.view!r} with the resampling {self.resampling!r}")
        if not SMALLEST <= min(self.shape) <= max(self.shape) <= (self.resize or max(self.shape)) <= LARGEST:
            raise ValueError(f"each side must satisfy {SMALLEST} ≤ size ≤ resize ≤ {LARGEST}: got {self}")

    @classmethod
    def standard(cls, size: int, view: str) -> "Preprocessing":
        """With ImageNet's proportion of 256 to 224 for the crop."""
        return cls(size, view, round(size * 256 / 224) if view == "crop" else None)

    def to_json(self) -> dict[str, Any]:
        """The last two fields only where they are set. Stored fingerprints depend on it, through the repr."""
        unset = {field.name for field in fields(self)[3:] if getattr(self, field.name) == field.default}
        return {name: value for name, value in vars(self).items() if name not in unset}

    def __repr__(self) -> str:
        return f"Preprocessing({', '.join(f'{name}={value!r}' for name, value in self.to_json().items())})"

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.size, self.width or self.size

    @property
    def is_aliased(self) -> bool:
        return self.resampling.endswith("aliased")

    @property
    def need(self) -> Need:
        """A reduced decode smooths, which a model that was trained on aliased pictures has not seen."""
        return (lambda *_: 1.0) if self.is_aliased else short_side(self.resize or max(self.shape))

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Height × width × 3 uint8 RGB pixels."""
        method, box = Image.Resampling[self.resampling.partition("-")[0].upper()], self._box(*image.size)
        if self.is_aliased:
            return np.asarray(image.transform(self.shape[::-1], Image.Transform.EXTENT, box, method))
        return np.asarray(image.resize(self.shape[::-1], method, box))

    def _box(self, width: int, height: int) -> tuple[float, float, float, float]:
        if self.view == "whole" and not self.resize:
            # Squeezed into a square, a long screenshot would be mere stripes.
            is_long = height > _TALLEST * width and not self.width and not self.is_aliased
            return 0, 0, width, _SCREEN * width if is_long else height
        spans = (min(width, height),) * 2 if self.view == "crop" else (height, width)
        tall, wide = (
            span * side / (self.resize or max(self.shape)) for span, side in zip(spans, self.shape, strict=True)
        )
        return (width - wide) / 2, (height - tall) / 2, (width + wide) / 2, (height + tall) / 2
