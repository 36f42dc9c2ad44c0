"""The tagger's latency on one thread, in other runtimes: python benchmarks/models.py BUNDLE [PRUNED_BUNDLE]

Needs the export extra and openvino. Every contender starts from the same uint8 pixels.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx_ir as ir

from edge_export.convert.model_io import ModelIO
from edge_export.convert.static import StaticModel
from edge_export.gate.samples import generated_pixels
from edge_runtime.bundle import Bundle
from edge_runtime.sessions import Session
from peers import openvino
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


def main(folder: Path, pruned: Path | None = None) -> None:
    pixels = generated_pixels(Bundle.open(folder).model("album").preprocessing.shape)
    full, int8 = (folder / f"album.{precision}.onnx" for precision in ("float", "int8"))
    statics = {
        precision: StaticModel.in_folder(folder / f"paddle/album.{precision}") for precision in ("float", "int8")
    }
    as_written = Session(ir.to_proto(statics["int8"].to_onnx()).SerializeToString())
    models: dict[str, Model] = {
        "float ONNX": Session(full.read_bytes()).run,
        "edge-album int8": Session(int8.read_bytes()).run,
        **({"edge-album pruned int8": Session((pruned / "album.int8.onnx").read_bytes()).run} if pruned else {}),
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
