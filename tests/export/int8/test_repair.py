import json
from dataclasses import replace

import pytest

from edge_export import export
from edge_export.int8 import equalising
from edge_export.int8.quantizer import Quantizer
from edge_export.sources import Trained
from edge_export.splits import DataOptions, export_data
from support.commands import run


def with_an_outlier_channel(checkpoint, factor=64_000):
    """The same function, with one channel between two layers so large that int8 leaves the others nothing.

    Equalising takes a factor of 64 out of it.
    """
    weights = {name: array.copy() for name, array in checkpoint.weights.items()}
    channel = weights["blocks.0.norm.bias"].argmax()
    for name in ("blocks.0.norm.weight", "blocks.0.norm.bias"):
        weights[name][channel] *= factor
    weights["blocks.1.conv.weight"][:, channel] /= factor
    return replace(checkpoint, weights=weights)


@pytest.mark.parametrize(("headroom", "is_kept"), [(equalising._HEADROOM, True), (0.05, False)])
def test_equalising_is_kept_only_if_it_brings_the_answers_closer(album, tmp_path, monkeypatch, headroom, is_kept):
    monkeypatch.setattr(equalising, "_HEADROOM", headroom)
    model = Trained.of(with_an_outlier_channel(album, 64))
    data = export_data(model, DataOptions(), tmp_path, calibrating=True, pruning=False)
    quantizer = Quantizer(model, model.floats(tmp_path / "float"), data, tmp_path)
    assert (quantizer.equaliser("min-max") is not None) == is_kept


def test_int8_repairs_itself_with_the_harmful_layers_in_float(album, tmp_path):
    (verdict,) = export(with_an_outlier_channel(album), out=tmp_path / "bundle", quantize="int8").verdicts
    assert verdict.passed
    assert verdict.provenance["int8"]["rejected"]
    worst_first = verdict.provenance["int8"]["float_layers"]
    assert set(worst_first[:2]) == {"conv2d_1.w_0", "conv2d_2.w_0"}
    assert len(worst_first) < 23  # At half of the 46, the search has given up.
    assert "conv2d_2.w_0" in (tmp_path / "bundle/report/parity.html").read_text()


def test_without_the_repair_the_first_recipe_is_the_last(album, trained, tmp_path):
    replace(with_an_outlier_channel(album), lists=None).save(tmp_path / "model")
    pictures = ["--data", trained["album"] / "valid.txt", "--calibration", trained["album"] / "train.txt"]
    arguments = [
        tmp_path / "model",
        "--quantize",
        "int8",
        "--no-repair",
        *pictures,
        "--out",
        tmp_path / "out",
        "--json",
    ]
    (model,) = json.loads(run("edge-export", *arguments, status=1).stdout)["models"]
    assert model["provenance"]["int8"] == {"calibration": "avg", "float_layers": [], "pictures": 64, "rejected": []}
    assert model["pictures"] == len((trained["album"] / "valid.txt").read_text().splitlines())
    assert not (tmp_path / "out").exists()
