"""What the gate must refuse although it has seen no fault."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
from PIL import Image, ImageOps

from edge_export import export, imported, parity
from edge_export.convert.graphs import add
from edge_export.convert.model_io import ModelIO
from edge_export.convert.static import StaticModel
from edge_export.gate.samples import write_demo
from edge_export.gate.summary import next_steps
from edge_export.sources import Bundled, Trained
from edge_runtime.bundle import Bundle
from edge_train import Checkpoint
from support.commands import run


def test_a_few_photos_and_their_variants_publish_nothing(album, trained, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number in range(8):
        image = Image.open(trained["album"] / f"img/valid {number}.jpg")
        for quality in range(70, 95, 3):
            (ImageOps.mirror(image) if quality % 2 else image).save(photos / f"{number}-{quality}.jpg", quality=quality)
    replace(album, lists=None).save(tmp_path / "checkpoint")
    (tmp_path / "others").mkdir()
    for number in range(18):  # A fifth of all, which calibration takes.
        shutil.copy(trained["album"] / f"img/train {number}.jpg", tmp_path / "others")
    arguments = [tmp_path / "checkpoint", "--quantize", "int8", "--data", photos, "--calibration", tmp_path / "others"]
    message = run("edge-export", *arguments, "--out", tmp_path / "out", status=1).stderr
    (model,) = json.loads((tmp_path / "out.failed/parity.json").read_text())["models"]
    assert (model["pictures"], model["photos"]) == (72, 8)
    assert f"needs about {model['more_needed']} more than its 8 different photos" in message
    assert 10 <= model["more_needed"] < 100
    assert model["provenance"]["int8"]["rejected"] == []
    assert not (tmp_path / "out").exists()


def test_the_starters_pass_with_no_data_but_not_with_half_their_labels_silenced(plain_starters, tmp_path):
    assert parity(plain_starters, report_folder=tmp_path / "sound").passed
    bundle = Bundle.open(shutil.copytree(plain_starters, tmp_path / "bundle", ignore=shutil.ignore_patterns("paddle")))
    graph = (model := ir.load(file := bundle.folder / "album.int8.onnx")).graph
    rare = np.isin(
        bundle.model("album").labels,
        ["Cartoons", "Certificate", "Screenshot", "BankCard", "Mountain", "Sea", "Bill", "Aircraft", "Child", "Ship"],
    )
    graph.outputs[0] = add(graph, "Mul", graph.outputs[0], np.float32(~rare))
    file.write_bytes(Bundled.of(bundle, "album").to_onnx(model))
    Bundle.seal(bundle.folder, {"album": bundle.model("album")}, None, {})
    (verdict,) = parity(bundle.folder).verdicts
    assert "log-odds shift, worst label" in {check.measure for check in verdict.checks if check.failed}
    assert [row["result"] == "failed" for row in verdict.changes["labels"]] == rare.tolist()


def test_a_changed_starter_carries_no_evidence():
    starter = Checkpoint.load("starter:album")
    assert Trained.of(starter).evidence["int8"]["photos"] > 700
    assert not Trained.of(replace(starter, thresholds=(0.9, *starter.thresholds[1:]))).evidence
    assert not Trained.of(replace(starter, weights=starter.weights | {"classifier.bias": np.zeros(20, "f")})).evidence


def test_the_quick_part_of_the_mutation_benchmark(plain_starters):
    script = Path(__file__).parents[3] / "benchmarks/mutations.py"
    lines = subprocess.run([sys.executable, script, plain_starters], check=True, stdout=-1, text=True).stdout
    assert lines.count("harmful") >= 5


def foreign(checkpoint, folder, io):
    StaticModel.from_checkpoint(checkpoint, folder)
    return imported(folder, task="album", labels=checkpoint.labels, scale=1, mean=io.mean, std=io.std, bgr=io.bgr)


@pytest.mark.parametrize(("io", "passes"), [(ModelIO(), True), (ModelIO((0,) * 3, (255,) * 3), False)])
def test_without_labels_the_first_batch_norm_shows_a_wrong_scale(tmp_path, io, passes):
    write_demo(tmp_path)
    model = foreign(Checkpoint.load("starter:album"), tmp_path / "model", io)
    (verdict,) = export(model, data=tmp_path / "photos", out=tmp_path / "out").verdicts
    assert [check.passed for check in verdict.checks if check.comparison == "preprocessing"] == [passes]
    assert (tmp_path / "out").exists() == passes
    assert "colour order is unchecked" in verdict.notes[0]


def test_with_labels_the_wrong_colour_order_is_refused(album, trained, tmp_path):
    model = foreign(album, tmp_path / "model", ModelIO(bgr=True))
    (verdict,) = export(model, data=trained["album"] / "valid.txt", out=tmp_path / "out").verdicts
    (check,) = (check for check in verdict.checks if check.comparison == "preprocessing")
    assert check.failed
    assert "--bgr" not in check.note
    assert check.measured_on == verdict.labelled
    assert "--rgb" in next_steps(verdict)[0]
