"""The metadata inside an ONNX file, with its keys in lower case."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from edge_export.foreign.description import Description, Shape, UnknownStep, triple
from edge_export.foreign.published.labels import labels_in

# RapidAI writes `character`, and Ultralytics `names`.
LABEL_KEYS = ("labels", "character", "names", "classes", "class_names", "id2label")
# ONNX's own keys for pictures, and their values.
_FORMAT, _RANGE, _GAMMA = "image.bitmappixelformat", "image.nominalpixelrange", "image.colorspacegamma"
_RANGES = {
    "nominalrange_0_255": Description(scale=1, mean=triple(0), std=triple(1)),
    "normalized_0_1": Description(mean=triple(0), std=triple(1)),
    "normalized_1_1": Description(mean=triple(0.5), std=triple(0.5)),
}
_UNDERSTOOD = {_FORMAT: ("rgb8", "bgr8", "gray8"), _RANGE: tuple(_RANGES), _GAMMA: ("srgb",)}


def steps(record: dict[str, Any], _size: Shape | None) -> Description:
    values = {key: record[key].lower() for key in _UNDERSTOOD if key in record}
    for key, value in values.items():
        if value not in _UNDERSTOOD[key]:
            raise UnknownStep(f"{key} {record[key]}")
    said = _RANGES.get(values.get(_RANGE, ""), Description())
    if "mean" in record and "std" in record:
        said = replace(said, mean=triple(record["mean"]), std=triple(record["std"]))
    return replace(said, bgr=values[_FORMAT] == "bgr8" if _FORMAT in values else None)


def answers(record: dict[str, Any], file: Path) -> Description:
    text = next((record[key].strip() for key in LABEL_KEYS if record.get(key)), "")
    if text.startswith(("[", "{")):
        names = yaml.load(text, yaml.BaseLoader)  # It reads both JSON and Python's spelling of a list or a dict.
    else:
        names = text.splitlines() if "\n" in text or not text else text.split(",")
    if record.get("thresholds"):
        return Description("album", labels_in(names, file), unknown_decision="thresholds for each tag")
    return Description(labels=labels_in(names, file))
