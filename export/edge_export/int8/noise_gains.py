"""How much the answers feel noise in each channel, estimated in one backward pass over the weights.

The estimate takes channels and pixels to be independent. It is good for comparing tensors that lie close together,
which is all that channel scales need.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import bounds, operator
from edge_export.int8.channels import swish_of
from edge_export.int8.layers import is_conv, weight_by_input
from edge_export.int8.statistics import Extremes

# The share of its noise that a channel lets through even if it never fired, and a gate's typical slope, squared.
_LEAK, _GATE_SLOPE = 0.02, 0.03

Gains = dict[ir.Value, np.ndarray]


def noise_gains(graph: ir.Graph, extremes: Mapping[ir.Value, Extremes]) -> Gains:
    """For each of those tensors and each channel: the share of a pixel's noise variance that reaches the end."""
    gains: Gains = {}
    for value in (value for node in reversed(graph) for value in node.outputs if value in extremes):
        gains[value] = np.zeros(len(extremes[value].firing))
        for reader in value.consumers():
            gains[value] += _through(reader, value, gains, extremes)
    return gains


def _through(node: ir.Node, value: ir.Value, gains: Gains, extremes: Mapping[ir.Value, Extremes]) -> np.ndarray | float:
    kind, result = operator(node), node.outputs[0]
    if kind == "Shape" or (kind == "Sigmoid" and swish_of(value)):
        return 0
    if result not in gains:
        return 1
    after, found = gains[result], extremes[value]
    spread = extremes[result].pixels / found.pixels
    if is_conv(node):
        squares = (weight_by_input(node) ** 2).sum(axis=(3, 4))
        return np.einsum("goi,go->gi", squares, after.reshape(len(squares), -1)).ravel() * spread
    if after.shape != found.firing.shape:
        return float(after.mean())
    if bounds(node) or swish_of(value):
        return after * (found.firing + _LEAK)
    if kind in ("Sigmoid", "HardSigmoid"):
        return after * _GATE_SLOPE
    if kind == "Mul":
        return after * (_size(extremes[result]) / _size(found)) ** 2 * spread
    return after * spread if kind == "GlobalAveragePool" else after


def _size(found: Extremes) -> np.ndarray:
    return abs(found.typical).max(axis=0).clip(1e-6)
