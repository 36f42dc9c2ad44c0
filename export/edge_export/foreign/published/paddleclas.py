"""The inference.yml of PaddleClas and PaddleX 3. Every value in it is read as text."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from edge_export.foreign.description import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Description,
    Shape,
    UnknownStep,
    fraction,
    geometry,
    shape_of,
    triple,
)
from edge_train.data.labels import made_distinct, read_labels
from edge_train.data.samples import Labels

_NULL = (None, "", "null", "~")
_CHANGE_NOTHING = ("ToCHWImage", "DecodeImage")
_DECIDE_NOTHING = ("", "ScoreOutput", "SavePreLabel")
_OPTIONS = {
    "DecodeImage": {"to_rgb", "to_np", "channel_first", "backend"},
    "ResizeImage": {"size", "resize_short", "interpolation", "backend", "return_numpy"},
    "CropImage": {"size"},
    "NormalizeImage": {"scale", "mean", "std", "order", "channel_num", "output_fp16"},
    "ToCHWImage": set(),
}
_FILTERS = {"linear": "bilinear", "cubic": "bicubic", "lanczos": "lanczos", "lanczos4": "lanczos"}


def steps(record: dict[str, Any], _size: Shape | None) -> Description:
    named = named_steps(record["PreProcess"]["transform_ops"], _OPTIONS)
    order = [name for name, _ in named if name not in _CHANGE_NOTHING]
    if order not in (["ResizeImage", "NormalizeImage"], ["ResizeImage", "CropImage", "NormalizeImage"]):
        raise UnknownStep(" then ".join(order))
    options = dict(named)
    resizing, normalising = options["ResizeImage"], options["NormalizeImage"]
    # PaddleClas writes the width first.
    resized = int(resizing["resize_short"]) if "resize_short" in resizing else shape_of(resizing["size"])[::-1]
    crop = shape_of(options["CropImage"]["size"])[::-1] if "CropImage" in options else None
    is_pillows = resizing.get("backend", "cv2").lower() == "pil"
    return replace(
        geometry(resized, crop),
        resampling=resampling(resizing.get("interpolation", "linear"), is_aliased=not is_pillows),
        scale=fraction(normalising.get("scale", "1/255")),
        mean=triple(normalising.get("mean", IMAGENET_MEAN)),
        std=triple(normalising.get("std", IMAGENET_STD)),
        bgr=options.get("DecodeImage", {}).get("to_rgb", "true").lower() == "false",
    )


def named_steps(listed: list[dict[str, Any]], known: dict[str, set[str]]) -> list[tuple[str, dict[str, Any]]]:
    """Each step's name and options. Raises UnknownStep for a step or an option that is not in `known`."""
    named = [(name, _options(options)) for step in listed for name, options in step.items()]
    for name, options in named:
        if name not in known:
            raise UnknownStep(name)
        if unknown := sorted(options.keys() - known[name]):
            raise UnknownStep(f"{name} with {unknown[0]}")
    return named


def resampling(interpolation: str, is_aliased: bool) -> str:
    """Our name for one of Paddle's filters. Raises UnknownStep."""
    if (name := _FILTERS.get(interpolation.lower().removeprefix("bi"))) is None:
        raise UnknownStep(f"{interpolation} resize")
    return f"{name}-aliased" if is_aliased else name


def _options(value: Any) -> dict[str, Any]:
    """Those that are set. A step with no options is written as nothing, or as null."""
    return {} if value in _NULL else {key: one for key, one in dict(value).items() if one not in _NULL}


def answers(record: dict[str, Any], file: Path) -> Description:
    listed = {} if record.get("PostProcess") in _NULL else dict(record["PostProcess"])
    name = listed.pop("main_indicator", None) or next(iter(listed), "")
    options = _options(listed.get(name))
    labels = _labels(options, file)
    if name == "Topk":
        return Description("class", labels)
    if name == "ThreshOutput":
        if not labels and options.keys() & {"label_0", "label_1"}:
            labels = made_distinct([options.get("label_0", "0"), options.get("label_1", "1")], file)
        return Description("class", labels, threshold=float(options.get("threshold", 0)), has_class_threshold=True)
    if name == "MultiLabelThreshOutput" or name.endswith("Attribute"):
        thresholds = [value for key, value in options.items() if key.endswith("threshold")]
        if not all(isinstance(value, str) for value in thresholds) or len(set(map(float, thresholds))) > 1:
            return Description("album", labels, unknown_decision=f"{name} with several thresholds")
        return Description("album", labels, threshold=float(thresholds[0]) if thresholds else None)
    return Description(labels=labels, unknown_decision=None if name in _DECIDE_NOTHING else name)


def _labels(options: dict[str, Any], file: Path) -> Labels | None:
    if isinstance(options.get("label_list"), list):
        return made_distinct(options["label_list"], file)
    listed = file.with_name(Path(options.get("class_id_map_file", "-")).name)
    return read_labels(listed, may_repeat=True) if listed.is_file() else None
