import shutil

import numpy as np
import pytest
from PIL import Image

from edge_runtime.errors import CallError, EdgeError
from edge_train import Checkpoint, train
from edge_train.data.folders import read_folder
from edge_train.evaluation import predict
from edge_train.tasks import TASKS
from edge_train.training.settings import Settings
from support.commands import run
from support.toy_data import SIZE, save_texture, sources


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("stripes"), np.random.default_rng(0)
    for number in range(24):
        save_texture(folder / f"not striped/{number}.jpg", random.integers(50, 200, 3), random)
        pixels = np.array(Image.open(folder / f"not striped/{number}.jpg"))
        pixels[::4] = 0
        (folder / "Striped").mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / f"Striped/{number}.jpg")
    return folder


@pytest.mark.parametrize("options", [[], ["--epochs", "2"]])
def test_a_label_is_added_and_the_old_ones_keep_their_answers(trained, stripes, tmp_path, options):
    old = Checkpoint.load(trained["album"] / "checkpoint")
    run(
        "edge-train",
        "album",
        "--init",
        trained["album"] / "checkpoint",
        "--train",
        stripes,
        "--out",
        tmp_path,
        *options,
    )
    new, others = Checkpoint.load(tmp_path), read_folder(trained["album"] / "img")[:32]
    assert (new.labels, new.thresholds[:-1]) == ((*old.labels, "Striped"), old.thresholds)
    assert new.metrics["labels"]["Striped"]["ap"] == 1
    np.testing.assert_allclose(predict(new, others)[:, :-1], predict(old, others), atol=1e-5)


def test_a_label_that_the_new_data_has_is_learnt_anew(trained, stripes, tmp_path):
    folder = shutil.copytree(stripes, tmp_path / "data")
    (folder / "Striped").rename(folder / "blue")
    (folder / "not striped").rename(folder / "other")
    old = Checkpoint.load(trained["album"] / "checkpoint")
    new = train("album", init=trained["album"] / "checkpoint", train=folder, out=tmp_path / "out")
    assert new.labels == old.labels
    assert new.metrics["labels"]["Blue"]["ap"] == 1
    assert (new.weights["classifier.weight"] != old.weights["classifier.weight"]).any(axis=0).tolist() == [0, 0, 1, 0]


def test_an_age_model_goes_on_from_where_it_was(trained, tmp_path):
    folder, old = trained["age"], Checkpoint.load(trained["age"] / "checkpoint")
    lists = {"train": folder / "train.txt", "valid": folder / "valid.txt", "crops": True}
    new = train("age", init=folder / "checkpoint", **lists, epochs=1, out=tmp_path / "out")
    assert new.metrics["mae"] <= old.metrics["mae"] + 1e-4
    with pytest.raises(CallError, match="--backbone cannot go with --init"):
        train("age", init="starter:age", **lists, backbone="resnet18", out=tmp_path / "other")
    with pytest.raises(EdgeError, match="for the album task, and cannot go on as age"):
        train("age", init="starter:album", **lists, out=tmp_path / "other")


def test_a_model_goes_on_at_another_size_unless_its_trunk_is_frozen(trained, tmp_path):
    folder, old = trained["age"], Checkpoint.load(trained["age"] / "checkpoint")
    options = {"train": folder / "train.txt", "valid": folder / "valid.txt", "crops": True, "size": SIZE + 16}
    new = train("age", init=folder / "checkpoint", **options, epochs=2, out=tmp_path / "out")
    assert Checkpoint.load(tmp_path / "out").preprocessing.size == old.preprocessing.size + 16
    assert new.metrics["mae"] < new.metrics["baseline"]["mae"]
    with pytest.raises(CallError, match="needs a trunk that is not frozen"):
        train("age", init=folder / "checkpoint", **options, freeze_trunk=True, out=tmp_path / "other")


def test_batch_norm_follows_the_new_pictures_only_when_asked():
    def is_frozen(**options):
        return Settings.for_task(TASKS["age"], going_on=True, **options).frozen_norm

    assert is_frozen() and not is_frozen(learn_norm=True)
    with pytest.raises(CallError, match="--learn-norm needs"):
        is_frozen(learn_norm=True, freeze_trunk=True)


def test_resuming_notices_a_changed_picture(trained, tmp_path):
    folder = shutil.copytree(trained["album"], tmp_path / "data")
    options = {**sources(folder), "size": SIZE, "freeze_trunk": True, "out": tmp_path / "out", "resume": True}
    assert train("album", **options).metrics == train("album", **options).metrics
    Image.new("RGB", (SIZE, SIZE)).save(folder / "img/train 3.jpg")
    with pytest.raises(EdgeError, match="the pictures or their labels have changed"):
        train("album", **options)
