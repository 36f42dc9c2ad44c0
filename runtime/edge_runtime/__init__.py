"""Tags and ages for photos, from a bundle, on ONNX Runtime."""

import os
from typing import TYPE_CHECKING

from edge_runtime.errors import BundleError, DeviceError, EdgeError, ImageError
from edge_runtime.lazy import lazy_names

if TYPE_CHECKING:
    from edge_runtime.analyzer import Analyzer
    from edge_runtime.pictures.arrays import Pixels
    from edge_runtime.results import Result
    from edge_runtime.tasks.age import Face
    from edge_runtime.tasks.album import Tags
    from edge_runtime.tasks.classes import Choice

__all__ = [
    "Analyzer",
    "BundleError",
    "Choice",
    "DeviceError",
    "EdgeError",
    "Face",
    "ImageError",
    "Pixels",
    "Result",
    "Tags",
]
__getattr__ = lazy_names(
    __name__,
    Analyzer="analyzer:Analyzer",
    Choice="tasks.classes:Choice",
    Face="tasks.age:Face",
    Pixels="pictures.arrays:Pixels",
    Result="results:Result",
    Tags="tasks.album:Tags",
    memory="memory",
)

# ONNX Runtime reads this once, as it is loaded with the first session. Its API switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
