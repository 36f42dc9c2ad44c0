"""How a foreign model is used, as its user says or as the inference.yml of PaddleClas and PaddleX does."""

from dataclasses import dataclass, fields, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import yaml

from edge_runtime.errors import EdgeError
from edge_train.data.labels import made_distinct, read_labels
from edge_train.data.samples import Labels
from edge_train.data.tables import read_text

Triple = tuple[float, float, float]
_NAMES = ("inference.yml", "inference.yaml")
_IMAGENET: dict[str, Any] = {"scale": "1/255", "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_MAX_BYTES = 16 << 20
_CHANGE_NOTHING = ("ToCHWImage", "DecodeImage")


@dataclass(frozen=True)
class Description:
    """None where nothing is said."""

    task: str | None = None
    labels: Labels | None = None
    size: tuple[int, int] | None = None
    """Height and width."""
    resize: int | None = None
    view: str | None = None
    resampling: str | None = None
    scale: float | None = None
    mean: Triple | None = None
    std: Triple | None = None
    bgr: bool | None = None
    threshold: float | None = None

    def over(self, other: "Description") -> "Description":
        """A size replaces the other's whole geometry, and a mean is in the units of its own scale."""
        other = replace(other, resize=None, view=None) if self.size and self.size != other.size else other
        other = replace(other, scale=None) if self.mean and self.std else other
        said = {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}
        return replace(other, **said)


def described_beside(model: Path, steps_are_given: bool) -> Description:
    """With `steps_are_given`, the user has described the preprocessing, and steps that we lack are no obstacle."""
    if (file := next(filter(Path.is_file, map(model.with_name, _NAMES)), None)) is None:
        return Description()
    if file.stat().st_size > _MAX_BYTES:
        raise EdgeError(f"{file}: larger than the limit of {_MAX_BYTES >> 20} MB")
    try:
        # As text throughout: labels such as `no` and `007` must stay what they are.
        record = yaml.load(read_text(file), yaml.BaseLoader)
        answers = _answers(_mapping(record.get("PostProcess")), file)
        try:
            return answers.over(_steps(record["PreProcess"]["transform_ops"]))
        except NotImplementedError as error:
            if steps_are_given:
                return answers
            remedy = "To go without, pass --size, --mean and --std"
            raise EdgeError(f"{file}: edge-album has no step like its {error}. {remedy}") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
        yaml.YAMLError,
    ) as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise EdgeError(f"{file}: not a PaddleClas description of a classifier ({reason})") from error


def _steps(steps: list[dict[str, Any]]) -> Description:
    named = [(name, _mapping(options)) for step in steps for name, options in step.items()]
    order = [name for name, _ in named if name not in _CHANGE_NOTHING]
    if order not in (["ResizeImage", "NormalizeImage"], ["ResizeImage", "CropImage", "NormalizeImage"]):
        raise NotImplementedError(" then ".join(order)[:200])
    options = {name: {key: value for key, value in own.items() if value not in ("", "null")} for name, own in named}
    resizing, normalising = options["ResizeImage"], _IMAGENET | options["NormalizeImage"]
    method = resizing.get("interpolation", "bilinear").lower().replace("bi", "", 1)
    if method not in ("linear", "cubic"):
        raise NotImplementedError(f"{resizing['interpolation']} resize")
    resized = None if "resize_short" in resizing else _shape(resizing["size"])
    crop = _shape(options["CropImage"]["size"]) if "CropImage" in options else None
    if (resized is None and crop is None) or (resized and crop and resized[0] != resized[1]):
        raise NotImplementedError(f"resize to {resized or 'any shape'}")
    above, _, below = normalising["scale"].partition("/")
    return Description(
        size=crop or resized,
        resize=(resized[0] if resized else int(resizing["resize_short"])) if crop else None,
        view="whole" if resized else "crop",
        resampling=f"bi{method}" + "-aliased" * (resizing.get("backend", "cv2").lower() != "pil"),
        scale=float(Fraction(above.strip()) / Fraction(below.strip() or 1)),
        mean=triple(normalising["mean"]),
        std=triple(normalising["std"]),
        bgr=options.get("DecodeImage", {}).get("to_rgb", "true").lower() == "false",
    )


def _mapping(value: Any) -> dict[str, Any]:
    """A step with no options is written as nothing, or as null."""
    return {} if value in (None, "", "null", "~") else dict(value)


def _shape(size: str | list[str]) -> tuple[int, int]:
    """PaddleClas writes the width first."""
    width, height = (size, size) if isinstance(size, str) else size
    return int(height), int(width)


def triple(values: Any) -> Triple:
    red, green, blue = map(float, values.strip("[] ").replace(",", " ").split() if isinstance(values, str) else values)
    return red, green, blue


def _answers(steps: dict[str, Any], file: Path) -> Description:
    name = steps.get("main_indicator") or next(iter(steps), "")
    options = _mapping(steps.get(name))
    task = "class" if name == "Topk" else "album" if name.endswith(("Attribute", "ThreshOutput")) else None
    labels = made_distinct(options["label_list"], file) if isinstance(options.get("label_list"), list) else None
    if not labels and (listed := file.with_name(Path(options.get("class_id_map_file") or "-").name)).is_file():
        labels = read_labels(listed, may_repeat=True)
    threshold = options.get("threshold") if task == "album" else None
    return Description(task, labels, threshold=float(threshold) if isinstance(threshold, str) else None)
