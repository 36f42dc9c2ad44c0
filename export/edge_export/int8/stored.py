"""A candidate's quantization parameters as bytes, for a checkpoint that travels without its pictures.

Reconstruction moves most weights by less than a level, so only each one's distance from the nearest level is kept.
"""

import lzma

import numpy as np
import safetensors.numpy

from edge_export.int8.channel_scales import ChannelScales
from edge_export.int8.layers import layers_of, weight_of
from edge_export.int8.quantize import Candidate, FloatGraph, QuantConfig, planned
from edge_export.int8.rewrite import rewrite
from edge_export.int8.weights import RoundedLayer, along_outputs

_MOST_BYTES = 1 << 30


def stored(candidate: Candidate) -> bytes:
    """Of a candidate that has no layer chosen for float."""
    scales = candidate.scales
    arrays = {f"factors/{key}": found for key, found in scales.factors.items()}
    arrays |= {f"gate_tops/{key}": found for key, found in scales.gate_tops.items()}
    arrays |= {f"ranges/{key}": np.array(found) for key, found in scales.ranges.items()}
    for key, layer in layers_of(planned(candidate.graph, scales, QuantConfig())[0].graph).items():
        rounded = candidate.layers[key]
        moves = rounded.levels - _nearest(weight_of(layer), rounded.scales)  # It wraps around, and back on loading.
        arrays |= {f"moves/{key}": moves, f"scales/{key}": rounded.scales, f"bias/{key}": rounded.bias}
        if rounded.input_scales is not None:
            arrays[f"input_scales/{key}"] = rounded.input_scales
    data = safetensors.numpy.save({key: np.ascontiguousarray(array) for key, array in arrays.items()})
    # The moves have no repeats to find, only a skewed distribution: the literal coder does best without context.
    return lzma.compress(data, filters=[{"id": lzma.FILTER_LZMA2, "preset": 9, "dict_size": 4096, "pb": 0}])


def restored(graph: FloatGraph, data: bytes) -> Candidate:
    """The candidate that was stored for this graph, without its pictures."""
    arrays = safetensors.numpy.load(lzma.LZMADecompressor().decompress(data, _MOST_BYTES))
    ranges = {key: (float(low), float(high)) for key, (low, high) in _part(arrays, "ranges/").items()}
    scales, layers = ChannelScales(_part(arrays, "factors/"), _part(arrays, "gate_tops/"), ranges), {}
    model, plan = planned(graph, scales, QuantConfig())
    for key, layer in layers_of(model.graph).items():
        levels = _nearest(weight_of(layer), arrays[f"scales/{key}"]) + arrays[f"moves/{key}"]
        input_scales = arrays.get(f"input_scales/{key}")
        layers[key] = RoundedLayer(levels, arrays[f"scales/{key}"], arrays[f"bias/{key}"], input_scales)
    rewrite(model, plan, layers)
    return Candidate(model, graph, np.empty(0, np.uint8), QuantConfig(), scales, layers)


def _nearest(weight: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.round(weight / along_outputs(scales, weight.ndim)).clip(-127, 127).astype(np.int8)


def _part(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
