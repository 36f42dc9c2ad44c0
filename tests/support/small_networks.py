"""Small networks with the operators of those that people have."""

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional

CLASSES = 3


def conv(inputs, outputs, size=1, stride=1, groups=1, after=nn.ReLU):
    layers = [nn.Conv2D(inputs, outputs, size, stride, size // 2, groups=groups), nn.BatchNorm2D(outputs)]
    return nn.Sequential(*layers, after())


class Shuffled(nn.Layer):
    """As ShuffleNetV2: Split, Concat, a channel shuffle, and widths that are no multiple of 16."""

    def __init__(self):
        super().__init__()
        self.units = nn.LayerList(
            nn.Sequential(conv(12, 12), conv(12, 12, 3, groups=12), conv(12, 12)) for _ in range(2)
        )

    def forward(self, x):
        for unit in self.units:
            kept, changed = paddle.split(x, 2, axis=1)
            x = paddle.concat([kept, unit(changed)], axis=1)
            x = x.reshape([0, 2, 12, *x.shape[2:]]).transpose([0, 2, 1, 3, 4]).reshape([0, 24, *x.shape[2:]])
        return x


class Affine(nn.Layer):
    def __init__(self, scale, shift):
        super().__init__()
        self.scale, self.shift = (self.create_parameter([1], nn.initializer.Constant(one)) for one in (scale, shift))

    def forward(self, x):
        return self.scale * x + self.shift


class Aggregated(nn.Layer):
    """As PP-HGNetV2: an affine step after each ReLU, a Pad before a pool, and a Concat of them all."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(conv(24, 16, 3), Affine(1.3, -0.4))
        self.second = nn.Sequential(conv(16, 16, 3), Affine(-0.8, 0.3))
        self.mix = conv(56, 24)

    def forward(self, x):
        first = self.first(x)
        pooled = functional.max_pool2d(functional.pad(x, [0, 1, 0, 1]), 2, 1)
        return self.mix(paddle.concat([pooled, first, self.second(first)], axis=1))


class Excited(nn.Layer):
    """As PP-LCNet: hard swish, and squeeze and excitation."""

    def __init__(self):
        super().__init__()
        self.spread = nn.Sequential(conv(24, 24, after=nn.Hardswish), conv(24, 24, 5, groups=24, after=nn.Hardswish))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2D(1), conv(24, 8), nn.Conv2D(8, 24, 1), nn.Hardsigmoid())
        self.mix = conv(24, 24)

    def forward(self, x):
        x = self.spread(x)
        return self.mix(x * self.gate(x))


class Attending(nn.Layer):
    """As ML-Decoder: a learnt query for each class attends to the features, and a grouped convolution scores it."""

    def __init__(self):
        super().__init__()
        self.project, self.queries = conv(24, 128), self.create_parameter([1, CLASSES, 128])
        self.attention, self.norm = nn.MultiHeadAttention(128, 4), nn.LayerNorm(128)
        self.score = nn.Conv2D(CLASSES * 128, CLASSES, 1, groups=CLASSES)

    def forward(self, x):
        tokens, queries = self.project(x).flatten(2).transpose([0, 2, 1]), self.queries.tile([x.shape[0], 1, 1])
        return self.score(
            self.norm(queries + self.attention(queries, tokens, tokens)).flatten(1)[..., None, None]
        ).flatten(1)


def network(*blocks):
    paddle.seed(0)
    np.random.seed(0)
    layers = [conv(3, 24, 3, 2), *(block() for block in blocks)]
    head = [] if Attending in blocks else [nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(24, CLASSES)]
    (model := nn.Sequential(*layers, *head)).eval()
    return model


def saved(model, folder, shape):
    paddle.jit.save(model, str(folder / "inference"), [paddle.static.InputSpec(shape, "float32", "x")])
    return folder
