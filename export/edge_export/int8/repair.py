"""The search for an int8 recipe that keeps the answers, when the first one misses the gate."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from tqdm import tqdm

from edge_export.gate.comparisons import Comparison
from edge_export.gate.pictures import Pictures
from edge_export.int8.quantizer import Quantizer, Recipe
from edge_export.int8.trials import probabilities_of, squared_error
from edge_export.splits import ExportSplits
from edge_train.data.images import all_pixels

# A repair must stay within these shares of the limits on the search pictures, to have room on the gate's.
_MARGINS = (0.7, 0.4)
_RANKING_PICTURES = 16
# Each trial builds a model, so a network with more layers than the first is searched in that many runs of them.
_MOST_SINGLE, _RUNS = 64, 24
# With more of its convolutions in float than this, a model no longer deserves the name int8.
_MOST_FLOAT = 0.5


class Repair:
    """It never sees the gate's pictures."""

    def __init__(self, quantizer: Quantizer, float_model: bytes, comparison: Comparison, data: ExportSplits) -> None:
        self._quantizer, self._comparison = quantizer, comparison
        self._pictures = Pictures.of(data.search, "", comparison.model)
        self._pixels = all_pixels(data.search, comparison.model.preprocessing)
        self._expected = probabilities_of(float_model, self._pixels)
        self._tried: dict[Recipe, np.ndarray] = {}

    def recipes(self) -> Iterator[Recipe]:
        """Ever more careful recipes, for as long as the caller's gate rejects them."""
        offered = {self._quantizer.first_recipe}
        best = self.best_calibration()
        for margin in _MARGINS:
            recipe = best if self._is_within(best, margin) else self._fewest_float_layers(best, margin)
            if recipe not in offered:
                offered.add(recipe)
                yield recipe
        if (last := self._with_worst(best, self._most_float)) not in offered:
            yield last

    def best_calibration(self) -> Recipe:
        return min(
            map(Recipe, self._quantizer.calibrations),
            key=lambda recipe: squared_error(self._probabilities(recipe), self._expected),
        )

    def _probabilities(self, recipe: Recipe) -> np.ndarray:
        if recipe not in self._tried:
            self._tried[recipe] = probabilities_of(self._quantizer.onnx(recipe), self._pixels)
        return self._tried[recipe]

    def _is_within(self, recipe: Recipe, margin: float) -> bool:
        before, after = map(self._comparison.model.task.answers, (self._expected, self._probabilities(recipe)))
        checks = self._comparison.fidelity("search", before, after, self._pictures)
        return all(check.value <= margin * check.limit for check in checks)

    @cached_property
    def _ranked(self) -> list[list[str]]:
        """Layers, or runs of them, by the error that each causes when it alone is int8, worst first."""
        first, layers = self._quantizer.first_recipe, self._quantizer.layers
        length, harm = 1 if len(layers) <= _MOST_SINGLE else -(-len(layers) // _RUNS), []
        runs = [layers[start : start + length] for start in range(0, len(layers), length)]
        for run in tqdm(runs, "Ranking layers", leave=False, disable=None):
            alone = replace(first, float_layers=tuple(other for other in layers if other not in run))
            found = probabilities_of(self._quantizer.onnx(alone), self._pixels[:_RANKING_PICTURES])
            harm.append(squared_error(found, self._expected))
        return [runs[at] for at in np.argsort(np.negative(harm), kind="stable")]

    @property
    def _most_float(self) -> int:
        return int(len(self._ranked) * _MOST_FLOAT)

    def _with_worst(self, recipe: Recipe, count: int) -> Recipe:
        return replace(recipe, float_layers=tuple(layer for run in self._ranked[:count] for layer in run))

    def _fewest_float_layers(self, recipe: Recipe, margin: float) -> Recipe:
        """By bisection, since each trial runs every picture. If no number is enough, the most that are allowed."""

        def is_enough(count: int) -> bool:
            return self._is_within(self._with_worst(recipe, count), margin)

        return self._with_worst(recipe, bisect_left(range(self._most_float), True, lo=1, key=is_enough))
