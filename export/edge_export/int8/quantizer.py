"""int8 for one model: calibration, by PaddleSlim wherever there is a static model, and the rewrite."""

import logging
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx_ir as ir

from edge_export.convert.affine import absorb_affine_steps
from edge_export.convert.float_graph import fold_into_convs
from edge_export.convert.graphs import inputs, name, operator, session_of
from edge_export.convert.onnx_files import for_any_batch
from edge_export.convert.static import CALIBRATIONS, StaticModel
from edge_export.gate import samples
from edge_export.int8.calibration import MEASUREMENTS, Calibrated, measured_ranges
from edge_export.int8.equalising import Equalised, Equaliser
from edge_export.int8.rewrite import layers_of, rewrite
from edge_export.int8.statistics import input_means
from edge_export.int8.trials import probabilities_of, squared_error
from edge_export.int8.tuning import range_factors
from edge_export.sources import Floats, Original
from edge_export.splits import ExportSplits
from edge_train.data.images import all_pixels
from edge_train.models.cpu.matrices import quantize_matrices

log = logging.getLogger(__name__)
RECORDED = "recorded in the checkpoint"
_TRIAL_PICTURES, _CLEARLY_LESS = 64, 0.9


@dataclass(frozen=True)
class Recipe:
    calibration: str
    float_layers: tuple[str, ...] = ()

    def __str__(self) -> str:
        layers = f"{len(self.float_layers)} in float: {', '.join(self.float_layers)}"
        return f"calibration {self.calibration}, {layers if self.float_layers else 'no layer chosen for float'}"


class Quantizer:
    def __init__(self, model: Original, floats: Floats, data: ExportSplits, scratch: Path) -> None:
        self._model, self._floats, self._data, self._scratch = model, floats, data, scratch
        self._statics: dict[Recipe, StaticModel] = {}
        self._calibrated: dict[str, Calibrated] = {}
        self._equalisers: dict[str, Equaliser | None] = {}

    @cached_property
    def calibrations(self) -> list[str]:
        """Those that can be used, the likeliest to be best first."""
        if not self._data.tuning:
            return [RECORDED]
        if self._floats.static:
            try:
                self.calibrated(CALIBRATIONS[0])
                return list(CALIBRATIONS)
            except Exception as error:  # It fails on unusual operators, with any kind of exception.
                log.info(
                    "PaddleSlim cannot quantize this model (%s), so ONNX Runtime calibrates it", type(error).__name__
                )
        return list(MEASUREMENTS)

    @property
    def first_recipe(self) -> Recipe:
        return Recipe(self.calibrations[0])

    @property
    def layers(self) -> list[str]:
        return layers_of(self.calibrated(self.calibrations[0]).model)

    @cached_property
    def _images(self) -> np.ndarray:
        return self._model.io.inputs(all_pixels(self._data.calibration, self._model.preprocessing))

    @cached_property
    def means(self) -> dict[str, np.ndarray]:
        return input_means(self._floats.graph, self._images) if self._data.tuning else self._model.input_means

    def static(self, recipe: Recipe) -> StaticModel | None:
        """PaddleSlim's int8 model, if the recipe is one of its own."""
        if recipe.calibration in MEASUREMENTS or (source := self._floats.static) is None:
            return None
        if recipe not in self._statics:
            model, folder = self._model, self._scratch / f"int8-{len(self._statics)}"
            if recipe.calibration == RECORDED:
                # PaddleSlim places its quantizers while it calibrates, so it gets inputs whose ranges are discarded.
                static = source.quantized(folder, model.io.inputs(samples.generated_pixels(model.preprocessing.shape)))
                static.set_activation_ranges(model.activation_ranges)
            else:
                log.info("Quantizing with PaddleSlim on %d pictures: %s", len(self._data.calibration), recipe)
                static = source.quantized(folder, self._images, recipe.calibration, recipe.float_layers)
            self._statics[recipe] = static
        return self._statics[recipe]

    def calibrated(self, calibration: str) -> Calibrated:
        if calibration not in self._calibrated:
            static, graph = self.static(Recipe(calibration)), self._floats.graph
            self._calibrated[calibration] = (
                self._lifted(static, calibration)
                if static
                else Calibrated(graph, measured_ranges(graph, self._images, MEASUREMENTS[calibration]))
            )
        return self._calibrated[calibration]

    def _lifted(self, static: StaticModel, calibration: str) -> Calibrated:
        lifted = Calibrated.lift(fold_into_convs(static.to_onnx()), self._floats.folded)
        graph = absorb_affine_steps(lifted.model if self._model.one_at_a_time else for_any_batch(lifted.model))
        if calibration == RECORDED:
            return Calibrated(graph, lifted.ranges)
        sessions = (session_of(one, quiet=True) for one in (graph, self._floats.graph))
        found, expected = (session.run(self._images[:2])[0] for session in sessions)
        if not np.allclose(found, expected, 1e-3, 1e-3):
            raise ValueError("without its quantizers, it is not the float model")
        # It gives no range to some tensors, such as a Split's second output.
        return Calibrated(graph, measured_ranges(graph, self._images, calibration == "avg") | lifted.ranges)

    def tuned_ranges(self, recipe: Recipe) -> dict[str, float] | None:
        """Under PaddleSlim's names, if the recipe is one of its own. In ONNX only their values tell which is which."""
        if (static := self.static(recipe)) is None:
            return None
        calibrated, ranges = self.calibrated(recipe.calibration), static.activation_ranges()
        factors = {calibrated.ranges[key][1]: one for key, one in range_factors(calibrated, self._images).items()}
        return {
            key: largest * next((factors[same] for same in factors if math.isclose(same, largest, rel_tol=1e-6)), 1)
            for key, largest in ranges.items()
        }

    def onnx(self, recipe: Recipe, limit_pairs: bool = True) -> bytes:
        return self._rewritten(recipe, self.equaliser(recipe.calibration), limit_pairs)

    def equaliser(self, calibration: str) -> Equaliser | None:
        """Only if it clearly helps: it can also clip channels that seldom fire."""
        if calibration != RECORDED and calibration not in self._equalisers:
            equaliser = Equaliser(self.calibrated(calibration), self._images)
            plain, equalised = (self._rewritten(Recipe(calibration), one) for one in (None, equaliser))
            helps = equalised != plain and self._error(equalised) < _CLEARLY_LESS * self._error(plain)
            self._equalisers[calibration] = equaliser if helps else None
        return self._equalisers.get(calibration)

    @cached_property
    def _trial(self) -> tuple[np.ndarray, np.ndarray]:
        """Other pictures than the calibration's, if there are any, and the float model's probabilities for them."""
        model, chosen = self._model, (self._data.search or self._data.calibration)[:_TRIAL_PICTURES]
        pixels = all_pixels(chosen, model.preprocessing)
        return pixels, probabilities_of(model.to_onnx(model.io.wrap(self._floats.graph, model.task)), pixels)

    def _error(self, candidate: bytes) -> float:
        pixels, expected = self._trial
        return squared_error(probabilities_of(candidate, pixels), expected)

    def _rewritten(self, recipe: Recipe, equaliser: Equaliser | None, limit_pairs: bool = True) -> bytes:
        model, calibrated = self._model, self.calibrated(recipe.calibration)
        plain = Equalised(calibrated.model, calibrated.ranges, self.means, {*recipe.float_layers})
        graph, ranges, means, in_float = equaliser.apply(self.means, recipe.float_layers) if equaliser else plain
        return model.to_onnx(rewrite(model.io.wrap(graph, model.task), ranges, model.io, in_float, means, limit_pairs))


def quantized_transformer(model: Original, graph: ir.Model) -> tuple[Recipe, bytes]:
    """Its activations are scaled as it runs. The patches' convolution and the classifier stay in float."""
    wrapped = model.io.wrap(graph, model.task)
    classifier = next(node for node in reversed(wrapped.graph) if node.op_type == "MatMul")
    quantize_matrices(wrapped, but=[name(inputs(classifier)[1])])
    convs = tuple(name(inputs(node)[1]) for node in wrapped.graph if operator(node) == "Conv")
    return Recipe("for each token, as the model runs", convs), model.to_onnx(wrapped)
