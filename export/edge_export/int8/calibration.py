"""The range of each activation: from PaddleSlim's quantizers, or measured by ONNX Runtime's calibrator."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import array, constant, inputs, name, operator, tidy
from edge_export.convert.model_io import NORMALISED

# The least and the greatest value of each tensor, by its name.
Ranges = dict[str, tuple[float, float]]
# For each of ONNX Runtime's methods, whether it takes the mean of the pictures' extremes.
MEASUREMENTS = {"min-max": False, "mean min-max": True}


@dataclass(frozen=True)
class Calibrated:
    """A float graph, and its activations' ranges."""

    model: ir.Model
    ranges: Ranges

    @classmethod
    def lift(cls, converted: ir.Model, original: ir.Model) -> "Calibrated":
        """From PaddleSlim's model. Weights come from the `original` float graph, so that they are rounded only once."""
        graph, ranges = converted.graph, {}
        for node in list(graph):
            if operator(node) in ("QuantizeLinear", "DequantizeLinear"):
                source, scale = inputs(node)[0], array(node.inputs[1])
                if operator(node) == "QuantizeLinear" and array(source) is None and scale is not None:
                    largest = 127 * float(scale.max())
                    ranges[NORMALISED if source.is_graph_input() else name(source)] = (-largest, largest)
                node.outputs[0].replace_all_uses_with(source, replace_graph_outputs=True)
        layers = {name(inputs(node)[1]): node for node in original.graph if operator(node) in ("Conv", "MatMul")}
        for node in graph:
            if operator(node) not in ("Conv", "MatMul") or array(weight := inputs(node)[1]) is None:
                continue
            if (exact := layers.get(name(weight))) is not None:
                weight.const_value = inputs(exact)[1].const_value
                if (bias := array(exact.inputs[-1])) is not None and len(exact.inputs) == 3:
                    node.resize_inputs(3)
                    node.replace_input_with(2, constant(graph, bias))
        return cls(tidy(converted), ranges)


def measured_ranges(model: ir.Model, images: np.ndarray, averaged: bool) -> Ranges:
    from onnxruntime.quantization.calibrate import CalibrationDataReader, MinMaxCalibrater

    batches, first = iter(images[:, None]), name(model.graph.inputs[0])

    class Reader(CalibrationDataReader):
        def get_next(self) -> Any:
            return next(({first: batch} for batch in batches), None)

    with tempfile.TemporaryDirectory() as folder:
        ir.save(model, file := Path(folder, "model.onnx"))
        calibrator = MinMaxCalibrater(file, None, str(Path(folder, "probed.onnx")), moving_average=averaged)
        calibrator.augment_graph()
        calibrator.create_inference_session()
        calibrator.collect_data(Reader())
    found = calibrator.compute_data().data.items()
    return {
        NORMALISED if key == first else key: (float(one.lowest.min()), float(one.highest.max())) for key, one in found
    }
