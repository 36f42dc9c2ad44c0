import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from edge_export.bundling import staging
from edge_export.gate.kernels import count_kernels
from edge_runtime import Analyzer
from edge_runtime.bundle import Bundle
from support.commands import json_lines, run


def test_the_bundle_runs(trained, exported):
    lines = [line.split("\t") for line in (trained["album"] / "valid.txt").read_text().splitlines()]
    rows = json_lines("edge-run", "tag", *(trained["album"] / name for name, _ in lines), "--bundle", exported)
    right = [
        ("Blue" in row["tags"]) == (flags.split(",")[2] == "1") for row, (_, flags) in zip(rows, lines, strict=True)
    ]
    assert sum(right) > 0.9 * len(right)
    assert "Never" not in rows[0]["scores"]
    (row,) = json_lines("edge-run", "age", "--crops", trained["age"] / "img/valid 0.jpg", "--bundle", exported)
    assert row["faces"][0]["age"] == pytest.approx(int((trained["age"] / "valid.txt").read_text().split()[2]), abs=15)
    for precision in ("int8", "fp16", "float"):
        run("edge-run", "check", "--bundle", exported, "--precision", precision)


@pytest.mark.parametrize(("task", "layers"), [("album", 46), ("age", 52)])
def test_int8_is_small_and_really_int8(exported, task, layers):
    int8, full = ((exported / f"{task}.{precision}.onnx").read_bytes() for precision in ("int8", "float"))
    assert len(int8) <= 0.3 * len(full)
    assert count_kernels(int8) == (layers, 0)


def test_paddleslim_calibrates_a_trained_model_and_makes_its_static_int8_form(exported):
    for task, model in Bundle.open(exported).models.items():
        recipe = model.provenance["int8"]
        assert (recipe["calibration"], recipe["pictures"], recipe["form"]) == ("PaddleSlim", 38, "every layer in int8")
        assert b"quantize_linear" in (exported / f"paddle/{task}.int8/model.pdmodel").read_bytes()


def test_the_bundle_tells_nothing_of_the_users_files(trained, exported):
    for path in exported.rglob("*.*"):
        if path.is_file():
            assert not any(
                secret in path.read_bytes() for secret in (b"valid 1", bytes(trained["age"].parent), bytes(Path.cwd()))
            ), path
    private = staging.beside(exported, "disagreements.html")
    assert private.stat().st_mode & 0o077 == 0
    assert "data:image/jpeg" in private.read_text()


def test_the_reports(exported):
    record = json.loads((exported / "report/parity.json").read_text())
    cases = ElementTree.parse(exported / "report/parity.xml").findall(".//testcase")
    assert record["passed"]
    assert len(cases) == sum(len(model["checks"]) for model in record["models"])
    page = (exported / "report/parity.html").read_text()
    assert "&lt;b&gt;Green" in page
    assert "<b>" not in page


def test_parity_again_with_a_checkpoint_and_with_a_tighter_limit(trained, exported, tmp_path):
    data = ["--data", trained["age"] / "valid.txt", "--report", tmp_path]
    run("edge-parity", exported, trained["album"] / "checkpoint", *data)
    data += ["--data", f"album={trained['album'] / 'img'}"]
    assert "FAIL" in run("edge-parity", exported, *data, "--limit", "mean_age_shift=0", status=1).stdout
    assert "map_drop" in run("edge-parity", exported, "--limit", "typo=1", status=2).stderr


def test_a_float_export_on_unlabelled_photos_replaces_a_bundle_where_opencv_is_broken(trained, exported, tmp_path):
    out = shutil.copytree(exported, tmp_path / "bundle")
    arguments = [trained["album"] / "checkpoint", "--data", trained["album"] / "img", "--out", out, "--drop-others"]
    script = "import sys; sys.modules['cv2'] = None; from edge_export.cli import export_command; export_command()"
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    assert Analyzer(out).precision("album") == "float"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bundle", "bundle.disagreements.html"]
