"""ONNX Runtime sessions, on the device that was really obtained."""

import contextlib
import logging
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from edge_runtime.errors import BundleError, DeviceError

DEVICES = ("auto", "cpu", "cuda")
_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
log = logging.getLogger(__name__)


class Session:
    """A model with one input. Each run stays on its caller's thread, and any number of threads may call it."""

    def __init__(self, model: bytes, device: str = "cpu", settings: dict[str, str] | None = None) -> None:
        import onnxruntime  # Commands that infer nothing start sooner without it.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        for key, value in (settings or {}).items():
            options.add_session_config_entry(key, value)
        providers: list[Any] = [_CPU]
        if device == "cuda":
            if _CUDA not in onnxruntime.get_available_providers():
                raise DeviceError("this ONNX Runtime is a CPU build: install onnxruntime-gpu (docs/install.md)")
            with contextlib.redirect_stdout(sys.stderr):
                onnxruntime.preload_dlls()
            # TF32 keeps 10 bits of mantissa, so its answers would not be the ones that the gate passed.
            providers.insert(0, (_CUDA, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}))
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=False)
        except Exception as error:  # Its exceptions share no base class.
            if device == "cuda":
                raise DeviceError(f"CUDA did not start: {error}") from error
            raise BundleError(f"ONNX Runtime {onnxruntime.__version__} cannot load the model: {error}") from error
        if device == "cuda" and _CUDA not in self._session.get_providers():
            raise DeviceError("CUDA did not start: check the driver, and the CUDA and cuDNN that onnxruntime-gpu needs")
        self._input = self._session.get_inputs()[0].name

    def run(self, batch: np.ndarray, outputs: list[str] | None = None) -> list[np.ndarray]:
        return self._session.run(outputs, {self._input: batch})

    def predict(self, pixels: np.ndarray) -> np.ndarray:
        """A classifier's probabilities for one picture's pixels."""
        return self.run(pixels[None])[0][0]


def choose_device(device: str, probe: Callable[[], bytes]) -> str:
    """`cpu` or `cuda`. CUDA is tried on the model that `probe` reads: being listed does not mean that it starts."""
    import onnxruntime

    if device not in DEVICES:
        raise ValueError(f"the device must be one of {', '.join(DEVICES)}, not {device!r}")
    if device == "cpu" or (device == "auto" and _CUDA not in onnxruntime.get_available_providers()):
        return "cpu"
    try:
        Session(probe(), "cuda")
    except DeviceError as error:
        if device == "cuda":
            raise
        log.warning("%s", error)
        return "cpu"
    return "cuda"
