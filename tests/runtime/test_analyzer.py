import io
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from edge_runtime import BundleError, ImageError, Pixels
from edge_runtime.faces.alignment import _TEMPLATE, Frame, cut_frame
from edge_runtime.parallel import available_cpus
from edge_runtime.pictures.decoding import decode
from edge_runtime.pictures.preprocessing import Preprocessing
from support.colour_bundle import photo


def test_every_kind_of_source_gives_the_same_answer(analyzer, tmp_path):
    path = photo(tmp_path / "a.png", (250, 180, 0))
    image = Image.open(path)
    sources = [path, str(path), path.read_bytes(), image, Pixels(np.asarray(image)[..., ::-1], "bgr")]
    sources += [bytearray(path.read_bytes()), memoryview(path.read_bytes()), io.BytesIO(path.read_bytes())]
    first, *others = map(analyzer.tag, sources)
    assert first.tags == ["Red", "Green"]
    assert list(first.scores) == ["Red", "Green", "Blue"]
    assert others == [first] * 7


def test_a_stream_keeps_order_survives_bad_files_and_reads_only_a_little_ahead(analyzer):
    taken = itertools.count()
    sources = (Image.new("RGB", (9, 9), "red") if next(taken) % 2 else b"junk" for _ in itertools.count())
    results = list(itertools.islice(analyzer.stream(sources), 30))
    assert [result.error is None for result in results] == [False, True] * 15
    assert next(taken) < 50
    with pytest.raises(ImageError):
        analyzer.tag(b"junk")


def test_threads_share_one_analyzer(analyzer):
    images = [Image.new("RGB", (9, 9), (level, 0, 0)) for level in range(10, 240)]
    with ThreadPoolExecutor(8) as pool:
        ages = [face.age for face in pool.map(analyzer.age_of_crop, images)]
    assert ages == pytest.approx([level * 100 / 255 for level in range(10, 240)], abs=0.2)


def test_whole_photos_need_the_detector(analyzer):
    with pytest.raises(BundleError, match=r"--face-detector.*--crops"):
        analyzer.faces(Image.new("RGB", (64, 64)))


def test_the_centre_crop_leaves_out_the_edges():
    image = Image.new("RGB", (512, 256), "red")
    image.paste("blue", (140, 12, 372, 244))
    assert Preprocessing.standard(224, "crop")(image)[..., 0].max() == 0
    assert Preprocessing.standard(224, "whole")(image)[..., 0].max() == 255


def test_of_a_long_screenshot_the_top_is_seen():
    (image := Image.new("RGB", (100, 2000), "red")).paste("blue", (0, 0, 100, 210))
    assert Preprocessing(224)(image)[..., 0].max() == 0


def test_landmarks_give_back_the_frame_that_placed_them():
    frame = Frame(300 + 100j, 200).moved(turn=np.pi / 2)
    points = frame.corner + frame.edge * _TEMPLATE
    found = Frame.from_landmarks(np.column_stack([points.real, points.imag]))
    assert (found.corner, found.edge) == (pytest.approx(500 + 100j), pytest.approx(200j))

    image = Image.new("RGB", (800, 600), "blue")
    image.paste("red", (400, 100, 500, 200))
    crop = cut_frame(decode(image, lambda *_: 0.5), found, 32)
    assert [crop.getpixel(at) for at in ((8, 8), (24, 8), (8, 24))] == [(255, 0, 0), (0, 0, 255), (0, 0, 255)]


@pytest.mark.parametrize(
    ("membership", "files", "limited"),
    [
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, True),
        ("3:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, True),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, False),
    ],
)
def test_container_limits_cap_the_threads(tmp_path, membership, files, limited):
    for name, text in {"../../../proc/self/cgroup": membership, **files}.items():
        (path := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert available_cpus(tmp_path) == (1 if limited else len(os.sched_getaffinity(0)))


@pytest.mark.parametrize("package", ["edge_runtime", "edge_train", "edge_export"])
def test_telemetry_is_off_before_onnx_runtime_loads(package, bundle):
    script = f"""
import os, sys
def stop_at_the_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os.write(1, os.environ["ORT_DISABLE_TELEMETRY"].encode())
        os._exit(0)
sys.addaudithook(stop_at_the_import)
import {package}, edge_runtime
edge_runtime.Analyzer({str(bundle)!r})
"""
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | {"ORT_DISABLE_TELEMETRY": "0"}, stdout=-1)
    assert done.stdout == b"1"
