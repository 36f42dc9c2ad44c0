"""Tiny ONNX classifiers as other frameworks save them, and pictures for them."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime

from support.graphs import tiny
from support.toy_data import save_texture

LOGITS = "a = Conv(p, first) r = Relu(a) b = GlobalAveragePool(r) c = Flatten(b) z = Gemm(c, matrix, bias)"


def classifier(
    folder,
    ending="y = Identity(z)",
    *,
    start="p = Identity(x)",
    shape="n, 3, 32, 32",
    dtype=ir.DataType.FLOAT,
    colours=3,
    outputs=4,
    **metadata,
):
    """Saves it as model.onnx. `start` makes the planes p from the input x, and `ending` makes y from the logits z."""
    weights = {"first": (8, colours, 3, 3), "matrix": (8, outputs), "bias": (outputs,)}
    model = tiny(f"{start} {LOGITS} {ending}", shape, **weights, levels=np.float32(255), axis=np.array([1]))
    model.graph.inputs[0].dtype, model.graph.outputs[0].shape = dtype, ir.Shape(["n", "labels"])
    if dtype == ir.DataType.FLOAT16:
        model.graph.outputs[0].dtype = dtype
        for value in model.graph.initializers.values():
            if value.dtype == ir.DataType.FLOAT:
                value.const_value, value.dtype = ir.tensor(value.const_value.numpy().astype(np.float16)), dtype
    model.metadata_props.update(metadata)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(ir.to_proto(model), folder / "model.onnx")
    return folder / "model.onnx"


def own_output(path, x):
    """The first output of the file itself."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})[0].astype(np.float64)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


def write_photos(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for number in range(count):
        save_texture(folder / f"{number}.jpg", random.uniform(40, 215, 3), random)
    return folder
