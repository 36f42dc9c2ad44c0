"""The tagger's latency on one thread, against its peers: python benchmarks/models.py BUNDLE [PRUNED_BUNDLE]

Needs the export extra and openvino. Every contender starts from the same uint8 pixels.
"""

import logging
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from edge_export.convert.model_io import ModelIO
from edge_export.convert.static import StaticModel
from edge_export.gate.samples import generated_pixels
from edge_runtime.bundle import Bundle
from edge_runtime.sessions import Session
from timing import in_turns, print_ratios

Model = Callable[[np.ndarray], object]
RUNS = 20


def paddle_inference(static: StaticModel, int8: bool) -> Model:
    from paddle import inference

    config = inference.Config(*map(str, static.files))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(1)
    config.enable_mkldnn()
    if int8:
        config.enable_mkldnn_int8()
    predictor = inference.create_predictor(config)

    def run(pixels: np.ndarray) -> object:
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(ModelIO().inputs(pixels))
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return run


def onnx_runtime_quantizer(model: Path, pixels: np.ndarray) -> bytes:
    """As its documentation advises for x86: uint8 activations, and int8 weights per channel."""
    from onnxruntime import quantization

    batches = iter(pixels[:, None])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(({"pixels": batch} for batch in batches), None)

    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
        quantization.quantize_static(model, target := Path(folder, "model.onnx"), Reader(), per_channel=True, **types)
        return target.read_bytes()


def openvino(model: Path) -> Model:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Importing openvino would report home.
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape([1, *(side.get_length() for side in list(network.input().partial_shape)[1:])])
    settings = {"INFERENCE_NUM_THREADS": 1, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    return core.compile_model(network, "CPU", settings).create_infer_request().infer


def main(folder: Path, pruned: Path | None = None) -> None:
    pixels = generated_pixels(Bundle.open(folder).model("album").preprocessing.size)
    full, int8 = (folder / f"album.{precision}.onnx" for precision in ("float", "int8"))
    statics = {
        precision: StaticModel.in_folder(folder / f"paddle/album.{precision}") for precision in ("float", "int8")
    }
    as_written = Session(ir.to_proto(statics["int8"].to_onnx()).SerializeToString())
    theirs = onnx_runtime_quantizer(full, pixels)
    models: dict[str, Model] = {
        "float ONNX": Session(full.read_bytes()).run,
        "edge-album int8": Session(int8.read_bytes()).run,
        **({"edge-album pruned int8": Session((pruned / "album.int8.onnx").read_bytes()).run} if pruned else {}),
        "ONNX Runtime's quantizer": Session(theirs).run,
        "the same, without saturation": Session(theirs, settings={"session.x64quantprecision": "1"}).run,
        "PaddleSlim's ONNX as written": lambda batch: as_written.run(ModelIO().inputs(batch)),
        "Paddle Inference float": paddle_inference(statics["float"], int8=False),
        "Paddle Inference int8": paddle_inference(statics["int8"], int8=True),
        "OpenVINO float": openvino(full),
        "OpenVINO int8": openvino(int8),
    }
    jobs = {name: lambda run=run: [run(pixels[:1]) for _ in range(RUNS)] for name, run in models.items()}
    print_ratios(in_turns(jobs, rounds=9), RUNS, "float ONNX")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
