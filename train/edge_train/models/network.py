"""The backbones, written out here because pruning must be able to set each block's inner width."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional

from edge_train.models import vit as dino
from edge_train.models.registry import PIXEL_MEAN, PIXEL_STD, TEACHER_ONLY, Architecture

Width = Callable[[str, int], int]
TWIN = "twin."

# Kernel, inner channels, output channels, stride, activation, and the squeeze-and-excite width if any.
_MOBILENET_V2 = [
    (3, inner, out, stride, "relu6", 0)
    for inner, out, stride in [
        *[(32, 16, 1), (96, 24, 2), (144, 24, 1), (144, 32, 2), (192, 32, 1), (192, 32, 1), (192, 64, 2)],
        *[(384, 64, 1), (384, 64, 1), (384, 64, 1), (384, 96, 1), (576, 96, 1), (576, 96, 1), (576, 160, 2)],
        *[(960, 160, 1), (960, 160, 1), (960, 320, 1)],
    ]
]
_MOBILENET_V3 = [
    (3, 16, 16, 1, "relu", 0),
    (3, 64, 24, 2, "relu", 0),
    (3, 72, 24, 1, "relu", 0),
    (5, 72, 40, 2, "relu", 24),
    *[(5, 120, 40, 1, "relu", 32)] * 2,
    (3, 240, 80, 2, "hardswish", 0),
    (3, 200, 80, 1, "hardswish", 0),
    *[(3, 184, 80, 1, "hardswish", 0)] * 2,
    (3, 480, 112, 1, "hardswish", 120),
    (3, 672, 112, 1, "hardswish", 168),
    (5, 672, 160, 2, "hardswish", 168),
    *[(5, 960, 160, 1, "hardswish", 240)] * 2,
]


class ConvNorm(nn.Layer):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int, activation: str, groups: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2D(inputs, outputs, size, stride, size // 2, groups=groups, bias_attr=False)
        self.norm = nn.BatchNorm2D(outputs)
        self.activation = activation

    def forward(self, x: Any, fast: bool = False) -> Any:
        if fast:
            from edge_train.models.cpu.conv_norm import conv_norm  # Loading Numba is wasted on a GPU.

            x = conv_norm(x, self.conv, self.norm, self.activation)
            return functional.hardswish(x) if self.activation == "hardswish" else x
        x = self.norm(self.conv(x))
        return getattr(functional, self.activation)(x) if self.activation else x


class SqueezeExcite(nn.Layer):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2D(channels, squeezed, 1)
        self.expand = nn.Conv2D(squeezed, channels, 1)

    def forward(self, x: Any, fast: bool = False) -> Any:
        pooled = x.mean(axis=[1, 2]).unsqueeze([2, 3]) if fast else functional.adaptive_avg_pool2d(x, 1)
        gate = functional.hardsigmoid(self.expand(functional.relu(self.reduce(pooled))))
        return x * (gate.reshape([x.shape[0], 1, 1, -1]) if fast else gate)


class InvertedResidual(nn.Layer):
    def __init__(self, inputs: int, layout: tuple[int, int, int, int, str, int], width: Width) -> None:
        super().__init__()
        size, inner, outputs, stride, activation, squeezed = layout
        expands, inner = inner != inputs, width("expand", inner)
        self.expand = ConvNorm(inputs, inner, 1, 1, activation) if expands else None
        self.depthwise = ConvNorm(inner, inner, size, stride, activation, groups=inner)
        self.excite = SqueezeExcite(inner, squeezed) if squeezed else None
        self.project = ConvNorm(inner, outputs, 1, 1, "")
        self.adds_input = stride == 1 and inputs == outputs
        self.inner_links = [("expand", "project")] if expands else []

    def forward(self, x: Any, fast: bool = False) -> Any:
        y = x
        for layer in self.children():
            y = layer(y, fast)
        return x + y if self.adds_input else y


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

    def forward(self, x: Any, fast: bool = False) -> Any:
        y = x
        for unit in self.units:
            y = unit(y)
        return functional.relu(y + (x if self.shortcut is None else self.shortcut(x)))


class Trunk(nn.Layer):
    """From a picture to `width` features. `channels` has the widths that pruning has narrowed."""

    def __init__(self, backbone: str, channels: dict[str, int]) -> None:
        super().__init__()
        self._backbone, self._channels, self.is_mobile = backbone, channels, backbone.startswith("mobilenet")
        self.dino = dino.Dino() if backbone == TEACHER_ONLY else None
        if self.dino is not None:
            features = 2 * dino.WIDTH
        else:
            features = self._build_mobilenet() if self.is_mobile else self._build_resnet()
        self.hidden = nn.Linear(features, 1280) if backbone == "mobilenetv3" else None
        self.width = features if self.hidden is None else 1280

    def _width(self) -> Width:
        prefix = f"blocks.{len(self.blocks)}."
        return lambda name, default: self._channels.get(prefix + name, default)

    def _build_mobilenet(self) -> int:
        is_v2 = self._backbone == "mobilenetv2"
        channels, features, activation = (32, 1280, "relu6") if is_v2 else (16, 960, "hardswish")
        self.stem = ConvNorm(3, channels, 3, 2, activation)
        self.blocks = nn.LayerList()
        for layout in _MOBILENET_V2 if is_v2 else _MOBILENET_V3:
            self.blocks.append(InvertedResidual(channels, layout, self._width()))
            channels = layout[2]
        self.top = ConvNorm(channels, features, 1, 1, activation)
        return features

    def _build_resnet(self) -> int:
        bottleneck = self._backbone == "resnet50"
        channels = 64
        self.stem = ConvNorm(3, channels, 7, 2, "relu")
        self.blocks = nn.LayerList()
        for stage, count in enumerate((3, 4, 6, 3) if bottleneck else (2, 2, 2, 2)):
            for index in range(count):
                stride = 2 if stage and not index else 1
                self.blocks.append(Residual(channels, 64 << stage, stride, bottleneck, self._width()))
                channels = (256 if bottleneck else 64) << stage
        return channels

    def pooled(self, x: Any, fast: bool) -> Any:
        x = self.stem(x, fast)
        if not self.is_mobile:
            x = functional.max_pool2d(x, 3, 2, 1)
        for block in self.blocks:
            x = block(x, fast)
        if self.is_mobile:
            x = self.top(x, fast)
        x = x.mean(axis=[1, 2]) if fast else functional.adaptive_avg_pool2d(x, 1).flatten(1)
        return x if self.hidden is None else functional.hardswish(self.hidden(x))


class Network(Trunk):
    """Called as a layer, it takes normalised NCHW floats, as its static model does, and returns logits."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture.backbone, architecture.channels)
        self.architecture = architecture
        twins = {name.removeprefix(TWIN): n for name, n in architecture.channels.items() if name.startswith(TWIN)}
        self.twin = Trunk(architecture.backbone, twins) if architecture.twin else None
        self.classifier = nn.Linear(
            self.width * (1 + architecture.twin),
            architecture.outputs,
            weight_attr=paddle.ParamAttr(initializer=nn.initializer.Normal(std=0.001)),
        )

    @property
    def has_fast_path(self) -> bool:
        """Whether `features` runs channels-last, on the kernels of cpu_units."""
        return self.is_mobile and self.classifier.weight.place.is_cpu_place()

    def _features(self, x: Any, fast: bool) -> Any:
        if self.architecture.mirrored:
            x = paddle.concat([x, x.flip([2 if fast else 3])])
        features = self.pooled(x, fast)
        if self.twin is not None:
            features = paddle.concat([features, self.twin.pooled(x, fast)], axis=1)
        if self.architecture.mirrored:
            features = features.reshape([2, -1, self.classifier.weight.shape[0]]).mean(axis=0)
        return features

    def forward(self, x: Any) -> Any:
        return self.classifier(self._features(x, False))

    def features(self, pixels: np.ndarray) -> Any:
        """The classifier's input for a batch of uint8 NHWC pixels, by the quickest way that this device has."""
        if self.dino is not None:
            return self.dino(pixels)
        fast = self.has_fast_path
        x = (pixels.astype(np.float32) - np.float32(PIXEL_MEAN)) / np.float32(PIXEL_STD)
        return self._features(paddle.to_tensor(x if fast else np.ascontiguousarray(x.transpose(0, 3, 1, 2))), fast)

    def logits(self, pixels: np.ndarray) -> np.ndarray:
        self.eval()
        with paddle.no_grad():
            return self.classifier(self.features(pixels)).numpy()

    def inner_links(self) -> Iterator[tuple[str, str]]:
        """Names of each layer whose output channels can be pruned, and of the one layer that mixes them again."""
        for name, layer in self.named_sublayers():
            if isinstance(layer, InvertedResidual | Residual):
                for producer, consumer in layer.inner_links:
                    yield f"{name}.{producer}", f"{name}.{consumer}"

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        """Raises ValueError unless they fit exactly. Paddle's own loader would only warn."""
        for name, tensor in self.state_dict().items():
            if name not in arrays or list(arrays[name].shape) != tensor.shape:
                raise ValueError(f"{name} is missing or has another shape than {tensor.shape}")
            tensor.set_value(np.ascontiguousarray(arrays[name], np.float32))
