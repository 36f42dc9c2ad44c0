"""An ONNX classifier from any framework, in the form that paddle2onnx gives ours."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import external_data_helper
from onnx_ir.passes import common as passes
from onnxscript import optimizer
from onnxscript.rewriter import RewriteRuleSet
from onnxscript.rewriter.rules import common as rules

from edge_export.convert.graphs import add, array, constant, inputs, name, operator, tidy
from edge_runtime.errors import EdgeError
from edge_train.models.conversion import OPSET

_MAX_BYTES = 1500 << 20  # An ONNX model in one piece ends at 2 GB.


def check_size(path: Path, size: int) -> None:
    """Refuse a model that takes `size` bytes with its weights, if that is past the limit."""
    if size > _MAX_BYTES:
        raise EdgeError(f"{path}: larger than the limit of {_MAX_BYTES >> 20} MB, with its weights")


def _read(path: Path) -> onnx.ModelProto:
    """The model with its external data, whose size is checked before any of it is read."""
    check_size(path, size := path.stat().st_size)
    proto = onnx.load(path, "protobuf", load_external_data=False)
    for tensor in filter(external_data_helper.uses_external_data, _tensors(proto)):
        data = external_data_helper.ExternalDataInfo(tensor)
        size += data.length or max(0, (path.parent / data.location).stat().st_size - (data.offset or 0))
    check_size(path, size)
    external_data_helper.load_external_data_for_model(proto, str(path.parent))
    return proto


def _tensors(message: Any) -> Iterator[onnx.TensorProto]:
    """Every tensor in a protobuf message: initializers and attributes, in subgraphs and functions too."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(part)


def load_onnx(path: Path) -> ir.Model:
    """With one input, as NCHW, and one output."""
    try:
        proto = _read(path)
        onnx.checker.check_model(proto)
        if ir.from_proto(proto).opset_imports.get("", OPSET) < OPSET:
            proto = onnx.version_converter.convert_version(proto, OPSET)
        model = ir.from_proto(proto)
    except EdgeError:
        raise
    except Exception as error:  # Protobuf's and ONNX's share no base class.
        raise EdgeError(f"{path}: not a readable ONNX model ({str(error).strip()[:300]})") from error
    passes.RemoveInitializersFromInputsPass()(model)
    if (counts := (len(model.graph.inputs), len(model.graph.outputs))) != (1, 1):
        raise EdgeError(f"{path}: a classifier has one input and one output, not {counts[0]} and {counts[1]}")
    x = model.graph.inputs[0]
    if x.dtype != ir.DataType.FLOAT or x.shape is None or len(x.shape) != 4:
        raise EdgeError(f"{path}: takes {x.dtype} of shape {x.shape}, and not pictures as float32")
    if x.shape[3] == 3 and x.shape[1] != 3:  # From TensorFlow.
        planes = ir.val("edge:nchw", x.dtype, ir.Shape([x.shape[axis] for axis in (0, 3, 1, 2)]))
        x.replace_all_uses_with(add(model.graph, "Transpose", planes, perm=[0, 2, 3, 1]))
        model.graph.inputs[0] = planes
    return tidy(model)


def resized(model: ir.Model, shape: tuple[int, int]) -> ir.Model:
    """For pictures of that height and width, and with a row of outputs for each."""
    graph = model.graph
    batch = graph.inputs[0].shape[0] if graph.inputs[0].shape else None
    graph.inputs[0].shape = ir.Shape([batch if isinstance(batch, int) and batch > 0 else "batch", 3, *shape])
    if graph.outputs[0].shape is not None and len(graph.outputs[0].shape) > 2:
        graph.outputs[0] = add(graph, "Flatten", graph.outputs[0])
        graph.outputs[0].dtype = ir.DataType.FLOAT
    _forget_shapes(model)
    return tidy(model)


def standardised(model: ir.Model) -> ir.Model:
    """With constants as initializers, and each layer as the one operator that the int8 rewrite knows it by."""
    passes.InlinePass()(model)
    optimizer.fold_constants(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    for node in list(model.graph):
        if operator(node) == "Gemm" and not node.attributes.get_int("transA"):
            _as_matmul(model.graph, node)
        elif operator(node) == "Conv":  # Exporters share equal constants, and each layer's will be changed.
            for position, value in list(enumerate(inputs(node)))[1:]:
                if (contents := array(value)) is not None and len(value.uses()) > 1:
                    node.replace_input_with(position, constant(model.graph, contents, name(value)))
    chosen = [*rules.fuse_hardswish_rules(), rules.fuse_pad_into_conv_rule, rules.dropout_inference_rule]
    RewriteRuleSet(chosen).apply_to_model(tidy(model))
    passes.NameFixPass()(model)
    return tidy(model)


def _as_matmul(graph: ir.Graph, gemm: ir.Node) -> None:
    x, *rest = inputs(gemm)
    if len(arrays := [one for one in map(array, rest) if one is not None]) < len(rest):
        return
    weight, *bias = arrays
    alpha, beta = (np.float32(gemm.attributes.get_float(key, 1.0)) for key in ("alpha", "beta"))
    matrix = alpha * (weight.T.copy() if gemm.attributes.get_int("transB") else weight)
    result = add(graph, "MatMul", x, constant(graph, matrix, name(rest[0])))
    result = add(graph, "Add", result, beta * bias[0]) if bias else result
    result.dtype = ir.DataType.FLOAT
    gemm.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)


def for_any_batch(model: ir.Model) -> ir.Model:
    """A guess at a model with a fixed batch size, without it. The caller must check its answers."""
    x = model.graph.inputs[0]
    if x.shape is not None and isinstance(batch := x.shape[0], int) and batch > 0:
        x.shape = ir.Shape(["batch", *x.shape[1:]])
        for node in model.graph:
            shape = array(node.inputs[1]) if operator(node) == "Reshape" and array(node.inputs[0]) is None else None
            if shape is not None and len(shape) and shape[0] == batch and shape.all():
                node.replace_input_with(1, constant(model.graph, np.r_[0, shape[1:]]))
                node.attributes.pop("allowzero", None)
        _forget_shapes(model)
    return tidy(model)


def _forget_shapes(model: ir.Model) -> None:
    for node in model.graph.all_nodes():
        for value in node.outputs:
            value.shape = None
