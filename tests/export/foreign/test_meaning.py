"""What a foreign model's outputs mean, and how large it may be."""

import os
import tracemalloc

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from edge_export import imported
from edge_export.convert.float_graph import to_fp16
from edge_export.convert.graphs import serialize
from edge_runtime import EdgeError
from edge_runtime.sessions import Session
from support.graphs import tiny

USE = {"mean": (0.5,) * 3, "std": (0.5,) * 3}
LOGITS = "a = Conv(x, first) b = GlobalAveragePool(a) c = Flatten(b) z = Gemm(c, matrix, bias)"
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)


def saved(folder, ending="y = Identity(z)", outputs=4):
    numbers = {"one": np.float32(1), "hundred": np.float32(100), "axis": np.array([1]), "end": np.array([9])}
    weights = {"first": (8, 3, 3, 3), "matrix": (8, outputs), "bias": (outputs,)}
    model = tiny(f"{LOGITS} {ending}", "n, 3, 32, 32", **weights, **numbers)
    model.graph.outputs[0].shape = ir.Shape(["n", "labels"])
    ir.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def answers(model, convert=lambda graph: graph):
    wrapped = convert(model.io.wrap(model.foreign_graph(), model.task))
    return Session(serialize(wrapped, ["batch", 32, 32], model.labels, model.thresholds)).run(PIXELS)[0]


def test_a_tagger_with_as_many_outputs_as_ours_keeps_its_own_labels(tmp_path):
    path, names = saved(tmp_path, outputs=20), tuple(f"bird {letter}" for letter in "abcdefghijklmnopqrst")
    with pytest.raises(EdgeError, match="does not name its 20 tags"):
        imported(path, task="album", **USE)
    (tmp_path / "labels.txt").write_text("\n".join(names))
    assert imported(path, task="album", **USE).labels == names
    assert imported(path, task="album", labels=names[::-1], **USE).labels == names[::-1]


def test_an_age_model_has_an_output_for_each_age(tmp_path):
    path = saved(tmp_path, outputs=101)
    assert imported(path, task="age", **USE).labels[::100] == ("0", "100")
    (tmp_path / "labels.txt").write_text("\n".join(f"dish {number}" for number in range(101)))
    with pytest.raises(EdgeError, match="0 to 100, and it has dish 0 to dish 100"):
        imported(path, task="age", **USE)
    with pytest.raises(EdgeError, match="needs 101 outputs"):
        imported(saved(tmp_path), task="age", labels=["baby", "child", "adult", "old"], **USE)


@pytest.mark.parametrize(
    "ending",
    [
        "y = LogSoftmax(z)",
        "p = Softmax(z) y = Log(p)",
        "t = ReduceLogSumExp <axes = [1]> (z) y = Sub(z, t)",
        "e = Exp(z) t = ReduceSum(e, axis) y = Div(e, t)",
        "p = LogSoftmax(z) y = Exp(p)",
        "p = Softmax(z) y = Mul(p, one)",
    ],
)
def test_any_spelling_of_softmax_is_no_tagger_and_gives_its_own_probabilities(tmp_path, ending):
    expected = answers(imported(saved(tmp_path), task="class", **USE))
    with pytest.raises(EdgeError, match="softmax, so its task is age or class"):
        imported(saved(tmp_path, ending), task="album", labels=list("abcd"), **USE)
    model = imported(tmp_path / "model.onnx", task="class", **USE)
    assert answers(model) == pytest.approx(expected, abs=1e-5)
    assert answers(model, to_fp16) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize(
    "ending",
    [
        "p = Sigmoid(z) y = Mul(p, one)",
        "m = Neg(z) e = Exp(m) t = Add(e, one) y = Reciprocal(t)",
        "l, r = Split <axis = 1> (z) p = Sigmoid(l) q = Sigmoid(r) y = Concat <axis = 1> (p, q)",
    ],
)
def test_a_sigmoid_that_is_not_the_last_node_is_applied_once(tmp_path, ending):
    use = {"task": "album", "labels": list("abcd"), **USE}
    expected = answers(imported(saved(tmp_path), **use))
    model = imported(saved(tmp_path, ending), **use)
    assert answers(model) == pytest.approx(expected, abs=1e-5)
    assert answers(model, to_fp16) == pytest.approx(expected, abs=5e-3)


def test_a_softmax_without_its_background_class_is_applied_once(tmp_path):
    expected = answers(imported(saved(tmp_path), task="class", **USE))[:, 1:]
    model = imported(saved(tmp_path, "p = Softmax(z) y = Slice(p, axis, end, axis)"), task="class", **USE)
    assert answers(model) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("ending", ["p = Sigmoid(z) y = Log(p)", "p = Softmax(z) y = Mul(p, hundred)"])
def test_outputs_that_are_neither_logits_nor_probabilities_are_refused(tmp_path, ending):
    with pytest.raises(EdgeError, match="neither logits nor probabilities"):
        imported(saved(tmp_path, ending), task="album", labels=list("abcd"), **USE)


@pytest.mark.parametrize("states_length", [True, False])
def test_external_data_counts_towards_the_limit_before_it_is_read(tmp_path, monkeypatch, states_length):
    expected = answers(imported(path := saved(tmp_path), task="class", **USE))
    onnx.save(onnx.load(path), path, save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=100)
    assert answers(imported(path, task="class", **USE)) == pytest.approx(expected)

    monkeypatch.setattr("edge_export.convert.onnx_files._MAX_BYTES", 1 << 20)
    proto = onnx.load(path, load_external_data=False)
    first = next(tensor for tensor in proto.graph.initializer if tensor.name == "first")
    del first.external_data[1:]
    if states_length:
        first.external_data.add(key="length", value=str(64 << 20))
    path.write_bytes(proto.SerializeToString())
    os.truncate(tmp_path / "first", 64 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(EdgeError, match="larger than the limit of 1 MB"):
            imported(path, task="class", **USE)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_a_static_models_weights_count_too(tmp_path):
    (tmp_path / "model.pdmodel").touch()
    with (tmp_path / "model.pdiparams").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(EdgeError, match="larger than the limit of 1500 MB"):
        imported(tmp_path, task="class", **USE)


@pytest.mark.parametrize("said", [{"threshold": np.nan}, {"scale": np.inf}, {"std": (1, np.nan, 1)}])
def test_numbers_must_be_finite(tmp_path, said):
    with pytest.raises(EdgeError, match=r"finite|between 0 and 1"):
        imported(saved(tmp_path), task="album", labels=list("abcd"), **USE | said)
