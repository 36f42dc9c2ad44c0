"""Running a trunk on NHWC tensors, by standing in for each of its layers that cares about the layout."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from paddle import nn

from edge_train.models.cpu.conv_norm import conv_norm
from edge_train.models.layers import ConvNorm, GlobalPool, Mirror, SqueezeExcite


def _conv_norm(layer: ConvNorm, x: Any) -> Any:
    x = conv_norm(x, layer.conv, layer.norm, layer.activation)
    return nn.functional.hardswish(x) if layer.activation == "hardswish" else x


def _squeeze_excite(layer: SqueezeExcite, x: Any) -> Any:
    return x * layer.gate(x.mean(axis=[1, 2]).unsqueeze([2, 3])).reshape([x.shape[0], 1, 1, -1])


_FORWARD: dict[type, Callable[[Any, Any], Any]] = {
    ConvNorm: _conv_norm,
    SqueezeExcite: _squeeze_excite,
    GlobalPool: lambda _, x: x.mean(axis=[1, 2], keepdim=True),
    Mirror: lambda _, x: x.flip([2]),
}


@contextmanager
def channels_last(trunk: nn.Layer) -> Iterator[None]:
    layers = [layer for layer in trunk.sublayers(include_self=True) if type(layer) in _FORWARD]
    for layer in layers:
        vars(layer)["forward"] = partial(_FORWARD[type(layer)], layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]
