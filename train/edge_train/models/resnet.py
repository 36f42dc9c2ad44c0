"""ResNets, written out here because pruning must be able to set each block's inner width."""

from typing import Any, ClassVar

from paddle import nn
from paddle.nn import functional

from edge_train.models.layers import Arrays, ConvNorm, Trunk, Width, timm_blocks


class Residual(nn.Layer):
    def __init__(self, inputs: int, inner: int, stride: int, bottleneck: bool, width: Width) -> None:
        super().__init__()
        outputs = inner * 4 if bottleneck else inner
        shapes = [(1, 1), (3, stride), (1, 1)] if bottleneck else [(3, stride), (3, 1)]
        self.inner_links = [(f"units.{i}", f"units.{i + 1}") for i in range(len(shapes) - 1)]
        channels = [inputs, *(width(name, inner) for name, _ in self.inner_links), outputs]
        self.units = nn.LayerList(
            ConvNorm(channels[i], channels[i + 1], size, step, "relu" if i < len(shapes) - 1 else "")
            for i, (size, step) in enumerate(shapes)
        )
        self.shortcut = ConvNorm(inputs, outputs, 1, stride, "") if stride > 1 or inputs != outputs else None

    def forward(self, x: Any) -> Any:
        y = x
        for unit in self.units:
            y = unit(y)
        return functional.relu(y + (x if self.shortcut is None else self.shortcut(x)))


class ResNet(Trunk):
    stages: ClassVar[tuple[int, ...]]
    bottleneck: ClassVar[bool]

    def build(self) -> None:
        self.width = 64
        self.stem = ConvNorm(3, self.width, 7, 2, "relu")
        self.blocks = nn.LayerList()
        for stage, count in enumerate(self.stages):
            for index in range(count):
                stride = 2 if stage and not index else 1
                self.blocks.append(Residual(self.width, 64 << stage, stride, self.bottleneck, self.next_blocks_width()))
                self.width = (256 if self.bottleneck else 64) << stage

    def forward(self, x: Any) -> Any:
        x = functional.max_pool2d(self.stem(x), 3, 2, 1)
        for block in self.blocks:
            x = block(x)
        return functional.adaptive_avg_pool2d(x, 1).flatten(1)

    def from_published(self, published: Arrays) -> Arrays:
        names = [(f"units.{i}", f"conv{i + 1}", f"bn{i + 1}") for i in range(3)]
        names.append(("shortcut", "downsample.0", "downsample.1"))
        units = [
            (f"blocks.{index}.{ours}", f"{block}.{conv}", f"{block}.{norm}")
            for index, block in enumerate(timm_blocks(published))
            for ours, conv, norm in names
        ]
        return self.from_timm(published, [("stem", "conv1", "bn1"), *units])


class ResNet18(ResNet):
    stages, bottleneck = (2, 2, 2, 2), False


class ResNet50(ResNet):
    stages, bottleneck = (3, 4, 6, 3), True
