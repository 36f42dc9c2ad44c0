"""Other quantizers and runtimes, each set up as its documentation advises."""

import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Importing openvino would report home.
os.environ["NNCF_CI"] = "1"  # And so would NNCF.


def onnx_runtime_models(model: Path, images: np.ndarray) -> dict[str, bytes]:
    """Pre-processed, as QDQ, with uint8 activations and int8 weights per channel, under each calibration.

    Each also comes with 7-bit weights, which its manual advises for a CPU without VNNI.
    """
    from onnxruntime import quantization as q
    from onnxruntime.quantization.shape_inference import quant_pre_process

    first, models = onnx.load(model).graph.input[0].name, {}

    class Reader(q.CalibrationDataReader):
        def __init__(self, count: int) -> None:
            self.batches = iter(images[:count, None])

        def get_next(self) -> Any:
            return next(({first: batch} for batch in self.batches), None)

    # The histogram's calibrator keeps every activation of every picture in memory.
    calibrations = {
        "min-max": (len(images), q.CalibrationMethod.MinMax, {}),
        "mean min-max": (len(images), q.CalibrationMethod.MinMax, {"CalibMovingAverage": True}),
        "percentile": (16, q.CalibrationMethod.Percentile, {}),
    }
    types = {"activation_type": q.QuantType.QUInt8, "weight_type": q.QuantType.QInt8, "per_channel": True}
    with tempfile.TemporaryDirectory() as folder:
        quant_pre_process(model, prepared := Path(folder, "prepared.onnx"), skip_symbolic_shape=True)
        for (name, (count, method, extra)), is_narrow in itertools.product(calibrations.items(), (False, True)):
            options = {"calibrate_method": method, "extra_options": extra, "reduce_range": is_narrow}
            q.quantize_static(prepared, target := Path(folder, "int8.onnx"), Reader(count), **options, **types)
            models[name + ", 7 bits" * is_narrow] = target.read_bytes()
    return models


def _for_one_picture(model: Path) -> Any:
    import openvino

    network = openvino.Core().read_model(model) if model.suffix == ".xml" else openvino.convert_model(model)
    network.reshape([1, *(side.get_length() for side in list(network.input().partial_shape)[1:])])
    return network


def nncf_models(model: Path, images: np.ndarray, folder: Path) -> None:
    """With its preset for asymmetric activations, with and without 7-bit weights, and with each bias correction."""
    import nncf
    import openvino

    data, preset = nncf.Dataset(list(images[:, None])), nncf.QuantizationPreset.MIXED
    settings = {
        "nncf": (nncf.OverflowFix.FIRST_LAYER, True),
        "nncf 7 bits": (nncf.OverflowFix.ENABLE, True),
        "nncf 7 bits, full bias correction": (nncf.OverflowFix.ENABLE, False),
    }
    for name, (fix, is_fast) in settings.items():
        advanced = nncf.AdvancedQuantizationParameters(overflow_fix=fix)
        options = {"preset": preset, "subset_size": len(images), "advanced_parameters": advanced}
        quantized = nncf.quantize(_for_one_picture(model), data, fast_bias_correction=is_fast, **options)
        openvino.save_model(quantized, folder / f"{name}.xml", compress_to_fp16=False)


def openvino(model: Path) -> Callable[[np.ndarray], Any]:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    return openvino.Core().compile_model(_for_one_picture(model), "CPU", settings).create_infer_request().infer
