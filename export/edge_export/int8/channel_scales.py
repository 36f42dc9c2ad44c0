"""Choosing a scale for each channel, on kernels that take one for the whole tensor.

In a MobileNet some channels are a hundred times the size of others, which are then left with a few levels. The
convolution that writes a small channel can magnify it, and those that read it shrink it again, at no cost. Only a swish
needs its true input, which takes one more step.
"""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import bounds, by_name, inputs, name, operator
from edge_export.int8.channels import Span, only_reader, swish_of
from edge_export.int8.layers import layer_name
from edge_export.int8.noise_gains import Gains, noise_gains
from edge_export.int8.plan import Ranges, useful_range
from edge_export.int8.spans import hard_excitations, scalable_spans
from edge_export.int8.statistics import Extremes, headroom

# A channel that hardly fired on the calibration pictures is magnified no more than this allows.
_LEAST_FACTOR = 1 / 256
# How many times less noise must reach the answers, for a swish's extra step to be worth its time.
_LEAST_GAIN = 2.25
# A channel's range reaches at least this many spreads of its peaks, and this many times their mean depth below 0.
_SELDOM_SPREADS, _SELDOM_DEPTHS = 1.5, 2
# Changes to the headroom. A pooled tensor's rounding costs next to nothing, and its clipping a whole feature. A signed
# tensor's tails are short. A rectified channel's grow with its rarity: the logarithm of how seldom it fires.
_POOLED_HEADROOM, _SIGNED_HEADROOM, _RARITY_HEADROOM, _MOST_RARITY = 3, -0.3, 0.3, 5.5
# The noise that a rectified channel may add, in means of all channels', and how often any is taken to fire.
_AFFORDABLE_NOISE, _LEAST_FIRING = 1.5, 0.01
_SEARCH_STEPS = (4, 4, 2, 2, 1.4, 1.4, 1.2)

# For each tensor: a row with each channel's least value that its range must cover, and a row with its greatest.
Sides = dict[ir.Value, np.ndarray]


@dataclass(frozen=True)
class ChannelScales:
    """What each channel is divided by, and the ranges that the tensors then have."""

    factors: dict[str, np.ndarray]
    """By the name of the first layer that writes those channels."""
    gate_tops: dict[str, np.ndarray]
    """The greatest value of each squeeze-and-excitation gate, by the name of the layer before it."""
    ranges: Ranges


def choose_scales(
    graph: ir.Graph, extremes: Mapping[str, Extremes], ranges: Ranges, float_layers: Collection[str]
) -> ChannelScales:
    """`ranges` are the calibrator's. A tensor whose channels are scaled gets a range that fits them instead."""
    values = by_name(graph)
    sides = {values[key]: _sides(values[key], extremes) for key in extremes}
    gains = noise_gains(graph, {values[key]: found for key, found in extremes.items()})
    factors, gate_tops, scaled = {}, {}, set[ir.Value]()
    for conv, gate, product in hard_excitations(graph):
        if layer_name(conv) not in float_layers and {gate, product} <= sides.keys():
            gate_tops[layer_name(conv)] = tops = sides[gate][1].clip(_LEAST_FACTOR)
            sides[product], gains[product] = sides[product] / tops, gains[product] * tops**2
            scaled.add(product)
    for span in scalable_spans(graph):
        if (chosen := _factors(span, sides, gains, extremes, float_layers)) is not None:
            factors[layer_name(span.writers[0])] = chosen
            sides |= {value: sides[value] / chosen for value in span.tensors}
            scaled.update(span.tensors)
    fitting = {name(value): (float(sides[value].min()), float(sides[value].max())) for value in scaled}
    return ChannelScales(factors, gate_tops, ranges | fitting)


def _sides(value: ir.Value, extremes: Mapping[str, Extremes]) -> np.ndarray:
    """A rectified channel is judged by its values before the rectifier, which show how near it comes to firing."""
    source = value.producer()
    is_rectified = source is not None and bounds(source) and name(inputs(source)[0]) in extremes
    found = extremes[name(inputs(source)[0] if source is not None and is_rectified else value)]
    spread, (floor, ceiling) = found.greatest - found.typical, useful_range(value)
    is_signed = floor == -np.inf and source is not None and operator(source) in ("Conv", "Add")
    room = headroom(found) + _POOLED_HEADROOM * (found.pixels == 1) + _SIGNED_HEADROOM * is_signed
    low, high = found.greatest + np.float32(room) * spread
    if is_rectified or found.greatest[0].min() >= 0:
        rarity = -np.log((2 * found.firing).clip(np.exp(-_MOST_RARITY), 1))
        high = high + _RARITY_HEADROOM * rarity * spread[1]
    # Zeros are exact at any scale, so a channel that seldom fires gains nothing from a tight range, and risks much.
    high = np.maximum(high, _SELDOM_SPREADS * spread[1] - _SELDOM_DEPTHS * found.typical[1])
    if not is_signed:
        floor = max(floor, min(found.greatest[0].min(), 0))
    return np.stack([low.clip(None, 0), high.clip(0)]).clip(floor, ceiling)


def _factors(
    span: Span, sides: Sides, gains: Gains, extremes: Mapping[str, Extremes], float_layers: Collection[str]
) -> np.ndarray | None:
    """None where no tensor is rounded, or where the gain is not worth a swish's extra step."""
    if not sides.keys() >= set(span.tensors) or len({sides[value].shape for value in span.tensors}) > 1:
        return None
    rounded = [value for value in span.tensors if _is_rounded(value, float_layers) and sides[value].any()]
    if not rounded or all(layer_name(conv) in float_layers for conv in span.writers + span.readers):
        return None
    noise = _Noise(abs(np.array([sides[value] for value in rounded])), np.array([gains[value] for value in rounded]))
    factors = noise.least()
    is_worth_it = noise(np.ones_like(factors)) >= _LEAST_GAIN * noise(factors)
    if not is_worth_it and any(map(swish_of, rounded)):
        return None
    if any(sides[value][0].any() for value in rounded):
        return factors
    return noise.with_spare_room(factors, np.array([extremes[name(value)].firing for value in rounded]))


def _is_rounded(value: ir.Value, float_layers: Collection[str]) -> bool:
    """A rectifier's input is never rounded, nor is a float layer's swish's. A pooled tensor follows its source."""
    source, reader = value.producer(), only_reader(value)
    assert source is not None
    if swish_of(value) and layer_name(source) in float_layers:
        return False
    if operator(source) == "GlobalAveragePool":
        return only_reader(inputs(source)[0]) is not None
    return not (reader and bounds(reader))


@dataclass(frozen=True)
class _Noise:
    """The rounding noise that reaches the answers from a span's tensors, as a function of its channels' factors."""

    peaks: np.ndarray
    """With the axes tensor, side and channel."""
    gains: np.ndarray
    """With the axes tensor and channel."""

    def __call__(self, factors: np.ndarray) -> float:
        return float(self._widths(factors) ** 2 @ (self.gains @ factors**2))

    def _widths(self, factors: np.ndarray) -> np.ndarray:
        return (self.peaks / factors).max(axis=2).sum(axis=1)

    def with_spare_room(self, factors: np.ndarray, firing: np.ndarray) -> np.ndarray:
        """For rectified tensors: factors that magnify a channel only until its noise is about as small as the others'.

        A channel adds no noise while it is 0. So one that seldom fires can have a wide range at next to no cost, and it
        needs that on a photo unlike those of the calibration.
        """
        unscaled = self._widths(factors) ** 2 @ (self.gains * (firing + _LEAST_FIRING))
        affordable = _AFFORDABLE_NOISE * (unscaled * factors**2).mean()
        return np.sqrt(affordable / unscaled.clip(1e-30)).clip(factors, 1).astype(np.float32)

    def least(self) -> np.ndarray:
        """The best factors that a coordinate search finds.

        Given how far each side of each tensor reaches, every channel is best magnified until it meets one of those
        bounds. So the search is only over the bounds, which matter where tensors share factors, as in a residual sum.
        """
        own = self.peaks.max(axis=2)
        is_used = own > 1e-6 * own.max()
        rows, (tensors, sides) = self.peaks[is_used], np.nonzero(is_used)
        # Bounds also move together, since a channel that meets two of them gains nothing when one gives way.
        moves = [*np.eye(len(rows), dtype=bool), sides == 0, *(tensors == one for one in np.unique(tensors))]
        reaches = min(own[is_used], own.max(axis=1)[tensors], key=lambda start: self(_filling(rows, start)))
        best = self(_filling(rows, reaches))
        for step, move in itertools.product(_SEARCH_STEPS, moves):
            for change in (step, 1 / step):
                tried = np.where(move, reaches * change, reaches)
                if (noise := self(_filling(rows, tried))) < best:
                    reaches, best = tried, noise
        return _filling(rows, reaches)


def _filling(rows: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    shares = (rows / reaches[:, None]).max(axis=0)
    return (shares / shares.max()).clip(_LEAST_FACTOR).astype(np.float32)
