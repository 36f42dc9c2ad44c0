"""Pretrained weights, from their published safetensors files into our networks."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from edge_runtime.errors import EdgeError
from edge_train.models import vit as dino
from edge_train.models.hub import download
from edge_train.models.network import Network
from edge_train.models.registry import BACKBONES, IMAGENET_MEAN, IMAGENET_STD, PIXEL_MEAN, PIXEL_STD

_NORM_FIELDS = {"weight": "weight", "bias": "bias", "_mean": "running_mean", "_variance": "running_var"}
Arrays = dict[str, np.ndarray]


def load_pretrained(network: Network, location: Path | None) -> None:
    """Fill all but the classifier, from a safetensors file, a folder with model.safetensors, or Hugging Face."""
    backbone = network.architecture.backbone
    if location is None:
        remedy = "Fetch it on another machine and pass --pretrained FOLDER"
        location = download(BACKBONES[backbone], "model.safetensors", remedy)
    file = location / "model.safetensors" if location.is_dir() else location
    try:
        arrays = {name: array for name, array in network.arrays().items() if name.startswith("classifier.")}
        if network.dino is None:
            arrays.update(_renamed(load_file(file), network.is_mobile))
            _adopt_our_normalisation(arrays)
        else:
            arrays |= {f"dino.{name}": array for name, array in dino.from_published(load_file(file)).items()}
        network.load_arrays(arrays)
    except (KeyError, OSError, SafetensorError, ValueError) as error:
        raise EdgeError(f"{file}: not the weights of {BACKBONES[backbone]}: {error}") from error


def _renamed(timm: Arrays, is_mobile: bool) -> Iterator[tuple[str, np.ndarray]]:
    found = {match[0] for key in timm if (match := re.match(r"(blocks\.|layer)\d+\.\d+", key))}
    blocks = sorted(found, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    units = [("stem", "conv_stem" if is_mobile else "conv1", "bn1")]
    if is_mobile and "conv_head.bias" in timm:  # MobileNetV3
        last = blocks.pop()
        units.append(("top", f"{last}.conv", f"{last}.bn1"))
        yield "hidden.weight", timm["conv_head.weight"][:, :, 0, 0].T
        yield "hidden.bias", timm["conv_head.bias"]
    elif is_mobile:
        units.append(("top", "conv_head", "bn2"))

    for index, block in enumerate(blocks):
        if not is_mobile:
            names = [(f"units.{i}", f"conv{i + 1}", f"bn{i + 1}") for i in range(3)]
            names.append(("shortcut", "downsample.0", "downsample.1"))
        elif f"{block}.conv_pwl.weight" in timm:
            names = [("expand", "conv_pw", "bn1"), ("depthwise", "conv_dw", "bn2"), ("project", "conv_pwl", "bn3")]
        else:
            names = [("depthwise", "conv_dw", "bn1"), ("project", "conv_pw", "bn2")]
        units += [
            (f"blocks.{index}.{ours}", f"{block}.{conv}", f"{block}.{norm}")
            for ours, conv, norm in names
            if f"{block}.{conv}.weight" in timm
        ]
        for key in timm:
            if key.startswith(prefix := f"{block}.se.conv_"):
                yield f"blocks.{index}.excite.{key.removeprefix(prefix)}", timm[key]

    for ours, conv, norm in units:
        yield f"{ours}.conv.weight", timm[f"{conv}.weight"]
        for our_field, their_field in _NORM_FIELDS.items():
            yield f"{ours}.norm.{our_field}", timm[f"{norm}.{their_field}"]


def _adopt_our_normalisation(arrays: Arrays) -> None:
    """Move the difference from ImageNet's per-colour mean and deviation into the stem."""
    weight = arrays["stem.conv.weight"]
    offset = ((PIXEL_MEAN - IMAGENET_MEAN) / IMAGENET_STD)[:, None, None]
    arrays["stem.norm._mean"] = arrays["stem.norm._mean"] - (weight * offset).sum(axis=(1, 2, 3))
    arrays["stem.conv.weight"] = weight * (PIXEL_STD / IMAGENET_STD)[:, None, None]
