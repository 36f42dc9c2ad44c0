"""A real bundle, made without Paddle, whose answers can be foreseen.

Each tag is on where its colour channel is bright, and a face's age is its red level, scaled to 100.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from edge_runtime.bundle import Bundle, Classifier
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_runtime.sessions import Session
from edge_runtime.tasks.age import AGES

LABELS = ("Red", "Green", "Blue", "Untrained")
SIZE = 32


def _model(weight, bias, activation):
    nodes = [
        helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["colour"], axes=[1, 2], keepdims=0),
        helper.make_node("Gemm", ["colour", "weight", "bias"], ["logits"]),
        helper.make_node(activation, ["logits"], ["probabilities"]),
    ]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["batch", SIZE, SIZE, 3])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", len(bias)])],
        [numpy_helper.from_array(np.float32(weight), "weight"), numpy_helper.from_array(np.float32(bias), "bias")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8).SerializeToString()


def make_bundle(folder, labels=LABELS, thresholds=(0.5, 0.5, 0.5, None), self_test_shift=0.0):
    folder.mkdir(parents=True, exist_ok=True)
    models = {
        "album": (_model(np.eye(3, 4) / 20, [-6.4, -6.4, -6.4, 9], "Sigmoid"), labels, thresholds),
        "age": (
            _model(np.outer([100 / 255, 0, 0], AGES / 4), -(AGES**2) / 8, "Softmax"),
            tuple(map(str, range(101))),
            (),
        ),
    }
    entries, pixels = {}, np.full((2, SIZE, SIZE, 3), 120, np.uint8)
    for task, (model, names, limits) in models.items():
        (folder / f"{task}.float.onnx").write_bytes(model)
        np.savez(folder / f"{task}.self-test.npz", pixels=pixels, float=Session(model).run(pixels)[0] + self_test_shift)
        variants = {"float": f"{task}.float.onnx"}
        entries[task] = Classifier(names, limits, Preprocessing(SIZE), variants, f"{task}.self-test.npz")
    (folder / "report").mkdir(exist_ok=True)
    (folder / "report/parity.json").write_text("{}")
    Bundle.seal(folder, entries, None, {}, ["report"])
    return folder


def photo(path, colour, taken=None, size=(64, 48), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = options.pop("exif", Image.Exif())
    if taken:
        exif.get_ifd(0x8769)[0x9003] = taken
    Image.new("RGB", size, colour).save(path, exif=exif, **options)
    return path
