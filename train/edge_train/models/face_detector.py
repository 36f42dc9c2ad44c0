"""Getting YuNet, in the form that the runtime runs."""

import hashlib
from pathlib import Path

import numpy as np

from edge_runtime.errors import EdgeError
from edge_runtime.faces.detector import Detector
from edge_runtime.sessions import Session
from edge_train.models.hub import DownloadError, download

REPOSITORY, FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_REMEDY = "Fetch it on another machine and pass --face-detector FILE"


def locate(file: Path | None) -> Path:
    """The user's file, or else the published one. Raises DownloadError."""
    if file is not None:
        return file
    file = download(REPOSITORY, FILE, _REMEDY)
    if hashlib.sha256(file.read_bytes()).hexdigest() != SHA256:
        raise DownloadError(f"{file}: its SHA-256 is not the expected {SHA256}. {_REMEDY}")
    return file


def licence_text(file: Path, downloaded: bool) -> bytes:
    """The licence that was published with the model, or that lies beside the user's copy. Empty if there is none."""
    try:
        licence = download(REPOSITORY, "LICENSE", _REMEDY) if downloaded else file.with_name("LICENSE")
        return b"\n" + licence.read_bytes()
    except (DownloadError, FileNotFoundError):
        return b""


def any_size_model(file: Path) -> bytes:
    """YuNet declares a 640×640 input, but works at any multiple of 32."""
    import onnx

    data = file.read_bytes()
    try:
        model = onnx.load_from_string(data)
        height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
        height.dim_param, width.dim_param = "height", "width"
        for output in model.graph.output:
            output.type.tensor_type.shape.dim[1].dim_param = f"cells_{output.name}"
        del model.graph.value_info[:]
        Detector(Session(model.SerializeToString())).detect(np.zeros((64, 96, 3), np.uint8))
    except Exception as error:  # Protobuf's and ONNX Runtime's share no base class.
        raise EdgeError(f"{file}: not a YuNet face detector such as {FILE} ({error})") from error
    return model.SerializeToString()


def load_detector(file: Path | None) -> Detector:
    return Detector(Session(any_size_model(locate(file))))
