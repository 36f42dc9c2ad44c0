"""The config.json and preprocessor_config.json of Hugging Face's transformers."""

import re
from dataclasses import dataclass, field, replace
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
from edge_runtime.errors import EdgeError

# Pillow's numbers for its filters.
_LANCZOS, _BILINEAR, _BICUBIC = 1, 2, 3
_FILTERS = {_LANCZOS: "lanczos", _BILINEAR: "bilinear", _BICUBIC: "bicubic"}
# From this size on, a processor that has a `crop_pct` squeezes the whole picture into the input.
_UNCROPPED = 384
_DEFAULTS: dict[str, Any] = {
    "do_resize": True,
    "size": 224,
    "resample": _BICUBIC,
    "do_center_crop": False,
    "crop_size": 224,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": 0.5,
    "image_std": 0.5,
}
_CHANGE_NOTHING = ("do_convert_rgb", "do_reduce_labels")


@dataclass(frozen=True)
class _Processor:
    """What an image processor's class does, and its file does not say."""

    defaults: dict[str, Any] = field(default_factory=dict)
    """Where they differ from the common ones."""
    size_is_short_side: bool = False
    """What a `size` of one number is. Otherwise it is a square."""


_IMAGENET = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
_CLIP = {"image_mean": (0.48145466, 0.4578275, 0.40821073), "image_std": (0.26862954, 0.26130258, 0.27577711)}
_MOBILENET = _Processor({"size": 256, "resample": _BILINEAR, "do_center_crop": True}, size_is_short_side=True)
_MOBILEVIT = {"do_center_crop": True, "crop_size": 256, "do_normalize": False, "do_flip_channel_order": True}
_PROCESSORS = {
    "beit": _Processor(),
    "bit": _Processor(_CLIP | {"do_center_crop": True}, size_is_short_side=True),
    "clip": _Processor(_CLIP | {"do_center_crop": True}, size_is_short_side=True),
    "convnext": _Processor({"size": _UNCROPPED, "crop_pct": 224 / 256}, size_is_short_side=True),
    "deit": _Processor({"size": 256, "do_center_crop": True}),
    "mobilenetv1": _MOBILENET,
    "mobilenetv2": _MOBILENET,
    "mobilevit": _Processor(_MOBILEVIT, size_is_short_side=True),
    "segformer": _Processor(_IMAGENET | {"size": 512, "resample": _BILINEAR}),
    "siglip": _Processor({"size": (224, 224)}, size_is_short_side=True),
    "vit": _Processor({"resample": _BILINEAR}),
}


def steps(record: dict[str, Any], _size: Shape | None) -> Description:
    processor = _processor(record)
    defaults = _DEFAULTS | processor.defaults
    for key, value in record.items():
        if key.startswith("do_") and value and key not in (*defaults, *_CHANGE_NOTHING):
            raise UnknownStep(key)
    config = defaults | {key: value for key, value in record.items() if key in defaults and value is not None}
    if config["resample"] not in _FILTERS:
        raise UnknownStep(f"resample {config['resample']}")
    return replace(
        _geometry(config, processor),
        resampling=_FILTERS[config["resample"]],
        rounding="transformers",
        scale=float(config["rescale_factor"]) if config["do_rescale"] else 1,
        mean=triple(config["image_mean"] if config["do_normalize"] else 0),
        std=triple(config["image_std"] if config["do_normalize"] else 1),
        bgr=bool(config.get("do_flip_channel_order")),
    )


def _processor(record: dict[str, Any]) -> _Processor:
    """The one that the file names. Older files name none, and then the model's type decides."""
    named = record.get("image_processor_type") or record.get("feature_extractor_type")
    kind = named or record.get("model_type") or "unnamed image processor"
    family = re.sub(r"(ImageProcessor(Fast|Pil)?|FeatureExtractor)$|_", "", kind).lower()
    if family not in _PROCESSORS:
        raise UnknownStep(kind)
    return _PROCESSORS[family]


def _geometry(config: dict[str, Any], processor: _Processor) -> Description:
    if not config["do_resize"]:
        raise UnknownStep("do_resize false")
    resized = _size(config["size"], processor.size_is_short_side)
    crop = shape_of(_size(config["crop_size"], is_short_side=False)) if config["do_center_crop"] else None
    if "crop_pct" in config and isinstance(resized, int):
        crop = crop or shape_of(resized)
        resized = int(resized / config["crop_pct"]) if resized < _UNCROPPED else shape_of(resized)
    return geometry(resized, crop)


def _size(size: Any, is_short_side: bool) -> Shape | int:
    """A height and a width, or a short side."""
    if not isinstance(size, dict):
        return size if is_short_side and isinstance(size, int) else shape_of(size)
    sides = {key: int(value) for key, value in size.items() if value is not None}
    if sides.keys() == {"shortest_edge"}:
        return sides["shortest_edge"]
    if sides.keys() != {"height", "width"}:
        raise UnknownStep(f"resize by {' and '.join(sides)}")
    return sides["height"], sides["width"]


def answers(record: dict[str, Any], file: Path) -> Description:
    if (problem := record.get("problem_type")) == "regression":
        raise EdgeError(f"{file}: describes a regression, and not a classifier")
    architectures = record.get("architectures") or []
    is_classifier = not architectures or any("ImageClassification" in name for name in architectures)
    return Description(
        task="album" if problem == "multi_label_classification" else None,
        labels=labels_in(record.get("id2label") or [], file),
        usual_task="class" if is_classifier else None,
    )
