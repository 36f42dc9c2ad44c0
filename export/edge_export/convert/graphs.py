"""Small helpers on onnx-ir's graphs, and writing one out as a bundle's classifier."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

INPUT, OUTPUT = "pixels", "probabilities"
_IR_VERSION = 8  # Runtimes from 2021 on load it.
_numbers = itertools.count()


def array(value: ir.Value | None) -> np.ndarray | None:
    """Its contents, if it is a constant."""
    return None if value is None or value.const_value is None else value.const_value.numpy()


def inputs(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def name(value: ir.Value) -> str:
    return value.name or ""


def constant(graph: ir.Graph, contents: np.ndarray | np.generic) -> ir.Value:
    value = ir.val(f"constant:{next(_numbers)}", const_value=ir.tensor(np.asarray(contents)))
    graph.register_initializer(value)
    return value


def add(graph: ir.Graph, op: str, *sources: ir.Value | np.ndarray | np.generic, **attributes: Any) -> ir.Value:
    """Append a node, and return its output. Arrays become constants, and `tidy` puts the nodes in order."""
    values = [source if isinstance(source, ir.Value) else constant(graph, source) for source in sources]
    graph.append(node := ir.node(op, values, attributes, outputs=[ir.val(f"{op}:{next(_numbers)}")]))
    return node.outputs[0]


def tidy(model: ir.Model) -> ir.Model:
    """In order, and without unused parts."""
    model.graph.sort()
    passes.RemoveUnusedNodesPass()(model)
    return model


def serialize(wrapped: ir.Model, size: int, labels: Sequence[str], thresholds: Sequence[float | None]) -> bytes:
    """As a classifier from INPUT to OUTPUT. Long names and inner shapes would be 5% of an int8 file."""
    model, numbers = tidy(wrapped).clone(), itertools.count()
    for graph in model.graphs():
        for value in (*graph.initializers.values(), *(output for node in graph for output in node.outputs)):
            value.name = f"t{next(numbers)}" if value.name else ""
            value.metadata_props.clear()
            if not value.is_graph_output():
                value.type = value.shape = None
        for node in graph:
            node.name = node.doc_string = ""
            node.metadata_props.clear()
    (pixels,), (probabilities,) = model.graph.inputs, model.graph.outputs
    pixels.name, pixels.dtype, pixels.shape = INPUT, ir.DataType.UINT8, ir.Shape(["batch", size, size, 3])
    probabilities.name, probabilities.dtype = OUTPUT, ir.DataType.FLOAT
    probabilities.shape = ir.Shape(["batch", len(labels)])
    model.graph.name, model.graph.doc_string, model.doc_string = "classifier", None, None
    model.producer_name, model.producer_version = "edge-album", None
    model.ir_version = max(model.ir_version, _IR_VERSION)
    # For programs that have no JSON parser for the manifest. No score reaches an untrained label's "inf".
    limits = " ".join(str(np.inf if threshold is None else threshold) for threshold in thresholds)
    model.metadata_props.clear()
    model.metadata_props.update(labels="\n".join(labels), thresholds=limits)
    proto = ir.to_proto(model)
    del proto.graph.value_info[:]
    onnx.checker.check_model(data := proto.SerializeToString())
    return data
