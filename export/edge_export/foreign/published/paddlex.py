"""The model.yml of PaddleX 1 and 2. Every value in it is read as text."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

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
from edge_export.foreign.published.paddleclas import named_steps, resampling
from edge_runtime.errors import EdgeError
from edge_train.data.labels import made_distinct

_OPTIONS = {
    "Resize": {"target_size", "interp", "keep_ratio"},
    "ResizeByShort": {"short_size", "max_size", "interp"},
    "CenterCrop": {"crop_size"},
    "Normalize": {"mean", "std", "min_val", "max_val", "is_scale"},
}


def steps(record: dict[str, Any], _size: Shape | None) -> Description:
    named = named_steps(record["Transforms"], _OPTIONS)
    order, options = [name for name, _ in named], dict(named)
    if order[0] not in ("Resize", "ResizeByShort") or order[1:] not in (["Normalize"], ["CenterCrop", "Normalize"]):
        raise UnknownStep(" then ".join(order))
    resizing = options[order[0]]
    if resizing.get("keep_ratio", "false").lower() == "true" or int(resizing.get("max_size", -1)) > 0:
        raise UnknownStep(f"{order[0]} with a limit on the long side")
    resized = shape_of(resizing["target_size"]) if order[0] == "Resize" else int(resizing.get("short_size", 256))
    crop = shape_of(options["CenterCrop"].get("crop_size", 224)) if "CenterCrop" in options else None
    return replace(
        _normalisation(options["Normalize"]).over(geometry(resized, crop)),
        resampling=resampling(resizing.get("interp", "linear"), is_aliased=True),
        bgr=record.get("TransformsMode", "RGB").upper() == "BGR",
    )


def _normalisation(options: dict[str, Any]) -> Description:
    """PaddleX first maps the levels from `min_val` to `max_val` onto 0 to 1, unless `is_scale` is off."""
    mean, std = triple(options.get("mean", IMAGENET_MEAN)), triple(options.get("std", IMAGENET_STD))
    if options.get("is_scale", "true").lower() == "false":
        return Description(scale=1, mean=mean, std=std)
    low, high = np.array(triple(options.get("min_val", 0))), np.array(triple(options.get("max_val", 255)))
    return Description(
        scale=1 / 255, mean=triple((low + mean * (high - low)) / 255), std=triple(std * (high - low) / 255)
    )


def answers(record: dict[str, Any], file: Path) -> Description:
    attributes = record["_Attributes"]
    if (kind := attributes.get("model_type", "classifier")) != "classifier":
        raise EdgeError(f"{file}: describes a {kind}, and not a classifier")
    labels = attributes.get("labels")
    return Description("class", made_distinct(labels, file) if isinstance(labels, list) else None)
