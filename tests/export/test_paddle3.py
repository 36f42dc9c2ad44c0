"""Training on Paddle 3, in an environment of its own, and exporting here."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from edge_export import export, parity
from edge_runtime import Analyzer
from edge_train import Checkpoint, evaluate
from support.toy_data import save_texture

INT8_AGAINST_FLOAT = """
import edge_train, skimage.data
from scipy.spatial.distance import cosine
from edge_train.models.cpu.matrices import int8_trunk
from edge_train.models.network import Network, normalised
from edge_train.models.pretrained import load_pretrained
from edge_train.models.registry import Architecture

pixels = skimage.data.astronaut()[:448:4, :448:4]
for backbone in ("dinov2", "siglip"):
    load_pretrained(network := Network(Architecture(backbone, 2, size=112)), None)
    quick = int8_trunk(network).predict(normalised(pixels).transpose(2, 0, 1).copy())
    print(1 - cosine(quick, network.features(pixels[None]).numpy()[0]))
"""


@pytest.fixture(scope="module")
def paddle3():
    if not os.environ.get("EDGE_ALBUM_PADDLE3"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("EDGE_ALBUM_PADDLE3 names no environment with Paddle 3")
    programs = Path(os.environ["EDGE_ALBUM_PADDLE3"]).absolute() / "bin"
    version = subprocess.check_output(
        [programs / "python", "-c", "import edge_train, paddle; print(paddle.__version__)"]
    )
    assert version.startswith(b"3.")
    return lambda *arguments: json.loads(
        subprocess.check_output([programs / "edge-train", *map(str, arguments), "--json"])
    )


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("classes"), np.random.default_rng(0)
    for number in range(210):
        colour, part = number % 3, "train" if number < 120 else "valid"
        path = folder / part / ("red", "green", "other")[colour] / f"{number}.jpg"
        save_texture(path, 50 + 150 * np.eye(3)[colour], random)
    return folder


def test_a_checkpoint_from_paddle_3_exports_and_passes_the_gate(paddle3, folders, tmp_path):
    data = ["--train", folders / "train", "--valid", folders / "valid", "--out", tmp_path / "run", "--size", 64]
    metrics = paddle3("class", *data, "--backbone", "mobilenetv2", "--epochs", 2, "--processes", 2)
    assert metrics["accuracy"] > 0.95
    assert Checkpoint.load(tmp_path / "run").labels == ("green", "other", "red")
    assert evaluate(tmp_path / "run", folders / "valid") == metrics
    assert export(tmp_path / "run", out=tmp_path / "bundle", quantize="int8").passed
    assert Analyzer(tmp_path / "bundle").classify(folders / "valid/red/120.jpg").label == "red"
    assert parity(tmp_path / "bundle", baseline=tmp_path / "bundle", data=folders / "valid").passed


def test_paddle_3_reads_a_checkpoint_of_paddle_2(paddle3, trained):
    checkpoint, valid = trained["age"] / "checkpoint", trained["age"] / "valid.txt"
    there = paddle3("eval", checkpoint, valid, "--crops")
    assert there["mae"] == pytest.approx(Checkpoint.load(checkpoint).metrics["mae"], abs=1e-3)


def test_paddle_3_gives_the_transformers_features_in_int8(paddle3):
    python = Path(os.environ["EDGE_ALBUM_PADDLE3"], "bin/python")
    cosines = list(map(float, subprocess.check_output([python, "-c", INT8_AGAINST_FLOAT]).split()))
    assert cosines == pytest.approx([1, 1], abs=0.05)
