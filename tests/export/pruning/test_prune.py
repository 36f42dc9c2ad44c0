import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from edge_export import export, parity
from edge_export.pruning.channels import STEP
from edge_export.pruning.prune import Pruning, pruned
from edge_export.sources import Trained
from edge_export.splits import ExportSplits
from edge_train import Checkpoint
from edge_train.data.folders import read_folder
from edge_train.models.network import Network
from edge_train.models.pretrained import load_pretrained
from edge_train.models.registry import Architecture
from support.commands import json_lines
from support.toy_data import LABELS, SIZE


def prune(model, pictures, ratio, folder, steps=1):
    data = ExportSplits(None, read_folder(pictures)[:16])
    return pruned(Trained.of(model), data, Pruning(ratio, steps), folder).checkpoint


def test_pruning_with_int8_passes_the_gate_and_is_not_repeated(trained, tmp_path, caplog):
    model, out = trained["album"] / "checkpoint", tmp_path / "bundle"
    options = ["--prune", "0.05", "--recovery-steps", "20", "--quantize", "int8", "--out", out]
    (verdict,) = json_lines("edge-export", model, *options)[0]["models"]
    assert {"int8 against original", "int8 against pruned float"} <= {
        check["comparison"] for check in verdict["checks"]
    }
    saved = Checkpoint.load(tmp_path / "bundle.pruned-album")
    assert 0.05 <= saved.pruning["flops_removed"] < 0.07
    assert all(width % STEP == 0 for width in saved.architecture.channels.values())
    assert saved.weights["blocks.5.expand.conv.weight"].shape[0] == saved.architecture.channels["blocks.5.expand"]
    assert parity(out, model).passed
    with caplog.at_level(logging.INFO):
        assert export(model, out=out, prune=0.05, recovery_steps=20).passed
    assert "Using the pruned checkpoint" in caplog.text
    tighter = {"tag_flips": 0.01, "log_odds_shift": 0.1}
    (strict,) = export(model, out=out, prune=0.05, recovery_steps=20, limits=tighter).verdicts
    assert ("flipped tags", 0.01) in [(check.measure, check.limit) for check in strict.checks if not check.passed]


@pytest.mark.parametrize(("task", "ratio", "steps", "helps"), [("album", 0.05, 3, False), ("age", 0.7, 20, True)])
def test_recovery_is_kept_only_where_it_helps(trained, tmp_path, task, ratio, steps, helps):
    model = Checkpoint.load(trained[task] / "checkpoint")
    result = prune(model, trained[task] / "img", ratio, tmp_path, steps)
    # No cut touches the classifier's bias, and every step of recovery does.
    assert (result.weights["classifier.bias"] != model.weights["classifier.bias"]).any() == helps


def test_a_changed_picture_or_architecture_is_pruned_anew(album, trained, tmp_path):
    pictures, folder = shutil.copytree(trained["album"] / "img", tmp_path / "img"), tmp_path / "pruned"
    first = prune(album, pictures, 0.05, folder)
    Image.new("RGB", (SIZE, SIZE), "red").save(read_folder(pictures)[0].path)
    assert prune(album, pictures, 0.05, folder).pruning["source"] != first.pruning["source"]
    mirrored = replace(album, architecture=replace(album.architecture, mirrored=True))
    assert prune(mirrored, pictures, 0.05, folder).architecture.mirrored


@pytest.mark.parametrize(
    ("ratio", "removed", "cuts_channels"), [(0.05, 0.05, True), (0.3, 0.5, False), (0.52, 0.52, True)]
)
def test_a_deep_cut_gives_up_the_mirror_image_before_any_channel(
    album, trained, tmp_path, ratio, removed, cuts_channels
):
    mirrored = replace(album, architecture=replace(album.architecture, mirrored=True))
    result = prune(mirrored, trained["album"] / "img", ratio, tmp_path)
    assert result.pruning["flops_removed"] == pytest.approx(removed, abs=0.01)
    assert (result.architecture.mirrored, bool(result.architecture.channels)) == (removed < 0.5, cuts_channels)


@pytest.mark.parametrize("backbone", ["mobilenetv2", "mobilenetv3", "resnet18"])
def test_other_backbones_can_be_pruned(album, trained, tmp_path, backbone):
    load_pretrained(network := Network(Architecture(backbone, len(LABELS))), None)
    model = replace(album, architecture=network.architecture, weights=network.arrays())
    result = prune(model, trained["album"] / "img", 0.2, tmp_path)
    assert result.pruning["flops_removed"] >= 0.2
    assert np.isfinite(result.network().logits(np.zeros((1, SIZE, SIZE, 3), np.uint8))).all()
