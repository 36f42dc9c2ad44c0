"""An ONNX classifier from any framework, in the form that paddle2onnx gives ours."""

from collections.abc import Iterator, Sequence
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

from edge_export.convert.graphs import add, array, constant, forget_shapes, inputs, name, operator, tidy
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
    parts = []
    for tensor in filter(external_data_helper.uses_external_data, _tensors(proto)):
        data = external_data_helper.ExternalDataInfo(tensor)
        file, offset = _data_file(path, data.location), data.offset or 0
        available = file.stat().st_size - offset
        length = available if data.length is None else data.length
        if not 0 <= length <= available:
            raise EdgeError(f"{path.parent / data.location}: cut short. It holds weights of {path.name}")
        check_size(path, size := size + length)
        parts.append((tensor, file, offset, length))
    for tensor, file, offset, length in parts:  # ONNX's own loader refuses every link.
        tensor.raw_data = np.fromfile(file, np.uint8, length, offset=offset).tobytes()
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return proto


def _data_file(model: Path, location: str) -> Path:
    """The file that a model names for its weights. Its bytes go into the bundle, so it cannot be just any file.

    It is in the model's folder. As a link it can also lead to where the model's own link does, or to the `blobs` of
    the Hugging Face cache that the model is in.
    """
    if Path(location).is_absolute() or ".." in Path(location).parts:
        raise EdgeError(f"{model}: names {location!r} for its weights, which is outside its folder")
    folder, named = model.parent.resolve(), model.parent / location
    if not named.is_file():
        raise EdgeError(f"{named}: missing. It holds weights of {model.name}")
    file = named.resolve()
    allowed = [folder, *(above / "blobs" for above in folder.parents)]
    if file.parent != model.resolve().parent and not any(map(file.is_relative_to, allowed)):
        raise EdgeError(f"{named}: leads out of the model's folder, to {file}. If those are its weights, copy them in")
    return file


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
    """A model of one input, with its weights, in an operator set no older than ours."""
    try:
        proto = _read(path)
        onnx.checker.check_model(proto)
        if ir.from_proto(proto).opset_imports.get("", OPSET) < OPSET:
            proto = onnx.version_converter.convert_version(proto, OPSET)
        model = ir.from_proto(proto)
    except EdgeError:
        raise
    except Exception as error:  # Protobuf's and ONNX's share no base class.
        reason = " ".join(str(error).split())[:300]
        raise EdgeError(f"{path}: not a readable ONNX model ({reason})") from error
    passes.RemoveInitializersFromInputsPass()(model)
    if (count := len(model.graph.inputs)) != 1:
        raise EdgeError(f"{path}: a classifier has one input, not {count}")
    return model


def redeclared(model: ir.Model, shape: Sequence[int | str], output: int) -> ir.Model:
    """A copy that declares that shape for its input, and has only the output at that position."""
    copy = model.clone()
    copy.graph.inputs[0].shape = ir.Shape(shape)
    copy.graph.outputs[:] = [copy.graph.outputs[output]]
    forget_shapes(copy)
    return tidy(copy)


def widened(model: ir.Model) -> ir.Model | None:
    """A copy with float32 wherever the model has float16. None if it has none."""
    half, single = ir.DataType.FLOAT16, ir.DataType.FLOAT
    copy, has_half = model.clone(), False
    passes.InlinePass()(copy)
    for graph in copy.graphs():
        for value in (*graph.inputs, *graph.initializers.values(), *(one for node in graph for one in node.outputs)):
            if value.const_value is not None and value.const_value.dtype == half:
                value.const_value = ir.tensor(value.const_value.numpy().astype(np.float32))
            if value.dtype == half:
                value.type, has_half = ir.TensorType(single), True  # A new type: the clone shares the old.
        for node in graph:
            for key, attribute in list(node.attributes.items()):
                if attribute.type == ir.AttributeType.TENSOR and attribute.value.dtype == half:
                    contents = ir.tensor(attribute.value.numpy().astype(np.float32))
                    node.attributes[key], has_half = ir.AttrTensor(key, contents), True
                elif operator(node) == "Cast" and key == "to" and attribute.value == half:
                    node.attributes[key], has_half = ir.AttrInt64(key, single), True
    return copy if has_half else None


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
        forget_shapes(model)
    return tidy(model)
