"""The `pretrained_cfg` in the config.json that timm publishes with a model."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from edge_export.foreign.description import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Description,
    Shape,
    UnknownStep,
    geometry,
    shape_of,
    triple,
)
from edge_export.foreign.published.labels import labels_in

_CROP_SHARE = 0.875


def _configuration(record: dict[str, Any]) -> dict[str, Any]:
    """Older files have its fields at the top."""
    return dict(record.get("pretrained_cfg", record))


def steps(record: dict[str, Any], size: Shape | None) -> Description:
    """Most of timm's networks take any size, so the size at which this one was saved comes before the published."""
    config = _configuration(record)
    trained, share = shape_of(config["input_size"][1:]), config.get("crop_pct") or _CROP_SHARE
    size = size or trained
    if size != trained and list(size) == (config.get("test_input_size") or [])[1:]:
        share = config.get("test_crop_pct") or share
    resized = math.floor(size[0] / share), math.floor(size[1] / share)
    mode, interpolation = config.get("crop_mode") or "center", config.get("interpolation", "bicubic")
    if mode != "squash" and (mode != "center" or size[0] != size[1]):
        raise UnknownStep(f"crop_mode {mode} for {size[0]} × {size[1]} pixels")
    if interpolation not in ("bilinear", "bicubic", "lanczos"):
        raise UnknownStep(f"{interpolation} resize")
    return replace(
        geometry(resized if mode == "squash" else resized[0], size),
        resampling=interpolation,
        rounding="torchvision",
        mean=triple(config.get("mean", IMAGENET_MEAN)),
        std=triple(config.get("std", IMAGENET_STD)),
    )


def answers(record: dict[str, Any], file: Path) -> Description:
    names = record.get("label_names") or record.get("labels") or _configuration(record).get("label_names")
    return Description(labels=labels_in(names, file) if names else None, usual_task="class")
