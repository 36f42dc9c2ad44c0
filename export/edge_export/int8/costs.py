"""An estimate of a model's time with some of its layers in float.

It is worked out and not measured, so that an export gives the same model on every machine and under any load. The
figures are from ONNX Runtime's profiler, on one core of a Zen 5 with and without its AVX-512 and VNNI.
"""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import inputs, name, operator
from edge_export.int8.channels import swish_of
from edge_export.int8.layers import is_conv, is_depthwise, weight_of
from edge_export.int8.statistics import Shapes


@dataclass(frozen=True)
class _Kernels:
    """Nanoseconds for each unit of work, in one precision on one kind of CPU."""

    product: float
    """A multiplication in a dense layer."""
    weight: float
    """Fetching one of its weights."""
    output: float
    """Writing one of its outputs."""
    depthwise_product: float
    depthwise_output: float
    hard_swish: float
    silu: float
    gate: float
    """A value's product with a squeeze-and-excitation gate, and its pooling."""


# Float and int8 with AVX2 alone, and then with AVX-512 and VNNI.
_CPUS = (
    (
        _Kernels(0.017, 0.1, 0.05, 0.025, 0.2, 0.15, 0.34, 0.4),
        _Kernels(0.0083, 0.04, 0.2, 0.025, 0.2, 0.42, 0.72, 0.32),
    ),
    (
        _Kernels(0.009, 0.1, 0.05, 0.014, 0.1, 0.08, 0.17, 0.35),
        _Kernels(0.0024, 0.04, 0.15, 0.016, 0.16, 0.38, 0.68, 0.3),
    ),
)
# Rounding a value or restoring it, and moving it between the two kinds of kernels' layouts.
CONVERSION_NS = 0.55


def layer_times(layer: ir.Node, shapes: Shapes) -> np.ndarray:
    """Nanoseconds for the layer and its activation, with a row for each kind of CPU: in float, and in int8."""
    return np.array([[_time(layer, shapes, kernels) for kernels in cpu] for cpu in _CPUS])


def _time(layer: ir.Node, shapes: Shapes, kernels: _Kernels) -> float:
    weight, result = weight_of(layer), layer.outputs[0]
    outputs = math.prod(shapes[name(result)])
    products = outputs * (weight[0].size if is_conv(layer) else len(weight))
    if is_depthwise(layer):
        time = products * kernels.depthwise_product + outputs * kernels.depthwise_output
    else:
        time = products * kernels.product + weight.size * kernels.weight + outputs * kernels.output
    if swish := swish_of(result):
        time += outputs * (kernels.hard_swish if operator(swish) == "HardSwish" else kernels.silu)
    source = inputs(layer)[0].producer()
    if source is not None and operator(source) == "GlobalAveragePool":
        time += math.prod(shapes[name(inputs(source)[0])]) * kernels.gate
    return time
