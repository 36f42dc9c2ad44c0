"""The float model inside a static model that PaddleSlim has quantized, and the ranges of its activations.

PaddleSlim stores a quantized layer in one of three ways:

- `quantize_linear` and `dequantize_linear` round its input, and `dequantize_linear` scales its integer weights.
- `fake_quantize_dequantize_*` round its input and its float weights.
- `fake_quantize_*` turns its input into integers, its weights are integers, and `fake_dequantize_*` scales its output.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import paddle
from onnx_ir.passes.common import IdentityEliminationPass

from edge_export.convert import graphs
from edge_export.convert.static import StaticModel
from edge_train.models.conversion import StaticModelError

_BITS, _TOP_LEVEL = 8, 127
_OBSERVER = "moving_average_abs_max_scale"
_OUTPUT_SCALERS = ("fake_dequantize_max_abs", "fake_channel_wise_dequantize_max_abs")
# The quantizers that have a stored range, with the input that holds it. The others measure each batch anew.
_RANGE_INPUTS = {
    "quantize_linear": "Scale",
    "fake_quantize_range_abs_max": "InScale",
    "fake_quantize_moving_average_abs_max": "InScale",
    "fake_quantize_dequantize_moving_average_abs_max": "InScale",
}
QUANTIZERS = frozenset(
    {
        *_RANGE_INPUTS,
        *_OUTPUT_SCALERS,
        _OBSERVER,
        "dequantize_linear",
        "fake_quantize_abs_max",
        "fake_quantize_dequantize_abs_max",
        "fake_channel_wise_quantize_abs_max",
        "fake_channel_wise_quantize_dequantize_abs_max",
    }
)
_CONVOLUTIONS, _PRODUCTS = ("conv2d", "depthwise_conv2d"), ("mul", "matmul", "matmul_v2")


class UnknownQuantization(StaticModelError):
    """A model is quantized in a way that int8 cannot keep."""


def dequantized(model: StaticModel, folder: Path) -> tuple[StaticModel, dict[str, float]]:
    """A copy whose weights are the levels times their scales, and whose activations are not rounded.

    With it comes the greatest magnitude that each rounded activation could take, by the activation's name.
    """
    with model.loaded() as (executor, program, feeds, fetches):
        block = program.global_block()
        quantizers = [op for op in block.ops if op.type in QUANTIZERS]
        _check_bits(quantizers)
        origins = _origins(quantizers)
        peaks = _peaks(block, quantizers, origins)
        weights = _weights_as_read(executor, program, origins) | _weights_scaled_afterwards(block, origins)
        for name, values in weights.items():
            block.var(name).desc.set_dtype(paddle.float32)
            _tensor(name).set(values.astype(np.float32), paddle.CPUPlace())
        for op in block.ops:
            if op.type not in QUANTIZERS:
                for name in origins.keys() & set(op.input_arg_names):
                    op._rename_input(name, origins[name])

        # Saving drops the quantizers, since nothing reads them now.
        copy, output = StaticModel.in_folder(folder), block.var(origins.get(fetches[0].name, fetches[0].name))
        paddle.static.save_inference_model(str(copy.prefix), [block.var(feeds[0])], [output], executor, program=program)
    return copy, peaks


def to_onnx_with_peaks(model: StaticModel, peaks: dict[str, float], scratch: Path) -> tuple[ir.Model, dict[str, float]]:
    """The ONNX graph of what `dequantized` returned, and its peaks by their tensors' names in that graph.

    paddle2onnx renames some tensors, such as a Concat's result. So each is an output while the model is converted.
    """
    tapped = StaticModel.in_folder(scratch)
    with model.loaded() as (executor, program, feeds, fetches):
        block = program.global_block()
        names = [name for name in peaks if block.has_var(name) and name != feeds[0]]
        outputs = [*fetches, *map(block.var, names)]
        paddle.static.save_inference_model(
            str(tapped.prefix), [block.var(feeds[0])], outputs, executor, program=program
        )
    converted = tapped.to_onnx()
    graph, renamed = converted.graph, {name: peak for name, peak in peaks.items() if name == feeds[0]}
    for name, output in zip(names, graph.outputs[1:], strict=True):
        key = graphs.name(_before_identities(output))
        renamed[key] = max(peaks[name], renamed.get(key, 0))
    graph.outputs[:] = graph.outputs[:1]
    IdentityEliminationPass()(graphs.tidy(converted))
    return converted, renamed


def _before_identities(value: ir.Value) -> ir.Value:
    while (node := value.producer()) is not None and graphs.operator(node) == "Identity":
        value = graphs.inputs(node)[0]
    return value


def _check_bits(quantizers: list[Any]) -> None:
    for op in quantizers:
        for key in {"bit_length", "quant_bits"} & set(op.attr_names):
            if others := set(np.ravel(op.attr(key))) - {_BITS}:
                raise UnknownQuantization(f"it is quantized to {min(others)} bits, not 8")


def _origins(quantizers: list[Any]) -> dict[str, str]:
    """For each quantizer's result, the weight or the activation that it stands for."""
    origins: dict[str, str] = {}
    for op in quantizers:
        (source,) = op.input("X")
        for result in op.output("Y" if "Y" in op.output_names else "Out"):
            origins[result] = origins.get(source, source)
    return origins


def _peaks(block: Any, quantizers: list[Any], origins: dict[str, str]) -> dict[str, float]:
    """An activation that several layers round, each to a range of its own, gets the widest."""
    peaks: dict[str, float] = {}
    for op in quantizers:
        (source,) = op.input("X")
        name, only_observes = origins.get(source, source), op.has_attr("only_observer") and op.attr("only_observer")
        if op.type in _RANGE_INPUTS and not only_observes and not block.var(name).persistable:
            peak = float(_stored(op.input(_RANGE_INPUTS[op.type])[0]).max())
            if not 0 <= peak < np.inf:
                raise UnknownQuantization(f"the range of {name} is {peak}")
            peaks[name] = max(peak, peaks.get(name, 0))
    return peaks


def _weights_as_read(executor: Any, program: Any, origins: dict[str, str]) -> dict[str, np.ndarray]:
    """The weights that pass through quantizers on the way to their layers, as Paddle computes them there."""
    block = program.global_block()
    read = {name for op in block.ops if op.type not in QUANTIZERS for name in op.input_arg_names}
    names = [name for name, origin in origins.items() if name in read and block.var(origin).persistable]
    if not names:
        return {}
    values = executor.run(program._prune([block.var(name) for name in names]), fetch_list=names)
    return dict(zip((origins[name] for name in names), values, strict=True))


def _weights_scaled_afterwards(block: Any, origins: dict[str, str]) -> dict[str, np.ndarray]:
    """The weights of the layers that multiply integers, and whose outputs are then scaled."""
    makers = {name: op for op in block.ops for name in op.output_arg_names}
    weights = {}
    for scaler in block.ops:
        if scaler.type not in _OUTPUT_SCALERS or scaler.input("X")[0] in origins:
            continue
        layer = makers.get(scaler.input("X")[0])
        if layer is None or layer.type not in _CONVOLUTIONS + _PRODUCTS:
            raise UnknownQuantization(f"the weights of its quantized {layer.type if layer else 'table'} cannot be read")
        (name,) = layer.input("Filter" if layer.type in _CONVOLUTIONS else "Y")
        if not block.var(name).persistable:
            raise UnknownQuantization(f"its quantized {layer.type} has no weights")
        weights[name] = _stored(name) * _weight_step(scaler, layer)
    return weights


def _weight_step(scaler: Any, layer: Any) -> np.ndarray:
    """The weight that one level stands for, in a shape that multiplies the layer's weights."""
    if scaler.type == "fake_dequantize_max_abs":
        # It divides by the levels in a unit of weight, times the input's top level.
        return np.float32(_TOP_LEVEL) / np.array(scaler.attr("max_range"))
    steps = _stored(scaler.input("Scales")[0]) / _TOP_LEVEL
    if layer.type in _CONVOLUTIONS:
        return steps.reshape(-1, 1, 1, 1)
    is_transposed = any(layer.has_attr(key) and layer.attr(key) for key in ("trans_y", "transpose_Y"))
    return steps[:, None] if is_transposed else steps


def _tensor(name: str) -> Any:
    return paddle.static.global_scope().find_var(name).get_tensor()


def _stored(name: str) -> np.ndarray:
    return np.array(_tensor(name))
