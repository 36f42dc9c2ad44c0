from dataclasses import replace

import numpy as np
import pytest

from edge_export.convert.static import StaticModel
from edge_runtime import Analyzer
from edge_train.data.folders import read_folder
from edge_train.evaluation import predict
from support.commands import run


def test_a_static_model_made_elsewhere(album, trained, tmp_path):
    """As PaddleClas exports one: its own file names, BGR here, and a normalisation of its own."""
    # Such a model has no untrained label, and the gate cannot vouch for one that never scores: the last repeats Red.
    classifier = {name: album.weights[name][..., [0, 1, 2, 0]] for name in ("classifier.weight", "classifier.bias")}
    album = replace(album, weights=album.weights | classifier)
    weights = album.weights | {
        "stem.conv.weight": album.weights["stem.conv.weight"][:, ::-1] * np.float32([1, 2, 1])[:, None, None]
    }
    for file in StaticModel.from_checkpoint(replace(album, weights=weights), tmp_path / "model").files:
        file.rename(file.with_stem("inference"))
    arguments = [
        "edge-export",
        tmp_path / "model",
        "--out",
        tmp_path / "bundle",
        "--data",
        f"album={trained['album'] / 'valid.txt'}",
    ]
    assert "--mean" in run(*arguments, status=2).stderr
    arguments += [
        "--task",
        "album",
        "--size",
        "64",
        "--scale",
        "1",
        "--mean",
        "116,116,116",
        "--std",
        "58,116,58",
        "--bgr",
    ]
    assert "does not name its 4 tags" in run(*arguments, status=2).stderr
    arguments += ["--labels", trained["album"] / "labels.txt", "--calibration", trained["album"] / "train.txt"]
    run(*arguments, "--quantize", "int8")
    sample = read_folder(trained["album"] / "img")[0]
    scores = Analyzer(tmp_path / "bundle", precision="float").tag(sample.path).scores
    assert list(scores.values()) == pytest.approx(predict(album, [sample])[0], abs=1e-4)


def test_an_option_for_static_models_is_refused_for_a_checkpoint(trained, tmp_path):
    arguments = [trained["album"] / "checkpoint", "--threshold", "0.9", "--out", tmp_path / "out"]
    assert "--threshold describes a static model" in run("edge-export", *arguments, status=2).stderr
