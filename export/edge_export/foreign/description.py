"""How a foreign model is used, as its user or its publisher says."""

import math
from dataclasses import dataclass, replace
from typing import Any

from edge_train.data.samples import Labels

Triple = tuple[float, float, float]
Shape = tuple[int, int]
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class UnknownStep(Exception):
    """A published step of preprocessing that edge-album cannot follow. The message names it."""


@dataclass(frozen=True)
class Description:
    """None where nothing is said."""

    task: str | None = None
    labels: Labels | None = None
    size: Shape | None = None
    """Height and width."""
    resize: int | None = None
    view: str | None = None
    resampling: str | None = None
    scale: float | None = None
    mean: Triple | None = None
    std: Triple | None = None
    bgr: bool | None = None
    threshold: float | None = None
    """Of each tag, or of the second of two classes."""
    rounding: str | None = None
    has_class_threshold: bool | None = None
    """Whether it is published to choose its class by a threshold. Otherwise a threshold is only a tagger's."""
    usual_task: str | None = None
    """What its library takes a model for, unless the model's outputs show otherwise."""
    unknown_decision: str | None = None
    """A published step after the model that edge-album cannot follow."""

    def over(self, other: "Description") -> "Description":
        """A size replaces the other's whole geometry, and a mean is in the units of its own scale."""
        other = replace(other, resize=None, view=None) if self.size and self.size != other.size else other
        other = replace(other, scale=None) if self.mean and self.std else other
        said = {name: value for name, value in vars(self).items() if value is not None}
        return replace(other, **said)


def _imagenet(size: Shape | None) -> Description:
    """torchvision's steps for ImageNet: a short side of 256 and a centre crop of 224, in proportion at other sizes."""
    size = size or (224, 224)
    return Description(
        size=size,
        resize=round(max(size) * 256 / 224),
        view="crop",
        resampling="bilinear",
        rounding="torchvision",
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
        bgr=False,
    )


# From the size of a model's input, if that is known, to its preprocessing.
PRESETS = {"imagenet": _imagenet}


def geometry(resized: Shape | int, crop: Shape | None) -> Description:
    """A resize to a shape or to a short side, and then perhaps a centre crop. Raises UnknownStep."""
    if isinstance(resized, int):
        if crop is None:
            raise UnknownStep("resize of the short side with no crop")
        side, view = resized, "crop"
    elif crop in (None, resized):
        return Description(size=resized, view="whole")
    elif resized[0] != resized[1]:
        raise UnknownStep(f"crop after a resize to {resized[0]} × {resized[1]}")
    else:
        side, view = resized[0], "whole"
    if crop and max(crop) > side:
        raise UnknownStep("crop that is larger than the picture")
    return Description(size=crop, resize=side, view=view)


def shape_of(size: Any) -> Shape:
    """From one side, or from a height and a width."""
    height, width = size if isinstance(size, list | tuple) else (size, size)
    return int(height), int(width)


def triple(values: Any) -> Triple:
    """A number for each colour, from three or from one for all, as a sequence or as text. Raises ValueError."""
    if isinstance(values, str):
        values = values.strip("[]() ").replace(",", " ").split()
    numbers = [float(values)] if isinstance(values, int | float) else [float(value) for value in values]
    if len(numbers) not in (1, 3):
        raise ValueError("write three numbers, as in 0.485,0.456,0.406, or one for all colours")
    red, green, blue = numbers if len(numbers) == 3 else numbers * 3
    return red, green, blue


def fraction(text: str) -> float:
    """A positive number such as 0.5 or 1/255. Raises ValueError."""
    above, slash, below = text.partition("/")
    divisor = float(below) if slash else 1.0
    if not divisor or not 0 < float(above) / divisor < math.inf:
        raise ValueError(f"{text} is not a finite number above 0")
    return float(above) / divisor
