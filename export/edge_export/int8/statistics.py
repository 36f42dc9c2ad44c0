"""What a float graph's layers see of the calibration pictures."""

from collections.abc import Iterable, Iterator

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, by_name, inputs, name, operator, session_of, tidy

# For each tensor, by its name: a row with each channel's least value, and one with its greatest.
Extremes = dict[str, np.ndarray]


def input_means(model: ir.Model, images: np.ndarray) -> dict[str, np.ndarray]:
    """For each convolution, by its weight's name: the mean of each channel that it reads."""
    probe = model.clone()
    read = {name(inputs(node)[1]): inputs(node)[0] for node in probe.graph if operator(node) == "Conv"}
    means = _values(probe, [add(probe.graph, "GlobalAveragePool", value) for value in read.values()], images)
    return {layer: found.mean(axis=0) for layer, found in zip(read, means, strict=True)}


def channel_extremes(model: ir.Model, names: Iterable[str], images: np.ndarray) -> Extremes:
    graph, keys = (probe := model.clone()).graph, sorted(set(names))
    sides = [side for value in map(by_name(graph).__getitem__, keys) for side in (add(graph, "Neg", value), value)]
    peaks = _values(probe, [add(graph, "GlobalMaxPool", side) for side in sides], images)
    return {key: np.stack([-next(peaks).max(axis=0), next(peaks).max(axis=0)]) for key in keys}


def _values(probe: ir.Model, pooled: list[ir.Value], images: np.ndarray) -> Iterator[np.ndarray]:
    """For each tensor, a row of its channels for each picture."""
    if pooled:
        probe.graph.outputs[:] = pooled
        session = session_of(tidy(probe))
        for found in zip(*(session.run(image[None]) for image in images), strict=True):
            yield np.concatenate(found).reshape(-1, found[0].shape[1])
