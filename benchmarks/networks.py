"""The networks of paddle.vision.models as static models, with weights that make their activations lifelike."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import edge_train  # noqa: F401 - It prepares the process for Paddle.

# isort: split
import numpy as np
import paddle
from huggingface_hub import hf_hub_download
from paddle import nn
from paddle.vision import models
from safetensors.numpy import load_file

from edge_train.models.conversion import save_static

SIZE = 224
# With timm's ImageNet weights where it has the same network. The others get random weights, and ten classes.
NETWORKS: dict[str, str | None] = {
    "mobilenet_v2": "timm/mobilenetv2_100.ra_in1k",
    "mobilenet_v3_small": "timm/mobilenetv3_small_100.lamb_in1k",
    "mobilenet_v3_large": "timm/mobilenetv3_large_100.ra_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "mobilenet_v1": None,
    "shufflenet_v2_x1_0": None,
    "squeezenet1_1": None,
    "alexnet": None,
    "inception_v3": None,
}
NORMS = nn.BatchNorm2D | nn.BatchNorm
_ROLES = {"running_mean": "_mean", "running_var": "_variance"}


def _depth(name: str) -> list[int]:
    """Where a tensor of timm's comes in the network."""
    numbers = [int(number) for number in re.findall(r"\d+", name)]
    if name.startswith(("bn1.", "conv1.", "conv_stem.")):
        return [-1]
    return [*numbers[:2], 99] if "downsample" in name else numbers or [99]


def load_timm(network: nn.Layer, repository: str) -> None:
    """Each tensor takes the first one left that has its role and its shape."""
    published = load_file(hf_hub_download(repository, "model.safetensors"))
    left = sorted(published, key=_depth)
    layers = [layer for layer in network.sublayers() if isinstance(layer, nn.Conv2D | NORMS | nn.Linear)]
    for layer in layers:
        layer._epsilon = 1e-5
        for role, tensor in layer.state_dict().items():
            shape, is_norm = (
                tensor.shape[:: -1 if isinstance(layer, nn.Linear) else 1],
                isinstance(layer, NORMS),
            )
            for name in left:
                stem, own = name.rsplit(".", 1)
                fits = list(published[name].shape) in (shape, [*shape, 1, 1])
                if fits and _ROLES.get(own, own) == role and (f"{stem}.running_var" in published) == is_norm:
                    array = published[name].reshape(shape)
                    tensor.set_value(np.ascontiguousarray(array.T if isinstance(layer, nn.Linear) else array))
                    left.remove(name)
                    break
            else:
                raise LookupError(f"{repository} has no {role} of shape {shape}")


def settle(network: nn.Layer, images: np.ndarray) -> None:
    """Scales random weights, layer by layer, so that on these pictures each channel varies as a trained one does."""

    def standardise(layer: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        axis = 1 if output.ndim == 4 else output.ndim - 1
        values = np.moveaxis((inputs[0] if isinstance(layer, NORMS) else output).numpy(), axis, 0)
        mean, deviation = (measure(values.reshape(len(values), -1), axis=1) for measure in (np.mean, np.std))
        deviation += 0.1 * deviation.mean() + 1e-12
        if isinstance(layer, NORMS):
            layer._mean.set_value(mean)
            layer._variance.set_value(deviation**2)
            layer.bias.set_value(np.ones_like(mean))  # With half of each ReLU off, a deep random network is chaotic.
        elif layer.bias is not None:
            layer.weight.set_value(layer.weight.numpy() / deviation.reshape(-1, *[1] * 3 * (output.ndim == 4)))
            layer.bias.set_value((layer.bias.numpy() - mean) / deviation + 1)
        return layer.forward(*inputs)

    layers = [one for one in network.sublayers() if isinstance(one, nn.Conv2D | NORMS | nn.Linear)]
    hooks = [layer.register_forward_post_hook(standardise) for layer in layers]
    with paddle.no_grad():
        network(paddle.to_tensor(images))
    for hook in hooks:
        hook.remove()


def save(build: Callable[[], nn.Layer], repository: str | None, images: np.ndarray, folder: Path) -> None:
    paddle.seed(0)
    (network := build()).eval()
    load_timm(network, repository) if repository else settle(network, images)
    save_static(network, SIZE, folder / "inference")


def save_all(images: np.ndarray, folder: Path) -> None:
    for name, repository in NETWORKS.items():
        if not (folder / name).exists():
            save(
                partial(getattr(models, name), num_classes=1000 if repository else 10),
                repository,
                images,
                folder / name,
            )
