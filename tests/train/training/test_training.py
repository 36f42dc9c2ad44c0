import json
import shutil
import subprocess
import time

import numpy as np
import paddle
import pytest
from PIL import Image

from edge_export.gate.samples import sample_picture
from edge_runtime import Analyzer
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_train.checkpoint import Checkpoint, CheckpointError
from edge_train.data.images import Framing, load_pixels, prepare
from edge_train.data.sources import read_source
from edge_train.data.tables import ListError, Problems
from edge_train.tasks import TASKS
from support.commands import command, json_lines, run
from support.toy_data import make_lists, training_arguments


def test_both_tasks_learn(trained):
    album, age = (Checkpoint.load(trained[task] / "checkpoint") for task in ("album", "age"))
    assert album.metrics["mAP"] > 0.95
    assert album.metrics["untrained"] == ["Never"]
    assert age.metrics["mae"] < age.metrics["baseline"]["mae"] / 2
    assert Image.open(trained["age"] / "checkpoint/curves.png").width > 300


@pytest.mark.parametrize("task", ["album", "age"])  # test_classes.py has the third.
def test_scoring_the_predictions_of_eval_gives_its_figure(trained, task, tmp_path):
    valid, predictions, figure = trained[task] / "valid.txt", tmp_path / "out.txt", TASKS[task].headline
    (measured,) = json_lines("edge-train", "eval", trained[task] / "checkpoint", valid, "--predictions", predictions)
    labels = ["--labels", trained[task] / "labels.txt"] if task == "album" else []
    (scored,) = json_lines("edge-train", "score", predictions, "--truth", valid, *labels)
    assert scored[figure] == pytest.approx(measured[figure], abs=1e-5)


def test_a_killed_run_resumes_to_the_same_weights(trained, tmp_path):
    arguments = ["edge-train", *training_arguments(trained["album"], "album", 8), "--out", tmp_path]
    with subprocess.Popen(command(*arguments)) as process:
        while not (tmp_path / "curves.png").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert "--resume" in run(*arguments, status=1).stderr
    assert "seed was 0, is 1" in run(*arguments, "--resume", "--seed", "1", status=1).stderr
    assert "Resuming after step" in run(*arguments, "--resume").stderr
    resumed, whole = Checkpoint.load(tmp_path), Checkpoint.load(trained["album"] / "checkpoint")
    for name, array in whole.weights.items():
        np.testing.assert_array_equal(resumed.weights[name], array)


def test_a_frozen_resnet_trunk_trains_on_centre_crops(tmp_path):
    arguments = training_arguments(make_lists(tmp_path, "album", (256, 32)), "album", 2)
    options = ["--freeze-trunk", "--backbone", "resnet18", "--view", "crop", "--out", tmp_path / "out"]
    assert json_lines("edge-train", *arguments, *options)[0]["mAP"] > 0.9
    assert Checkpoint.load(tmp_path / "out").preprocessing == Preprocessing(64, "crop", 73)


def test_a_checkpoint_names_its_lists_relatively_and_refuses_damage(trained, tmp_path):
    folder = shutil.copytree(trained["age"], tmp_path / "moved") / "checkpoint"
    assert Checkpoint.load(folder).lists.train == tmp_path / "moved/train.txt"
    record = json.loads((folder / "checkpoint.json").read_text())
    (folder / record["weights"]["file"]).write_bytes(b"cut")
    with pytest.raises(CheckpointError, match=record["weights"]["file"]):
        Checkpoint.load(folder)
    (folder / "checkpoint.json").write_text(json.dumps(record | {"version": 99}))
    with pytest.raises(CheckpointError, match="newer"):
        Checkpoint.load(folder)


def test_a_checkpoint_of_format_1_opens_as_one_trunk(trained, tmp_path):
    folder = shutil.copytree(trained["age"] / "checkpoint", tmp_path / "old")
    record = json.loads((folder / "checkpoint.json").read_text())
    record |= {"version": 1, "architecture": {"backbone": "mobilenetv2", "outputs": 101, "channels": {}}}
    (folder / "checkpoint.json").write_text(json.dumps(record))
    old = Checkpoint.load(folder)
    assert old.network().arrays().keys() == old.weights.keys()


def test_training_frames_a_whole_photo_as_the_device_does(starter_bundle, yunet, tmp_path):
    for name in ("grace_hopper.jpg", "coffee.png"):
        sample_picture(name).image.save(tmp_path / name)
    (tmp_path / "list.csv").write_text("grace_hopper.jpg;78;3\ncoffee.png;1;1\n")
    samples, _ = read_source(tmp_path / "list.csv", TASKS["age"], Problems())
    with pytest.raises(ListError, match=r"list.csv:2: coffee.png: no face"):
        prepare(samples, TASKS["age"], Framing(detector=yunet), 112, Problems())
    view = (device := Analyzer(starter_bundle)).bundle.model("age").preprocessing
    (sample,) = prepare(samples, TASKS["age"], Framing(detector=yunet, skip_faceless=True), view.size, Problems())
    pixels = load_pixels(sample, view)
    assert device.age_of_crop(Image.fromarray(pixels)).age == pytest.approx(device.faces(sample.path)[0].age, abs=0.5)


def test_an_age_is_drawn_to_the_middle_of_its_range_and_left_alone_in_a_wide_one():
    def loss(age, low, high):
        logits = paddle.to_tensor(40 * np.eye(101, dtype="f")[[age]])
        return float(TASKS["age"].loss(logits, np.array([[low, np.nan, high]])))

    assert [loss(age, 20, 29) for age in (20, 23, 26, 29)] == pytest.approx([0.6, 0, 0, 0.6], abs=1e-4)
    assert [loss(age, 1, 99) for age in (4, 50, 96)] == pytest.approx([0, 0, 0], abs=1e-4)
