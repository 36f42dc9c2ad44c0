"""What a float graph's tensors are like on the calibration pictures."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, by_name, name, session_of, tidy
from edge_runtime.parallel import available_cpus, ordered_map
from edge_train.progress import progress

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Extremes:
    """Of one tensor. The first two arrays have a row with each channel's least value, and a row with its greatest."""

    greatest: np.ndarray
    """Over all the pictures."""
    typical: np.ndarray
    """The mean of the pictures' own."""
    typical_peak: float
    """The mean of each picture's greatest magnitude, in any channel."""
    firing: np.ndarray
    """For each channel, the share of its values that are above 0."""
    pixels: int
    pictures: int


def headroom(found: Extremes) -> float:
    """How far a range should reach past the greatest value seen, in distances between that and the typical one.

    Clipping a few pixels of a large map costs less than coarser levels for all of them. In a pooled tensor one clipped
    value is a whole channel, and fewer pictures have seen less of the tail.
    """
    return 0.6 - 0.1 * math.log(found.pixels) + 0.2 * math.log(128 / found.pictures)


def float_shapes(model: ir.Model, picture: np.ndarray) -> Shapes:
    """The shape of each float tensor that the graph computes for one picture."""
    probe = model.clone()
    values = [value for value in by_name(probe.graph).values() if name(value)]
    probe.graph.outputs[:] = values
    found = session_of(probe).run(picture[None])
    return {
        name(value): tensor.shape
        for value, tensor in zip(values, found, strict=True)
        if isinstance(tensor, np.ndarray) and tensor.dtype == np.float32
    }


def channel_extremes(
    model: ir.Model, names: Iterable[str], shapes: Shapes, pictures: np.ndarray
) -> dict[str, Extremes]:
    """Of the tensors named, which have four axes."""
    probe, keys = model.clone(), list(names)
    if not keys:
        return {}
    graph, values = probe.graph, by_name(probe.graph)
    graph.outputs.clear()
    for key in keys:
        graph.outputs.extend(
            add(graph, "GlobalMaxPool", side) for side in (add(graph, "Neg", values[key]), values[key])
        )
        graph.outputs.append(add(graph, "GlobalAveragePool", add(graph, "Sign", add(graph, "Relu", values[key]))))
    runs = ordered_map(session_of(tidy(probe)).run, pictures[:, None], available_cpus())
    by_output = zip(*progress(runs, "Measuring activations", len(pictures)), strict=True)
    found = [np.concatenate(one)[:, :, 0, 0] for one in by_output]
    extremes, signs = {}, np.array([[-1], [1]], np.float32)
    for key, below, above, firing in zip(keys, found[::3], found[1::3], found[2::3], strict=True):
        sides = np.stack([below, above])
        extremes[key] = Extremes(
            greatest=signs * sides.max(axis=1),
            typical=signs * sides.mean(axis=1),
            typical_peak=float(sides.max(axis=(0, 2)).mean()),
            firing=firing.mean(axis=0),
            pixels=math.prod(shapes[key][2:]),
            pictures=len(pictures),
        )
    return extremes
