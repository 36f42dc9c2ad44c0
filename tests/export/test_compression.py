import logging
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_export.convert.static import StaticModel
from edge_export.gate.limits import Limits
from edge_export.gate.samples import write_gate_samples
from edge_export.int8.weights import quantize_conv
from edge_export.pipeline import Options, export, parity
from edge_export.pruning.channels import STEP
from edge_export.pruning.prune import Pruning, pruned
from edge_export.sources import Trained
from edge_export.splits import DataOptions, ExportSplits
from edge_export.starters import starters
from edge_runtime import Analyzer
from edge_train.checkpoint import Checkpoint
from edge_train.data.lists import read_folder
from edge_train.evaluation import predict
from edge_train.models.network import Network
from edge_train.models.pretrained import load_pretrained
from edge_train.models.registry import Architecture
from support.commands import run
from support.toy_data import LABELS, SIZE


@pytest.fixture(scope="module")
def album(trained):
    return Checkpoint.load(trained["album"] / "checkpoint")


@given(st.integers(0, 1000), st.sampled_from([(3, 3), (16, 1), (8, 3)]), st.floats(-1, 1))
def test_no_two_neighbouring_weights_can_saturate_16_bits(seed, shape, offset):
    channels, size = shape
    weight = np.random.default_rng(seed).normal(offset, 0.3, (4, channels, size, size)).astype(np.float32)
    weight[0] *= 1e-12
    rounded, scale, bias = quantize_conv(weight, np.ones(4, np.float32), np.float32(0.02), limit_pairs=True)
    rows = rounded.transpose(0, 2, 3, 1).reshape(4, -1).astype(int)
    pairs = rows[:, : rows.shape[1] // 2 * 2].reshape(4, -1, 2)
    assert 255 * max(pairs.clip(0).sum(axis=2).max(), (-pairs).clip(0).sum(axis=2).max()) < 2**15
    assert (abs(rounded * scale[:, None, None, None] - weight) <= scale[:, None, None, None]).all()
    assert bias * scale * 0.02 == pytest.approx(1, abs=1e-3)


def test_pruning_with_int8_passes_the_gate_and_is_not_repeated(tmp_path, caplog):
    tagger, photos = starters()[0], write_gate_samples(tmp_path / "photos", of_faces=False)
    options = Options(tmp_path / "bundle", ["int8"], Pruning(0.05, 4), DataOptions([str(photos)]))
    (verdict,) = export([tagger], options).verdicts
    assert verdict.passed
    assert {"int8 against original", "int8 against pruned float"} <= {check.comparison for check in verdict.checks}
    saved = Checkpoint.load(tmp_path / "bundle.pruned-album")
    assert 0.05 <= saved.pruning["flops_removed"] < 0.07
    assert all(width % STEP == 0 for width in saved.architecture.channels.values())
    assert saved.network().blocks[1].expand.conv.weight.shape[0] == saved.architecture.channels["blocks.1.expand"]
    assert parity(options.out, [tagger], DataOptions(), Limits(), tmp_path / "report").passed
    with caplog.at_level(logging.INFO):
        assert export([tagger], replace(options, quantize=())).passed
    assert "Using the pruned checkpoint" in caplog.text


@pytest.mark.parametrize(("ratio", "removed", "cuts_channels"), [(0.3, 0.5, False), (0.52, 0.52, True)])
def test_pruning_gives_up_the_mirror_image_before_any_channel(tmp_path, ratio, removed, cuts_channels):
    ages, faces = starters()[1], read_folder(write_gate_samples(tmp_path / "faces", of_faces=True))[:16]
    assert ages.checkpoint.architecture.mirrored
    result = pruned(ages, ExportSplits([], "", faces), Pruning(ratio, 1), tmp_path / "pruned").checkpoint
    assert result.pruning["flops_removed"] == pytest.approx(removed, abs=0.01)
    assert not result.architecture.mirrored
    assert (result.architecture.channels != ages.checkpoint.architecture.channels) == cuts_channels


@pytest.mark.parametrize("backbone", ["mobilenetv3", "resnet18"])
def test_other_backbones_can_be_pruned(album, trained, tmp_path, backbone):
    load_pretrained(network := Network(Architecture(backbone, len(LABELS))), None)
    model = Trained.of(replace(album, architecture=network.architecture, weights=network.arrays()))
    result = pruned(
        model, ExportSplits([], "", read_folder(trained["album"] / "img")[:32]), Pruning(0.2, 2), tmp_path
    ).checkpoint
    assert result.pruning["flops_removed"] >= 0.2
    assert np.isfinite(result.network().logits(np.zeros((1, SIZE, SIZE, 3), np.uint8))).all()


def with_an_outlier_channel(checkpoint):
    """The same function, with one channel between two layers so large that int8 leaves the others nothing."""
    weights = {name: array.copy() for name, array in checkpoint.weights.items()}
    for name in ("blocks.0.project.norm.weight", "blocks.0.project.norm.bias"):
        weights[name][0] *= 1000
    weights["blocks.1.expand.conv.weight"][:, 0] /= 1000
    return replace(checkpoint, weights=weights)


def test_int8_repairs_itself_with_the_fewest_float_layers(album, tmp_path):
    (verdict,) = export([Trained.of(with_an_outlier_channel(album))], Options(tmp_path / "bundle", ["int8"])).verdicts
    assert verdict.passed
    assert verdict.provenance["int8"]["rejected"]
    assert set(verdict.provenance["int8"]["float_layers"]) == {"conv2d_2.w_0", "conv2d_3.w_0"}
    assert "conv2d_3.w_0" in (tmp_path / "bundle/report/parity.html").read_text()


def test_a_static_model_made_elsewhere(album, trained, tmp_path):
    """As PaddleClas exports one: its own file names, BGR here, and a normalisation of its own."""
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
    assert "20 labels" in run(*arguments, status=1).stderr
    run(*arguments, "--labels", trained["album"] / "labels.txt", "--quantize", "int8")
    sample = read_folder(trained["album"] / "img")[0]
    scores = Analyzer(tmp_path / "bundle", precision="float").tag(sample.path).scores
    assert list(scores.values()) == pytest.approx(predict(album, [sample])[0], abs=1e-4)
