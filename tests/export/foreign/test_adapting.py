"""Models whose inputs, outputs or files are not as ours are."""

import json

import numpy as np
import onnx
import onnx_ir as ir
import paddle
import pytest
from PIL import Image

from edge_export import export, imported
from edge_runtime import Analyzer, EdgeError
from edge_runtime.sessions import Session
from support import small_networks as small
from support.onnx_classifiers import classifier, own_output, softmax

HALF = {"mean": [0.5] * 3, "std": [0.5] * 3}
PIXELS = np.random.default_rng(0).integers(0, 256, (5, 1, 1, 3), np.uint8).repeat(32, 1).repeat(32, 2)
PLANES = (PIXELS.transpose(0, 3, 1, 2) / 127.5 - 1).astype("f")
GREY = np.stack([Image.fromarray(one).convert("L") for one in PIXELS])[:, None]
NHWC = "t = Transpose <perm = [0, 3, 1, 2]> (x) f = Cast <to = 1> (t) p = Div(f, levels)"
THRESH_OUTPUT = """
PreProcess:
  transform_ops:
  - ResizeImage: {size: 32}
  - NormalizeImage: {mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}
PostProcess:
  ThreshOutput: {threshold: %s, label_0: nobody, label_1: someone}
"""


def exported(model, photos, out):
    """The float model's probabilities for PIXELS, from a bundle that has passed the gate in every precision."""
    assert export(model, out=out, quantize=["int8", "fp16"], data=photos).passed
    return Session((out / f"{model.task.name}.float.onnx").read_bytes()).run(PIXELS)[0]


@pytest.mark.parametrize(
    ("form", "x", "tolerance"),
    [
        ({"shape": "n, 1, 32, 32", "colours": 1}, (GREY / 127.5 - 1).astype("f"), 3e-3),
        ({"shape": "n, 32, 32, 3", "dtype": ir.DataType.UINT8, "start": NHWC}, PIXELS, 1e-5),
        (
            {"shape": "n, 32, 32, 1", "dtype": ir.DataType.UINT8, "start": NHWC, "colours": 1},
            GREY.transpose(0, 2, 3, 1),
            1e-5,
        ),
        ({"dtype": ir.DataType.FLOAT16}, PLANES.astype(np.float16), 3e-3),
    ],
    ids=["grey", "uint8", "grey uint8", "fp16"],
)
def test_another_input_gives_the_files_own_answers(photos, tmp_path, form, x, tolerance):
    path = classifier(tmp_path, **form)
    found = exported(imported(path, task="class", **HALF), photos, tmp_path / "out")
    assert found == pytest.approx(softmax(own_output(path, x)), abs=tolerance)


def test_only_a_float_input_needs_a_normalisation_and_a_grey_one_has_one_colour(tmp_path):
    path = classifier(tmp_path, shape="n, 32, 32, 3", dtype=ir.DataType.UINT8, start=NHWC)
    assert imported(path, task="class").io.inputs(PIXELS).max() == PIXELS.max()
    with pytest.raises(EdgeError, match="one number each"):
        imported(classifier(tmp_path, shape="n, 1, 32, 32", colours=1), task="class", preset="imagenet")


@pytest.mark.parametrize(
    ("ending", "batch"),
    [("y = Identity(z)", "n"), ("s = Sigmoid(z) y = Squeeze(s, axis)", "n"), ("y = Squeeze(z)", 1)],
)
def test_one_output_is_a_tagger_with_one_label(photos, tmp_path, ending, batch):
    expected = 1 / (1 + np.exp(-own_output(classifier(tmp_path, outputs=1), PLANES)))
    model = imported(path := classifier(tmp_path, ending, outputs=1, shape=f"{batch}, 3, 32, 32"), **HALF)
    assert (model.task.name, model.labels, model.thresholds) == ("album", ("yes",), (0.5,))
    assert exported(model, photos, tmp_path / "out") == pytest.approx(expected, abs=1e-5)
    with pytest.raises(EdgeError, match="one output, for yes or no, so its task is album"):
        imported(path, task="class", **HALF)


def test_a_fixed_batch_of_several_is_filled_for_the_original(tmp_path):
    expected = softmax(own_output(classifier(tmp_path), PLANES))
    model = imported(classifier(tmp_path, shape="2, 3, 32, 32"), task="class", **HALF)
    assert model.predict(iter([PIXELS])) == pytest.approx(expected, abs=1e-5)


def test_one_of_several_outputs_is_chosen_by_name_or_number(photos, tmp_path):
    expected = own_output(path := classifier(tmp_path, "y = Softmax(z)"), PLANES)
    (proto := onnx.load(path)).graph.output.insert(0, onnx.helper.make_tensor_value_info("c", 1, ["n", 8]))
    onnx.save(proto, path)
    assert exported(imported(path, output="y", **HALF), photos, tmp_path / "out") == pytest.approx(expected, abs=1e-5)
    assert len(imported(path, output=1, **HALF).labels) == 4
    with pytest.raises(EdgeError, match=r"no output 'bundle'\. It has: c, y"):
        imported(path, output="bundle", **HALF)


@pytest.mark.parametrize("ending", ["y = Softmax(z)", "y = Identity(z)"])
def test_thresh_output_answers_by_its_threshold(photos, tmp_path, ending):
    someone = softmax(own_output(classifier(tmp_path, outputs=2), PLANES))[:, 1]
    threshold = np.sort(someone)[1:3].mean()
    assert ((someone >= threshold) != (someone >= 0.5)).any()
    (tmp_path / "inference.yml").write_text(THRESH_OUTPUT % threshold)
    exported(imported(classifier(tmp_path, ending, outputs=2)), photos, tmp_path / "out")
    analyzer = Analyzer(tmp_path / "out", precision="float")
    found = [analyzer.classify(Image.fromarray(one)).label for one in PIXELS]
    assert found == ["someone" if score >= threshold else "nobody" for score in someone]


def test_thresh_output_among_more_classes_is_not_skipped(tmp_path):
    (tmp_path / "inference.yml").write_text(THRESH_OUTPUT % 0.9)
    with pytest.raises(EdgeError, match="more than two classes"):
        imported(path := classifier(tmp_path), labels=list("abcd"))
    found = imported(path, labels=list("abcd"), threshold=0).predict(iter([PIXELS]))
    assert found == pytest.approx(softmax(own_output(path, PLANES)), abs=1e-5)


class TwoHeads(paddle.nn.Layer):
    def __init__(self, colours):
        super().__init__()
        self.conv, self.head = paddle.nn.Conv2D(colours, 8, 3), paddle.nn.Linear(8, 4)

    def forward(self, x):
        features = paddle.nn.functional.adaptive_avg_pool2d(self.conv(x), 1).flatten(1)
        return features, self.head(features)


@pytest.mark.parametrize(("x", "tolerance"), [(PLANES, 1e-5), ((GREY / 127.5 - 1).astype("f"), 5e-3)])
def test_a_static_model_under_its_old_names_with_two_outputs(photos, tmp_path, x, tolerance):
    paddle.seed(0)
    network = TwoHeads(colours := x.shape[1])
    expected = softmax(network(paddle.to_tensor(x))[1].numpy())
    folder = small.saved(network, tmp_path / "model", [None, colours, 32, 32])
    (folder / "inference.pdmodel").rename(folder / "__model__")
    (folder / "inference.pdiparams").rename(folder / "__params__")
    found = exported(imported(folder, task="class", output=1, **HALF), photos, tmp_path / "out")
    assert found == pytest.approx(expected, abs=tolerance)
    assert imported(folder / "__params__", task="class", output=1, **HALF).model.outputs == 4
    (folder / "__params__").write_bytes(b"cut")
    with pytest.raises(EdgeError, match="Paddle cannot use"):
        imported(folder, task="class", output=1, **HALF)


def with_external_data(folder, location="model.onnx.data"):
    path = classifier(folder, "y = Softmax(z)")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="model.onnx.data", size_threshold=100)
    proto = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in proto.graph.initializer for entry in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    path.write_bytes(proto.SerializeToString())
    return path


def test_a_snapshot_in_hugging_faces_cache(tmp_path, monkeypatch):
    expected = own_output(with_external_data(tmp_path / "blobs"), PLANES)
    (snapshot := tmp_path / "snapshots/abc/onnx").mkdir(parents=True)
    for number, name in enumerate(["model.onnx", "model.onnx.data"]):
        (tmp_path / "blobs" / name).rename(tmp_path / f"blobs/{number}")
        (snapshot / name).symlink_to(f"../../../blobs/{number}")
    (snapshot.parent / "config.json").write_text(json.dumps({"id2label": dict(enumerate("abcd"))}))
    model = imported(snapshot.parent, **HALF)
    assert model.labels == tuple("abcd")
    assert model.predict(iter([PIXELS])) == pytest.approx(expected, abs=1e-5)
    monkeypatch.setattr("edge_export.convert.onnx_files._MAX_BYTES", (snapshot / "model.onnx").stat().st_size + 500)
    with pytest.raises(EdgeError, match="larger than the limit"):
        imported(snapshot, **HALF)


@pytest.mark.parametrize("location", ["../other/notes", "{root}/other/notes", "linked/notes", "link"])
def test_external_data_is_no_way_to_other_files(tmp_path, location):
    path = with_external_data(tmp_path / "model", location.format(root=tmp_path))
    (tmp_path / "other").mkdir()
    (tmp_path / "model/model.onnx.data").rename(tmp_path / "other/notes")
    (tmp_path / "model/linked").symlink_to("../other")
    (tmp_path / "model/link").symlink_to("../other/notes")
    with pytest.raises(EdgeError, match=r"outside its folder|out of the model's folder"):
        imported(path, **HALF)


def test_external_data_that_is_cut_short_or_missing_is_named(tmp_path):
    path = with_external_data(tmp_path)
    (tmp_path / "model.onnx.data").write_bytes(b"cut")
    with pytest.raises(EdgeError, match=r"model\.onnx\.data: cut short"):
        imported(path, **HALF)
    (tmp_path / "model.onnx.data").unlink()
    with pytest.raises(EdgeError, match=r"model\.onnx\.data: missing"):
        imported(path, **HALF)
