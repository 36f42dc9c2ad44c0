"""What every trunk supplies, and the layers that convolutional ones are made of. All take NCHW tensors."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from paddle import nn
from paddle.nn import functional

from edge_train.models.registry import PIXEL_MEAN, PIXEL_STD

Arrays = dict[str, np.ndarray]
# From a layer's name within its block, and its full width, to the width that pruning has left it.
Width = Callable[[str, int], int]
_NORM_FIELDS = {"weight": "weight", "bias": "bias", "_mean": "running_mean", "_variance": "running_var"}


class Trunk(nn.Layer):
    """From normalised pixels to `width` features. A subclass makes its layers in `build`.

    Layers named `stem` and `blocks` are the ones that `--frozen-blocks` counts. A block with `inner_links`, pairs of
    a ConvNorm and the one that alone reads its channels, can be pruned.
    """

    width: int
    published_normalisation: ClassVar = ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
    """The mean and the deviation, in levels of 255, that the published weights expect."""

    def __init__(self, channels: dict[str, int], size: int) -> None:
        super().__init__()
        self._channels, self.size = channels, size
        self.build()

    def build(self) -> None:
        raise NotImplementedError

    def from_published(self, published: Arrays) -> Arrays:
        """The published tensors under our names, for our normalisation."""
        raise NotImplementedError

    @classmethod
    def from_stored(cls, stored: Arrays, version: int, size: int) -> Arrays:
        """The tensors of a checkpoint in that format, as the present definition names them."""
        return stored

    def next_blocks_width(self) -> Width:
        prefix = f"blocks.{len(self.blocks)}."
        return lambda name, default: self._channels.get(prefix + name, default)

    @classmethod
    def renormalised(cls, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A first convolution's weight for our normalisation, and what must be added to its outputs."""
        mean, std = (np.reshape(values, (3, 1, 1)) for values in cls.published_normalisation)
        return weight * (PIXEL_STD / std), (weight * (PIXEL_MEAN - mean) / std).sum(axis=(1, 2, 3))

    def from_timm(self, published: Arrays, units: Iterable[Sequence[str]]) -> Arrays:
        """Each unit names a ConvNorm of ours, timm's convolution and timm's batch norm. Those it lacks are skipped."""
        arrays = {}
        for ours, conv, norm in units:
            if f"{conv}.weight" in published:
                arrays[f"{ours}.conv.weight"] = published[f"{conv}.weight"]
                arrays |= {f"{ours}.norm.{our}": published[f"{norm}.{their}"] for our, their in _NORM_FIELDS.items()}
        arrays["stem.conv.weight"], offset = self.renormalised(arrays["stem.conv.weight"])
        arrays["stem.norm._mean"] = arrays["stem.norm._mean"] - offset
        return arrays


def timm_blocks(published: Arrays) -> list[str]:
    """The names of a timm model's blocks, in order."""
    found = {match[0] for key in published if (match := re.match(r"(blocks\.|layer)\d+\.\d+", key))}
    return sorted(found, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


class ConvNorm(nn.Layer):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int, activation: str, groups: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2D(inputs, outputs, size, stride, size // 2, groups=groups, bias_attr=False)
        self.norm = nn.BatchNorm2D(outputs)
        self.activation = activation

    def forward(self, x: Any) -> Any:
        x = self.norm(self.conv(x))
        return getattr(functional, self.activation)(x) if self.activation else x


class GlobalPool(nn.Layer):
    def forward(self, x: Any) -> Any:
        return functional.adaptive_avg_pool2d(x, 1)


class Mirror(nn.Layer):
    def forward(self, x: Any) -> Any:
        return x.flip([3])


class SqueezeExcite(nn.Layer):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2D(channels, squeezed, 1)
        self.expand = nn.Conv2D(squeezed, channels, 1)

    def gate(self, pooled: Any) -> Any:
        return functional.hardsigmoid(self.expand(functional.relu(self.reduce(pooled))))

    def forward(self, x: Any) -> Any:
        return x * self.gate(functional.adaptive_avg_pool2d(x, 1))
