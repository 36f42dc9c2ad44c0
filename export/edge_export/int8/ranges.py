"""The range of each activation: from PaddleSlim's quantizers, or measured by ONNX Runtime."""

from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import array, constant, inputs, name, operator, tidy
from edge_export.convert.model_io import NORMALISED
from edge_export.int8.plan import useful_range
from edge_export.int8.statistics import Extremes, headroom

# These only pick and move values, so clipping their inputs is the same as clipping their results.
_MOVERS = ("MaxPool", "Concat", "Split", "Slice", "Gather", "Pad", "Reshape", "Transpose", "Identity")


@dataclass(frozen=True)
class RangeSource:
    """A float graph, and what a calibrator found its activations to be."""

    title: str
    model: ir.Model
    peaks: dict[str, float] = field(default_factory=dict)
    """A tensor's greatest magnitude on a typical picture, by its name. ONNX Runtime measures those that are missing."""
    is_final: bool = False
    """Whether the peaks are the ranges themselves, as in a model that was quantized elsewhere."""


def kept_ranges(model: ir.Model, peaks: dict[str, float]) -> RangeSource:
    """For the float graph of a model that was quantized elsewhere, whose quantizers let those `peaks` through.

    That model rounds a tensor where a layer reads it, and ours where a layer writes it. So a range is handed back
    through the steps between the two, such as a MaxPool.
    """
    kept = {NORMALISED if key == name(model.graph.inputs[0]) else key: peak for key, peak in peaks.items()}
    for node in reversed(model.graph):
        for value in node.outputs:
            readers = [reader for reader in value.consumers() if operator(reader) != "Shape"]
            results = [name(result) for reader in readers for result in reader.outputs]
            is_only_moved = all(operator(reader) in _MOVERS for reader in readers)
            if results and is_only_moved and kept.keys() >= set(results):
                kept.setdefault(name(value), max(kept[result] for result in results))
    return RangeSource("the quantized model's own ranges", model, kept, is_final=True)


def without_quantizers(converted: ir.Model) -> dict[str, float]:
    """Takes the quantizers out of PaddleSlim's model, and returns the greatest magnitude that each let through."""
    peaks = {}
    for node in list(converted.graph):
        if operator(node) in ("QuantizeLinear", "DequantizeLinear"):
            source, scale = inputs(node)[0], array(node.inputs[1])
            if operator(node) == "QuantizeLinear" and array(source) is None and scale is not None:
                peaks[NORMALISED if source.is_graph_input() else name(source)] = 127 * float(scale.max())
            node.outputs[0].replace_all_uses_with(source, replace_graph_outputs=True)
    tidy(converted)
    return peaks


def restore_weights(converted: ir.Model, original: ir.Model) -> None:
    """Gives PaddleSlim's model the `original` float graph's weights, so that they are rounded only once."""
    layers = {name(inputs(node)[1]): node for node in original.graph if operator(node) in ("Conv", "MatMul")}
    for node in converted.graph:
        if operator(node) not in ("Conv", "MatMul") or array(weight := inputs(node)[1]) is None:
            continue
        if (exact := layers.get(name(weight))) is not None:
            weight.const_value = inputs(exact)[1].const_value
            if (bias := array(exact.inputs[-1])) is not None and len(exact.inputs) == 3:
                node.resize_inputs(3)
                node.replace_input_with(2, constant(converted.graph, bias))
    tidy(converted)


def tensor_range(value: ir.Value, found: Extremes, peak: float | None, is_final: bool) -> tuple[float, float]:
    """The range of a tensor whose channels share one scale. `peak` is the calibrator's, if it has one."""
    sides = np.array([min(found.greatest[0].min(), 0), max(found.greatest[1].max(), 0)], np.float64)
    if is_final and peak is not None:
        sides = np.array([-peak if sides[0] < 0 else 0, peak])
    elif greatest := abs(sides).max():
        typical = min(found.typical_peak if peak is None else peak, greatest)
        sides *= 1 + headroom(found) * (1 - typical / greatest)
    low, high = sides.clip(*useful_range(value)).tolist()
    return low, high
