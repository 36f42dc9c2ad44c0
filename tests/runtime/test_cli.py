import importlib.util
import os
from dataclasses import replace

import onnxruntime
import pytest
from PIL import Image

from edge_runtime.bundle import Bundle
from support import clips
from support.colour_bundle import make_bundle, photo
from support.commands import json_lines, run


def test_tag_reports_each_file_in_order(bundle, tmp_path):
    odd = photo(tmp_path / "b" / os.fsdecode(b"\xff\x1b.JPG"), "blue")
    photo(tmp_path / "b/@eaDir/thumbnail.jpg", "red")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    red = photo(tmp_path / "a.jpg", "red")
    rows = json_lines("edge-run", "tag", tmp_path / "b", tmp_path / "gone.jpg", red, "--bundle", bundle, status=1)
    assert [(row["path"], row.get("tags")) for row in rows] == [
        (str(odd), ["Blue"]),
        (str(tmp_path / "gone.jpg"), None),
        (str(red), ["Red"]),
    ]
    assert "No such file" in rows[1]["error"]
    done = run("edge-run", "tag", odd, "--bundle", bundle)
    assert "\x1b" not in done.stdout
    assert "Running on" in done.stderr


def test_age_of_crops_with_the_likeliest_ages_and_a_drawing(bundle, tmp_path):
    face = photo(tmp_path / "face.jpg", (102, 0, 0), size=(200, 200))
    before = face.read_bytes()
    (row,) = json_lines("edge-run", "age", face, "--crops", "--top", "--draw", tmp_path, "--bundle", bundle)
    (found,) = row["faces"]
    assert (found["box"], round(found["age"]), round(found["std"])) == ([0, 0, 200, 200], 40, 2)
    assert sorted(entry["age"] for entry in found["top"]) == [38, 39, 40, 41, 42]
    assert face.read_bytes() == before
    assert Image.open(tmp_path / "face-2.jpg").getextrema()[1][1] > 150


def test_a_video_is_told_which_commands_take_it(bundle, tmp_path):
    kinds = ("mp4", "mov", "m4v", "3g2", "mkv", "webm", "avi", "mts", "ts", "mpg", "wmv", "flv")
    videos = [clips.plain(tmp_path / f"a.{kind}", "176x144", frames=10) for kind in kinds]
    os.truncate(videos[0], 2 << 30)
    for arguments in (["tag"], ["age", "--crops"]):
        rows = json_lines("edge-run", *arguments, *videos, "--bundle", bundle, status=1)
        assert len(rows) == len(kinds)
        for row in rows:
            assert all(words in row["error"] for words in ("is a video", "edge-run scan", "edge-run watch")), row


def test_a_folder_of_videos_is_told_which_command_takes_it(bundle, tmp_path):
    assert "no pictures" in run("edge-run", "tag", tmp_path, "--bundle", bundle).stderr
    clips.plain(tmp_path / "a.mp4", "176x144", frames=2)
    assert "`edge-run scan` takes a folder" in run("edge-run", "tag", tmp_path, "--bundle", bundle).stderr
    photo(tmp_path / "a.jpg", "red")
    assert "scan" not in run("edge-run", "tag", tmp_path, "--bundle", bundle).stderr


def test_check_shows_the_release_the_terms_and_the_changed_limits(tmp_path):
    about = {"release": "2.1", "terms": "For research only.", "changed_limits": {"tag_flips": 0.5}}
    models = Bundle.open(folder := make_bundle(tmp_path / "bundle")).models
    (folder / "manifest.json").unlink()
    Bundle.seal(folder, {**models, "album": replace(models["album"], **about)}, None, {}, ["report"])
    assert run("edge-run", "check", "--bundle", folder).stdout.splitlines()[3:] == [
        "album, release: 2.1",
        "album, terms: For research only.",
        "album, changed limits: tag_flips=0.5 (default 0.06)",
    ]
    rows = {row["task"]: row for row in json_lines("edge-run", "check", "--bundle", folder)}
    assert {key: rows["album"][key] for key in about} == about
    assert not any(rows["age"][key] for key in about)


def test_wrong_calls_and_missing_parts(bundle, tmp_path):
    run("edge-run", "tag", "--bundle", bundle, status=2)
    assert "edge-export" in run("edge-run", "tag", "a.jpg", cwd=tmp_path, status=1).stderr
    assert "--crops" in run("edge-run", "age", "a.jpg", "--bundle", bundle, status=1).stderr
    assert "no int8" in run("edge-run", "tag", "a.jpg", "--precision", "int8", "--bundle", bundle, status=1).stderr


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA may start")
def test_cuda_is_refused_unless_it_starts(bundle):
    assert "onnxruntime-gpu" in run("edge-run", "check", "--device", "cuda", "--bundle", bundle, status=1).stderr


@pytest.mark.skipif(importlib.util.find_spec("paddle") is not None, reason="the extras are installed")
def test_a_command_names_its_missing_extra():
    assert '".[export]"' in run("edge-export", status=1).stderr
    assert '".[train]"' in run("edge-train", "eval", ".", __file__, status=1).stderr


def test_bench_measures_everything(bundle):
    (figures,) = json_lines("edge-run", "bench", "--seconds", "0.1", "--bundle", bundle)
    assert set(figures["latency_ms"]) == {"album float", "age float"}
    assert min(figures[key] for key in ("photos_per_second", "start_up_seconds", "peak_megabytes")) > 0
