"""What other libraries publish beside or inside a model, and the options that say the rest."""

import contextlib
import json
import shlex

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from edge_export import export, imported
from edge_runtime import Analyzer, EdgeError
from edge_runtime.pictures.preprocessing import Preprocessing
from support.commands import run
from support.onnx_classifiers import classifier, own_output, softmax

MEAN, STD = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]
HALF = {"mean": [0.5] * 3, "std": [0.5] * 3}
TIMM = {"input_size": [3, 32, 32], "interpolation": "bicubic", "crop_pct": 0.9, "mean": MEAN, "std": STD}
CONVNEXT = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 32, "image_mean": MEAN, "image_std": STD}
CONFIG = {"architectures": ["ResNetForImageClassification"], "id2label": {"1": "b", "0": "a", "3": "d", "2": "c"}}
PADDLEX = """
Transforms:
- ResizeByShort: {interp: LANCZOS4, max_size: -1, short_size: 36}
- CenterCrop: {crop_size: 32}
- Normalize: {is_scale: true, mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5], min_val: [0, 0, 0], max_val: [200, 200, 200]}
_Attributes: {labels: [apple, no, plum, 007], model_type: classifier}
"""


def beside(folder, shape="n, 3, 32, 32", **files):
    for name, record in files.items():
        (folder / f"{name}.json").write_text(json.dumps(record))
    return classifier(folder, shape=shape)


@pytest.mark.parametrize(
    ("files", "resized", "corner"),
    [
        # torchvision rounds the corner (9, 1.5) to the nearest, and transformers rounds (9.5, 2) down.
        ({"config": {"pretrained_cfg": TIMM, "label_names": list("abcd")}}, (50, 35), (9, 2)),
        ({"config": CONFIG, "preprocessor_config": CONVNEXT}, (51, 36), (9, 2)),
    ],
    ids=["timm", "transformers"],
)
def test_a_librarys_model_needs_no_option_and_gives_its_answers(photos, tmp_path, files, resized, corner):
    path = beside(tmp_path, **files)
    assert export(path, out=tmp_path / "out", quantize="int8", data=photos).passed
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (49, 70, 3), np.uint8))
    left, top = corner
    pixels = np.asarray(image.resize(resized, Image.Resampling.BICUBIC))[top : top + 32, left : left + 32]
    expected = softmax(own_output(path, ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)[None].astype("f")))[0]
    analyzer = Analyzer(tmp_path / "out", precision="float")
    assert (analyzer.bundle.model("class").preprocessing(image) == pixels).all()
    assert analyzer.classify(image).scores == pytest.approx(dict(zip("abcd", expected, strict=True)), abs=1e-5)


def test_a_timm_model_that_was_saved_at_its_test_size_gets_its_test_crop(tmp_path):
    config = {"pretrained_cfg": TIMM | {"test_input_size": [3, 48, 48], "test_crop_pct": 1.0}}
    view = imported(beside(tmp_path, "n, 3, 48, 48", config=config)).preprocessing
    assert (view.size, view.resize, view.view) == (48, 48, "crop")


def test_an_unnamed_processor_is_the_models_own_and_a_multi_label_model_is_a_tagger(tmp_path):
    config = CONFIG | {"model_type": "vit", "problem_type": "multi_label_classification"}
    model = imported(beside(tmp_path, config=config, preprocessor_config={"size": 32}))
    assert (model.task.name, model.labels, model.io.mean) == ("album", tuple("abcd"), (127.5,) * 3)
    assert model.preprocessing == Preprocessing(32, rounding="transformers")


@pytest.mark.parametrize(
    ("files", "step"),
    [
        ({"config": {"pretrained_cfg": TIMM | {"crop_mode": "border"}}}, "crop_mode border"),
        ({"config": {"pretrained_cfg": TIMM | {"interpolation": "nearest"}}}, "nearest resize"),
        ({"preprocessor_config": CONVNEXT | {"do_pad": True}}, "do_pad"),
        ({"preprocessor_config": CONVNEXT | {"resample": 0}}, "resample 0"),
        ({"preprocessor_config": CONVNEXT | {"size": {"longest_edge": 32}}}, "resize by longest_edge"),
        ({"preprocessor_config": {"image_processor_type": "DonutImageProcessor"}}, "DonutImageProcessor"),
    ],
)
def test_a_step_that_we_lack_is_an_error_until_options_replace_it(tmp_path, files, step):
    with pytest.raises(EdgeError, match=f"no step like its {step}"):
        imported(path := beside(tmp_path, **files), task="class", **HALF)
    assert imported(path, task="class", size=32, **HALF).preprocessing == Preprocessing(32)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 64) | st.floats() | st.text("a1", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["0", "height", "width"]), inner),
    max_leaves=4,
)


@settings(max_examples=100)
@given(st.sampled_from([*TIMM, *CONVNEXT, *CONFIG, "rescale_factor", "resample", "label_names"]), JSON, st.booleans())
def test_any_value_gives_a_model_or_a_message(tmp_path, key, value, is_timms):
    config = (TIMM if is_timms else CONFIG) | {key: value}
    with contextlib.suppress(EdgeError):
        assert imported(beside(tmp_path, config=config, preprocessor_config=CONVNEXT | {key: value})).labels


def test_paddlexs_model_yml(tmp_path):
    (tmp_path / "model.yml").write_text(PADDLEX)
    model = imported(classifier(tmp_path))
    assert (model.task.name, model.labels) == ("class", ("apple", "no", "plum", "007"))
    assert model.preprocessing == Preprocessing(32, "crop", 36, resampling="lanczos-aliased")
    assert model.io.mean + model.io.std == pytest.approx([100] * 6)
    (tmp_path / "model.yml").write_text(PADDLEX.replace("CenterCrop", "Padding"))
    with pytest.raises(EdgeError, match="no step like its Padding"):
        imported(tmp_path)


@pytest.mark.parametrize(
    "metadata",
    [
        {"character": "0\n90\n180\n270"},
        {"names": "{0: '0', 1: '90', 2: '180', 3: '270'}"},
        {"Labels": '["0", "90", "180", "270"]'},
        {"classes": "0, 90, 180, 270"},
    ],
)
def test_labels_in_onnx_metadata(tmp_path, metadata):
    assert imported(classifier(tmp_path, "y = Softmax(z)", **metadata), **HALF).labels == ("0", "90", "180", "270")


def test_onnxs_own_keys_for_pictures(tmp_path):
    metadata = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
    io = imported(classifier(tmp_path, "y = Softmax(z)", **metadata)).io
    assert (io.mean, io.std, io.bgr) == ((0, 0, 0), (1, 1, 1), True)


def test_the_imagenet_preset_yields_to_other_options(tmp_path):
    model = imported(classifier(tmp_path, shape="n, 3, h, w"), task="class", preset="imagenet", resampling="lanczos")
    assert model.preprocessing == Preprocessing(224, "crop", 256, resampling="lanczos", rounding="torchvision")
    assert model.io.mean + model.io.std == pytest.approx([123.675, 116.28, 103.53, 58.395, 57.12, 57.375])


def test_the_last_operator_settles_the_task_unless_it_could_be_ages(tmp_path):
    assert imported(classifier(tmp_path, "y = LogSoftmax(z)"), **HALF).task.name == "class"
    assert imported(classifier(tmp_path, "y = Sigmoid(z)"), labels=list("abcd"), **HALF).task.name == "album"
    with pytest.raises(EdgeError, match="--task  class or age"):
        imported(path := classifier(tmp_path, "y = Softmax(z)", outputs=101), **HALF)
    assert imported(path, labels=[f"dish {number}" for number in range(101)], **HALF).task.name == "class"


def test_all_that_is_missing_is_one_command_that_runs(photos, tmp_path):
    path = classifier(tmp_path / "it's mine; $x", shape="n, 3, h, w")
    (tmp_path / "photos").symlink_to(photos)
    command = shlex.split(run("edge-export", path, status=2, cwd=tmp_path).stderr.splitlines()[-1])
    assert command == [
        "edge-export",
        str(path),
        *shlex.split("--task class --size 224 --preset imagenet --data photos"),
    ]
    run(*command, cwd=tmp_path)


@pytest.mark.parametrize("option", ["--scale=1/0", "--scale=1e400", "--prune=nan", "--threshold=nan"])
def test_a_number_that_is_not_finite_is_a_wrong_call(tmp_path, option):
    message = run("edge-export", classifier(tmp_path), option, status=2).stderr
    assert option.partition("=")[0] in message
    assert "not a finite number" in message


@pytest.mark.parametrize("command", ["edge-export", "edge-parity"])
def test_a_wrong_call_does_not_control_the_terminal(command):
    assert "\x07" not in run(command, "--size=1", "--task=class", "--no\x07", status=2).stderr
    assert "\x07" not in run(command, "--limit", "a\x07=b", status=2).stderr


def test_lanczos_is_pillows_or_with_aliased_opencvs():
    cv2 = pytest.importorskip("cv2")
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (75, 131, 3), np.uint8))
    found = Preprocessing(32, width=48, resampling="lanczos")(image)
    assert (found == np.asarray(image.resize((48, 32), Image.Resampling.LANCZOS))).all()
    expected = cv2.resize(np.asarray(image), (48, 32), interpolation=cv2.INTER_LANCZOS4)
    assert abs(Preprocessing(32, width=48, resampling="lanczos-aliased")(image).astype(int) - expected).max() <= 1
