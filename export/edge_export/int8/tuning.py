"""Widening or narrowing each activation's range, by what its clipping and rounding do to the model's output.

A calibration looks only at a tensor's own values. But a pooling averages rounding errors out and clipped peaks not, and
a few large values in a residual sum can matter less than the precision of the rest. This takes minutes.
"""

from functools import cache

import numpy as np
import onnx_ir as ir
from tqdm import tqdm

from edge_export.convert.graphs import add, by_name, name, session_of, tidy
from edge_export.int8.calibration import Calibrated
from edge_export.int8.plan import Plan

_STEP, _MOST_STEPS = 1.25, 3


def range_factors(calibrated: Calibrated, images: np.ndarray) -> dict[str, float]:
    """For each quantized tensor, by its name: what to multiply its range by."""
    expected, grids = _outputs(calibrated.model, images), Plan(calibrated.model.graph, calibrated.ranges, ()).grids

    @cache
    def error(value: ir.Value, steps: int) -> float:
        """With that tensor alone on its grid."""
        graph, factor = (model := calibrated.model.clone()).graph, np.float32(_STEP**steps)
        own = by_name(graph)[name(value)]
        uses, scale, span = list(own.uses()), grids[value].scale * factor, np.array(grids[value].span, "f") * factor
        levels = add(graph, "Round", add(graph, "Div", add(graph, "Clip", own, *span), scale))
        rounded = add(graph, "Mul", levels, scale)
        for node, position in uses:
            node.replace_input_with(position, rounded)
        return float(np.mean((_outputs(tidy(model), images) - expected) ** 2))

    def best(value: ir.Value) -> float:
        steps, direction = 0, 1 if error(value, 1) < error(value, 0) else -1
        while abs(steps) < _MOST_STEPS and error(value, steps + direction) < error(value, steps):
            steps += direction
        return _STEP**steps

    tunable = [value for value in grids if name(value) in calibrated.ranges and value.producer()]
    return {name(value): best(value) for value in tqdm(tunable, "Tuning ranges", leave=False, disable=None)}


def _outputs(model: ir.Model, images: np.ndarray) -> np.ndarray:
    return np.stack(session_of(model).predict_all(list(images)))
