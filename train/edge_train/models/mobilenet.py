"""MobileNets, written out here because pruning must be able to set each block's inner width."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from paddle import nn
from paddle.nn import functional

from edge_train.models.layers import Arrays, ConvNorm, GlobalPool, SqueezeExcite, Trunk, Width, timm_blocks

_EVENING_OUT = 0.6


class Layout(NamedTuple):
    kernel: int
    """Of the depthwise convolution, or 0 for none."""
    inner: int
    """0: the block is one plain convolution."""
    outputs: int
    stride: int = 1
    activation: str = "relu"
    squeezed: int = 0
    """The squeeze-and-excite width, if any."""
    first_kernel: int = 0
    """Of a further depthwise convolution before the expansion, if any."""


class InvertedResidual(nn.Layer):
    def __init__(self, inputs: int, layout: Layout, width: Width) -> None:
        super().__init__()
        kernel, inner, outputs, stride, activation, squeezed, first_kernel = layout
        expands, inner = inner != inputs, width("expand", inner)
        self.start = ConvNorm(inputs, inputs, first_kernel, 1, "", groups=inputs) if first_kernel else None
        self.expand = ConvNorm(inputs, inner, 1, 1, activation) if expands else None
        self.depthwise = ConvNorm(inner, inner, kernel, stride, activation, groups=inner) if kernel else None
        self.excite = SqueezeExcite(inner, squeezed) if squeezed else None
        self.project = ConvNorm(inner, outputs, 1, 1, "")
        self.adds_input = stride == 1 and inputs == outputs
        self.inner_links = [("expand", "project")] if expands else []

    def forward(self, x: Any) -> Any:
        y = x
        for layer in self.children():
            y = layer(y)
        return x + y if self.adds_input else y


class MobileNet(Trunk):
    ends: ClassVar[tuple[int, int, str]]
    """The channels of the stem and of the last convolution, and their activation."""
    layouts: ClassVar[list[Layout]]
    width = 1280

    def build(self) -> None:
        channels, features, activation = self.ends
        self.stem = ConvNorm(3, channels, 3, 2, activation)
        self.blocks = nn.LayerList()
        for layout in self.layouts:
            self.blocks.append(
                InvertedResidual(channels, layout, self.next_blocks_width())
                if layout.inner
                else ConvNorm(channels, layout.outputs, layout.kernel, layout.stride, layout.activation)
            )
            channels = layout.outputs
        self.top = ConvNorm(channels, features, 1, 1, activation)
        self.pool = GlobalPool()

    def head(self, pooled: Any) -> Any:
        return pooled.flatten(1)

    def forward(self, x: Any) -> Any:
        x = self.stem(x)
        for block in self.blocks:
            x = block(x)
        return self.head(self.pool(self.top(x)))

    def from_published(self, published: Arrays) -> Arrays:
        return self.from_timm(published, self._timm_units(published))

    def _timm_units(self, published: Arrays) -> Iterator[tuple[str, str, str]]:
        yield "stem", "conv_stem", "bn1"
        blocks = timm_blocks(published)
        for index, block in enumerate(blocks[: len(self.layouts)]):
            if f"{block}.conv_pwl.weight" in published:
                names = [
                    (".expand", "conv_pw", "bn1"),
                    (".depthwise", "conv_dw", "bn2"),
                    (".project", "conv_pwl", "bn3"),
                ]
            elif f"{block}.conv_dw.weight" in published:
                names = [(".depthwise", "conv_dw", "bn1"), (".project", "conv_pw", "bn2")]
            else:
                parts = {".start": "dw_start", ".expand": "pw_exp", ".depthwise": "dw_mid", ".project": "pw_proj"}
                names = [("", "conv", "bn1"), *((ours, f"{part}.conv", f"{part}.bn") for ours, part in parts.items())]
            yield from ((f"blocks.{index}{ours}", f"{block}.{conv}", f"{block}.{norm}") for ours, conv, norm in names)
        if len(blocks) == len(self.layouts):
            yield "top", "conv_head", "bn2"
        else:
            yield "top", f"{blocks[-1]}.conv", f"{blocks[-1]}.bn1"


class MobileNetV2(MobileNet):
    ends = (32, 1280, "relu6")
    layouts: ClassVar = [
        Layout(3, inner, outputs, stride, "relu6")
        for inner, outputs, stride in [
            *[(32, 16, 1), (96, 24, 2), (144, 24, 1), (144, 32, 2), (192, 32, 1), (192, 32, 1), (192, 64, 2)],
            *[(384, 64, 1), (384, 64, 1), (384, 64, 1), (384, 96, 1), (576, 96, 1), (576, 96, 1), (576, 160, 2)],
            *[(960, 160, 1), (960, 160, 1), (960, 320, 1)],
        ]
    ]


class MobileNetV3(MobileNet):
    ends = (16, 960, "hardswish")
    layouts: ClassVar = [
        Layout(3, 16, 16),
        Layout(3, 64, 24, 2),
        Layout(3, 72, 24),
        Layout(5, 72, 40, 2, "relu", 24),
        *[Layout(5, 120, 40, 1, "relu", 32)] * 2,
        Layout(3, 240, 80, 2, "hardswish"),
        Layout(3, 200, 80, 1, "hardswish"),
        *[Layout(3, 184, 80, 1, "hardswish")] * 2,
        Layout(3, 480, 112, 1, "hardswish", 120),
        Layout(3, 672, 112, 1, "hardswish", 168),
        Layout(5, 672, 160, 2, "hardswish", 168),
        *[Layout(5, 960, 160, 1, "hardswish", 240)] * 2,
    ]

    def build(self) -> None:
        super().build()
        self.hidden = nn.Linear(self.ends[1], self.width)

    def head(self, pooled: Any) -> Any:
        return functional.hardswish(self.hidden(pooled.flatten(1)))

    def from_published(self, published: Arrays) -> Arrays:
        arrays = super().from_published(published)
        for index, block in enumerate(timm_blocks(published)):
            for key in published:
                if key.startswith(prefix := f"{block}.se.conv_"):
                    arrays[f"blocks.{index}.excite.{key.removeprefix(prefix)}"] = published[key]
        weight, bias = published["conv_head.weight"], published["conv_head.bias"]
        return arrays | {"hidden.weight": weight[:, :, 0, 0].T, "hidden.bias": bias}


class MobileNetV4(MobileNet):
    """The small, convolutional one."""

    ends = (32, 960, "relu")
    layouts: ClassVar = [
        Layout(3, 0, 32, 2),
        Layout(1, 0, 32),
        Layout(3, 0, 96, 2),
        Layout(1, 0, 64),
        Layout(5, 192, 96, 2, first_kernel=5),
        *[Layout(3, 192, 96)] * 4,
        Layout(0, 384, 96, first_kernel=3),
        Layout(3, 576, 128, 2, first_kernel=3),
        Layout(5, 512, 128, first_kernel=5),
        Layout(5, 512, 128),
        Layout(5, 384, 128),
        *[Layout(3, 512, 128)] * 2,
    ]

    def build(self) -> None:
        super().build()
        self.hidden = ConvNorm(self.ends[1], self.width, 1, 1, "relu")

    def head(self, pooled: Any) -> Any:
        return self.hidden(pooled).flatten(1)

    def _timm_units(self, published: Arrays) -> Iterator[tuple[str, str, str]]:
        yield from super()._timm_units(published)
        yield "hidden", "conv_head", "norm_head"

    def from_published(self, published: Arrays) -> Arrays:
        """The same function, with the largest channels of each residual stream made smaller.

        As published, a few are twenty times the size of the rest, and int8's one scale leaves those few levels.
        """
        arrays = super().from_published(published)
        for stage in (range(4, 10), range(10, 16)):
            writers = [f"blocks.{index}.project.norm.{field}" for index in stage for field in ("weight", "bias")]
            size = np.sqrt(sum(arrays[name] ** 2 for name in writers))
            factor = (np.median(size) / size).clip(max=1) ** _EVENING_OUT
            arrays |= {name: arrays[name] * factor for name in writers}
            for index in stage:
                readers = (f"blocks.{index + 1}.start", f"blocks.{index + 1}.expand", "top")
                name = next(f"{reader}.conv.weight" for reader in readers if f"{reader}.conv.weight" in arrays)
                shape = (-1, 1, 1, 1) if ".start." in name else (1, -1, 1, 1)
                arrays[name] = arrays[name] / factor.reshape(shape)
        return arrays
