"""int8 for one model: PaddleSlim's calibration, paddle2onnx, and the rewrite."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx_ir as ir

from edge_export.convert.float_graph import fold_into_convs
from edge_export.convert.graphs import inputs, name
from edge_export.convert.static import CALIBRATIONS, StaticModel
from edge_export.gate import samples
from edge_export.int8.rewrite import Calibrated, conv_layers, rewrite
from edge_export.int8.statistics import input_means
from edge_export.sources import Original
from edge_export.splits import ExportSplits
from edge_train.data.images import pixel_batches
from edge_train.models.cpu.matrices import quantize_matrices

log = logging.getLogger(__name__)
RECORDED = "recorded in the checkpoint"


@dataclass(frozen=True)
class Recipe:
    calibration: str
    float_layers: tuple[str, ...] = ()

    def __str__(self) -> str:
        layers = f"{len(self.float_layers)} in float: {', '.join(self.float_layers)}"
        return f"calibration {self.calibration}, {layers if self.float_layers else 'every convolution in int8'}"


class Quantizer:
    def __init__(
        self, model: Original, static: StaticModel, graph: ir.Model, data: ExportSplits, scratch: Path
    ) -> None:
        self._model, self._static, self._graph, self._data, self._scratch = model, static, graph, data, scratch
        self._statics: dict[Recipe, StaticModel] = {}
        self._calibrated: dict[str, Calibrated] = {}

    @property
    def first_recipe(self) -> Recipe:
        return Recipe(CALIBRATIONS[0] if self._data.tuning else RECORDED)

    @cached_property
    def _images(self) -> np.ndarray:
        batches = pixel_batches(self._data.calibration, self._model.preprocessing, "Loading")
        return self._model.io.inputs(np.concatenate(list(batches)))

    @cached_property
    def means(self) -> dict[str, np.ndarray]:
        return input_means(self._graph, self._images) if self._data.tuning else self._model.input_means

    def static(self, recipe: Recipe) -> StaticModel:
        if recipe not in self._statics:
            model, folder = self._model, self._scratch / f"int8-{len(self._statics)}"
            if recipe.calibration == RECORDED:
                # PaddleSlim places its quantizers while it calibrates, so it gets inputs whose ranges are discarded.
                inputs = model.io.inputs(samples.generated_pixels(model.preprocessing.size))
                static = self._static.quantized(folder, inputs)
                static.set_activation_ranges(model.activation_ranges)
            else:
                log.info("Quantizing with PaddleSlim on %d pictures: %s", len(self._data.calibration), recipe)
                static = self._static.quantized(folder, self._images, recipe.calibration, recipe.float_layers)
            self._statics[recipe] = static
        return self._statics[recipe]

    def calibrated(self, calibration: str) -> Calibrated:
        if calibration not in self._calibrated:
            converted = fold_into_convs(self.static(Recipe(calibration)).to_onnx())
            self._calibrated[calibration] = Calibrated.lift(converted, self._graph)
        return self._calibrated[calibration]

    def onnx(self, recipe: Recipe, limit_pairs: bool = True) -> bytes:
        model, calibrated = self._model, self.calibrated(recipe.calibration)
        wrapped = model.io.wrap(calibrated.model, model.task)
        graph = rewrite(wrapped, calibrated.ranges, model.io, recipe.float_layers, self.means, limit_pairs)
        return model.to_onnx(graph)


def quantized_transformer(model: Original, graph: ir.Model) -> tuple[Recipe, bytes]:
    """Its activations are scaled as it runs. The patches' convolution and the classifier stay in float."""
    wrapped = model.io.wrap(graph, model.task)
    classifier = next(node for node in reversed(wrapped.graph) if node.op_type == "MatMul")
    quantize_matrices(wrapped, but=[name(inputs(classifier)[1])])
    return Recipe("for each token, as the model runs", tuple(conv_layers(wrapped))), model.to_onnx(wrapped)
