"""Tiny ONNX graphs, from their text."""

import numpy as np
import onnx
import onnx_ir as ir

from edge_runtime.sessions import Session


def tiny(body, shape="n, 4, 8, 8", **constants):
    """From x to y. A constant that is given as a shape gets random values."""
    header = '<ir_version: 8, opset_import: ["" : 14, "com.microsoft" : 1]>'
    proto = onnx.parser.parse_model(f"{header} tiny (float[{shape}] x) => (float[] y) {{ {body} }}")
    random = np.random.default_rng(0)
    for name, value in constants.items():
        array = random.uniform(-0.4, 0.5, value).astype(np.float32) if isinstance(value, tuple) else np.asarray(value)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return ir.from_proto(proto)


def operators(model):
    return [node.op_type for node in model.graph]


def output(model, x):
    return Session(ir.to_proto(model).SerializeToString()).run(x)[0]
