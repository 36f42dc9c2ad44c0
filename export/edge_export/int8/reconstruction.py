"""Fitting each layer's int8 weights so that its output stays the float model's, with no labels and no gradients.

Layer by layer, the calibration pictures run through the layers that are already quantized. Least squares then moves the
next layer's weights to undo what it can of the error in its input. They are rounded so that their errors cancel, and
the mean error that is left goes into the bias.
"""

import math

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import by_name, constant, inputs, insert_after, tidy
from edge_export.int8.layers import bias_of, groups_of, is_conv, is_depthwise, layers_of, weight_of
from edge_export.int8.layerwise import LayerwiseRun
from edge_export.int8.plan import Plan
from edge_export.int8.weights import RoundedLayer, finest_scales, round_spreading_errors
from edge_export.int8.windows import as_columns, from_columns, sampled_windows
from edge_train.progress import progress

# Windows for each of a layer's inputs, the fewest and the most in all, and the most values that they may hold.
_SAMPLES_PER_INPUT, _FEWEST_SAMPLES, _MOST_SAMPLES, _MOST_VALUES = 30, 4096, 16384, 48 << 20
# The ridge, in mean variances of the inputs: its least, and what each input per sample adds.
_LEAST_RIDGE, _RIDGE_GROWTH = 0.01, 2
_BIAS_LIMIT = 2**29


def reconstruct(model: ir.Model, plan: Plan, pictures: np.ndarray, limit_pairs: bool = True) -> dict[str, RoundedLayer]:
    """The rounded weights of each layer of the float `model`, which stays as it is."""
    simulated = simulation(model, plan.grids_by_name())
    exact_run, simulated_run = LayerwiseRun(model, pictures), LayerwiseRun(simulated, pictures)
    layers, twins, rounded = layers_of(model.graph), layers_of(simulated.graph), {}
    for key, layer in progress(layers.items(), "Rounding weights", len(layers), "layer"):
        step = float(plan.grids[inputs(layer)[0]].scale) if layer in plan.convs else None
        if is_conv(layer) and weight_of(layer)[0].size == 1:
            rounded[key] = _single_weights(layer, step)
        else:
            # Only int8 kernels add pairs in 16 bits, and the depthwise ones widen each product first.
            has_pairs = limit_pairs and layer in plan.convs | plan.matrices and not is_depthwise(layer)
            exact, found = _windows(layer, exact_run.inputs_of(layer), simulated_run.inputs_of(twins[key]))
            rounded[key] = _fitted(layer, exact, found, step, has_pairs)
        _set_weights(twins[key], rounded[key])
    return rounded


def simulation(model: ir.Model, grids: dict[str, tuple[np.float32, np.uint8]]) -> ir.Model:
    """A float copy that rounds the tensors named to their scales and zero points, with a bias after each matrix."""
    copy = model.clone()
    graph, values = copy.graph, by_name(copy.graph)
    for key, (scale, zero) in grids.items():
        insert_after(insert_after(values[key], "QuantizeLinear", scale, zero), "DequantizeLinear", scale, zero)
    for layer in layers_of(graph).values():
        if not is_conv(layer):
            insert_after(layer.outputs[0], "Add", np.zeros(weight_of(layer).shape[1], np.float32))
    return tidy(copy)


def _set_weights(layer: ir.Node, rounded: RoundedLayer) -> None:
    inputs(layer)[1].const_value = ir.tensor(math.prod(rounded.factors, start=rounded.levels))
    assert layer.graph is not None
    if is_conv(layer):
        layer.replace_input_with(2, constant(layer.graph, rounded.bias))
    else:
        for adder in layer.outputs[0].consumers():
            adder.replace_input_with(1, constant(layer.graph, rounded.bias))


def _windows(layer: ir.Node, exact: list[np.ndarray], found: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    groups, count, _ = as_columns(layer).shape
    samples = min(max(_SAMPLES_PER_INPUT * count, _FEWEST_SAMPLES), _MOST_SAMPLES, _MOST_VALUES // (groups * count))
    return sampled_windows(layer, exact, samples), sampled_windows(layer, found, samples)


def _single_weights(conv: ir.Node, step: float | None) -> RoundedLayer:
    """A convolution with one weight for each channel needs no fit: its scale can be that weight."""
    weight, bias = weight_of(conv), bias_of(conv)
    scales = _fitting_the_bias(finest_scales(weight.reshape(-1, 1), None), bias, step)
    return RoundedLayer(np.round(weight / scales.reshape(-1, 1, 1, 1)).astype(np.int8), scales, bias)


def _fitted(layer: ir.Node, exact: np.ndarray, found: np.ndarray, step: float | None, has_pairs: bool) -> RoundedLayer:
    """`exact` and `found` are the same windows in the float and the quantized model. `step` is the input's scale."""
    weights, (groups, count, samples) = as_columns(layer), found.shape
    input_scales = None
    if step is None and is_conv(layer) and groups_of(layer) == 1:
        # Small weights may read a large channel, and no channel scales have evened that out for a float layer.
        input_scales = abs(weight_of(layer)).max(axis=(0, 2, 3)).clip(1e-12)
        by_input = np.resize(input_scales, count)[:, None]
        weights = weights / by_input
        exact *= by_input
        found *= by_input
    exact_mean, found_mean = (one.mean(axis=2, keepdims=True) for one in (exact, found))
    found -= found_mean
    exact -= exact_mean
    exact -= found
    errors = exact.swapaxes(1, 2) @ weights

    covariance = (found @ found.swapaxes(1, 2)).astype(np.float64) / samples
    variances = np.einsum("gii->gi", covariance)
    # A channel that hardly fired here may fire later, and its weights must not be fitted to a few rounding errors.
    floor = step**2 / 12 if step else 1e-4 * variances.mean()
    ridge = variances.mean(axis=1, keepdims=True) * (_LEAST_RIDGE + _RIDGE_GROWTH * count / samples)
    variances += ridge + floor + 1e-20  # This is a view of the covariance's diagonal.
    fitted = weights + np.linalg.solve(covariance, found @ errors / samples)

    channels = weight_of(layer).shape[1 if is_conv(layer) else 0] if has_pairs else None
    bias = bias_of(layer) if is_conv(layer) else np.zeros(weights.shape[2], np.float32)
    scales = _fitting_the_bias(finest_scales(fitted.swapaxes(1, 2).reshape(-1, count), channels), bias, step)
    by_group = scales.reshape(groups, 1, -1)
    levels = round_spreading_errors(fitted / by_group, covariance, channels)
    shift = (exact_mean * weights - found_mean * levels * by_group).sum(axis=1)
    return RoundedLayer(from_columns(levels, layer), scales, (bias + shift.ravel()).astype(np.float32), input_scales)


def _fitting_the_bias(scales: np.ndarray, bias: np.ndarray, step: float | None) -> np.ndarray:
    """A dead channel has next to no weights, and on their scale its bias would overflow an int32."""
    return (np.maximum(scales, abs(bias) / step / _BIAS_LIMIT) if step else scales).astype(np.float32)
