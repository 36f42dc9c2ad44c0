"""From a float graph and some pictures to an int8 model. Nothing here changes its arguments, or writes a file."""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from threadpoolctl import threadpool_limits

from edge_export.convert.graphs import by_name, forget_shapes, name, tidy
from edge_export.convert.model_io import NORMALISED, PLANES, ModelIO
from edge_export.int8.channel_scales import ChannelScales, choose_scales
from edge_export.int8.layers import is_conv, layer_name, layers_of, unshare_weights
from edge_export.int8.padding import pad_channels
from edge_export.int8.plan import Plan
from edge_export.int8.ranges import RangeSource, tensor_range
from edge_export.int8.reconstruction import reconstruct
from edge_export.int8.rescaling import with_scales
from edge_export.int8.rewrite import rewrite
from edge_export.int8.statistics import channel_extremes, float_shapes
from edge_export.int8.stem import fold_normalisation
from edge_export.int8.weights import RoundedLayer
from edge_train.tasks.base import Task

# Reconstruction holds each picture's activations. It takes only as many pictures as this leaves room for.
_BYTES_OF_ONE_TENSOR, _FEWEST_PICTURES = 640 << 20, 8


@dataclass(frozen=True)
class FloatGraph:
    """A classifier from uint8 pixels to probabilities, whose tensors and layers have names that do not vary."""

    model: ir.Model
    io: ModelIO
    peaks: dict[str, float]
    """As in `RangeSource`, under those names."""
    has_final_ranges: bool

    @classmethod
    def of(cls, source: RangeSource, io: ModelIO, task: Task) -> "FloatGraph":
        model, peaks = io.wrap(source.model, task), {}
        forget_shapes(model)
        unshare_weights(model.graph)
        for number, (key, value) in enumerate(by_name(model.graph).items()):
            if key and key not in (PLANES, NORMALISED):
                value.name = f"activation:{number}"
            if key in source.peaks:
                peaks[name(value)] = source.peaks[key]
        return cls(model, io, peaks, source.is_final)

    @property
    def layers(self) -> frozenset[str]:
        return frozenset(layers_of(self.model.graph))


@dataclass(frozen=True)
class QuantConfig:
    float_layers: frozenset[str] = frozenset()
    """Those that compute in float. Their weights are stored as int8 all the same."""
    limit_pairs: bool = True
    """Without it, sums saturate on CPUs that have AVX2 and no VNNI."""


@dataclass(frozen=True)
class Candidate:
    """An int8 model, with what it was made from and its quantization parameters."""

    model: ir.Model
    graph: FloatGraph
    pictures: np.ndarray
    config: QuantConfig
    scales: ChannelScales
    layers: dict[str, RoundedLayer]


def quantize(graph: FloatGraph, pictures: np.ndarray, config: QuantConfig) -> Candidate:
    """`pictures` are uint8, as the model takes them."""
    shapes = float_shapes(graph.model, pictures[0])
    rounded = [] if config.float_layers >= graph.layers else [key for key, shape in shapes.items() if len(shape) == 4]
    extremes, values = channel_extremes(graph.model, rounded, shapes, pictures), by_name(graph.model.graph)
    ranges = {
        key: tensor_range(values[key], found, graph.peaks.get(key), graph.has_final_ranges)
        for key, found in extremes.items()
    }
    if graph.has_final_ranges:
        scales = ChannelScales({}, {}, ranges)
    else:
        scales = choose_scales(graph.model.graph, extremes, ranges, config.float_layers)

    model, plan = planned(graph, scales, config)
    room = _BYTES_OF_ONE_TENSOR // (4 * max(map(math.prod, shapes.values())))
    with threadpool_limits(1, "blas"):  # On a busy machine, threads make its many small products 400 times slower.
        layers = reconstruct(model, plan, pictures[: max(room, _FEWEST_PICTURES)], config.limit_pairs)
    rewrite(model, plan, layers)
    return Candidate(model, graph, pictures, config, scales, layers)


def planned(graph: FloatGraph, scales: ChannelScales, config: QuantConfig) -> tuple[ir.Model, Plan]:
    """A float copy in the shape that the int8 model will have, and the plan for its tensors."""
    model, ranges = with_scales(graph.model, scales, config.float_layers)
    first, io = by_name(model.graph)[NORMALISED].consumers()[0], graph.io
    if is_conv(first) and layer_name(first) not in config.float_layers:
        io = fold_normalisation(model.graph, io)
    pad_channels(tidy(model).graph, config.float_layers)
    return tidy(model), Plan(model.graph, ranges, config.float_layers, io)
