"""Videos keep to the memory budget and to the limit on pixels."""

import json
import struct
import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from edge_runtime.bundle import Bundle
from support import clips
from support.colour_bundle import make_bundle

pytest.importorskip("av")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
QUICK = ("-c:v", "libx264", "-preset", "ultrafast", "-x264-params", "ref=3:bframes=2")
# edge-run on a device with that many megabytes, and perhaps with only so many more to allocate. It ends with its peak.
ON_A_DEVICE = """
import atexit, re, resource, sys
import av
import edge_runtime.cli.library, edge_runtime.library.scanning
from edge_runtime import cli
from edge_runtime.pictures import budget

def status(name):
    return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10

megabytes, spare = int(sys.argv[1]), int(sys.argv[2])
budget.available_memory = lambda: megabytes << 20
if spare:
    resource.setrlimit(resource.RLIMIT_DATA, (status("VmData") + (spare << 20), -1))
atexit.register(lambda: print(status("VmHWM") >> 20))
cli.main(sys.argv[3:])
"""


def edge_run(*arguments, megabytes=1024, spare=0):
    """Its lines of results, its messages and its peak memory in megabytes."""
    call = [sys.executable, "-c", ON_A_DEVICE, str(megabytes), str(spare), *arguments]
    done = subprocess.run(call, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    *results, peak = done.stdout.splitlines()
    return results, done.stderr, int(peak)


def scanned(folder, bundle, *options, threads="4", **device):
    arguments = ("--index", folder / ".index.db", "--bundle", bundle, "--threads", threads, "--json", *options)
    (counts,), messages, peak = edge_run("scan", folder, *arguments, **device)
    return json.loads(counts), messages, peak


def bundle_with_a_detector(folder):
    """The detector has YuNet's outputs, and finds nobody."""
    widths = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}
    zeros = {
        f"{kind}_{stride}": np.zeros((1, 1, width), "f") for kind, width in widths.items() for stride in (8, 16, 32)
    }
    graph = helper.make_graph(
        [helper.make_node("Constant", [], [name], value=numpy_helper.from_array(zeros[name])) for name in zeros],
        "nobody",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, "height", "width"])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, zeros[name].shape) for name in zeros],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    models = Bundle.open(make_bundle(folder)).models
    (folder / "detector.onnx").write_bytes(model.SerializeToString())
    Bundle.seal(folder, models, "detector.onnx", {}, ["report"])
    return folder


def copies(clip, count):
    """Each has other bytes, so that none is taken for a copy."""
    for number in range(1, count):
        clip.with_stem(str(number)).write_bytes(clip.read_bytes() + struct.pack(">L4sL", 12, b"free", number))
    return clip.parent


def understated(clip, width, height):
    """Its container now says 64 × 48."""
    data = clip.read_bytes()
    at = data.index(struct.pack(">2H", width, height), data.index(b"stsd"))
    clip.write_bytes(data[:at] + struct.pack(">2H", 64, 48) + data[at + 4 :])
    return clip


@pytest.fixture(scope="module", params=[("7680x4320", 2, "yuv420p"), ("3840x2160", 4, "yuv420p10le")], ids=["8K", "4K"])
def large_clips(request, tmp_path_factory):
    size, count, layout = request.param
    clip = clips.plain(tmp_path_factory.mktemp("large") / "0.mp4", size, *QUICK, "-pix_fmt", layout, frames=8)
    return copies(clip, count), count


def test_large_clips_are_scanned_with_ages_within_a_gigabyte(large_clips, tmp_path):
    folder, count = large_clips
    counts, _, peak = scanned(folder, bundle_with_a_detector(tmp_path), "--ages")
    assert (counts["processed"], counts["failed"]) == (count, 0)
    assert peak < 900


def test_a_clip_that_does_not_fit_is_tried_again(bundle, tmp_path):
    clips.plain(tmp_path / "a.mp4", "3840x2160", *QUICK, "-pix_fmt", "yuv420p10le", frames=8)
    for megabytes in (200, 240, 260):  # The last shows only once decoding has begun.
        counts, messages, peak = scanned(tmp_path, bundle, megabytes=megabytes)
        assert counts["failed"] == 1
        assert "can spare" in messages
        assert peak < megabytes
    assert scanned(tmp_path, bundle)[0]["processed"] == 1


@pytest.mark.parametrize("spare", [60, 100])
def test_a_clip_for_which_memory_ran_out_is_tried_again(bundle, tmp_path, spare):
    clips.plain(tmp_path / "a.mp4", "5120x2880", *QUICK, frames=8)
    counts, messages, _ = scanned(tmp_path, bundle, threads="1", spare=spare)
    assert counts["failed"] == 1
    assert "not enough memory" in messages
    assert scanned(tmp_path, bundle)[0]["processed"] == 1


def test_a_clip_that_is_larger_than_its_container_says_is_read(bundle, tmp_path):
    understated(clips.plain(tmp_path / "a.mp4", "1920x1080", *QUICK), 1920, 1080)
    assert scanned(tmp_path, bundle)[0]["processed"] == 1


@pytest.fixture(scope="module")
def giants(tmp_path_factory):
    """One frame of 184 megapixels: as it is, understated, in MPEG-TS, and there after a small start."""
    folder = tmp_path_factory.mktemp("giants")
    grey = ("-c:v", "libx264", "-preset", "ultrafast", "-threads", "1")
    honest = clips.plain(folder / "honest.mp4", "16000x11520", *grey, frames=1)
    (folder / "understated.mp4").write_bytes(honest.read_bytes())
    understated(folder / "understated.mp4", 16000, 11520)
    clips.ffmpeg("-max_pixels", "200000000", "-i", honest, "-c", "copy", folder / "stream.mts")
    small = clips.plain(folder / ".small.mts", "64x48", *grey, frames=2).read_bytes()
    (folder / "growing.mts").write_bytes(small + (folder / "stream.mts").read_bytes())
    return folder


def test_frames_past_the_limit_are_refused_before_they_are_decoded(bundle, giants):
    counts, messages, peak = scanned(giants, bundle, megabytes=16_000)
    assert counts["failed"] == messages.count("too large") == 4
    assert peak < 300
    assert scanned(giants, bundle)[0]["unchanged"] == 4


@pytest.mark.parametrize("name", ["honest.mp4", "understated.mp4", "growing.mts"])
def test_watch_refuses_them_too(bundle, giants, name):
    _, messages, peak = edge_run("watch", giants / name, "--bundle", bundle)
    assert f"{name}: the picture is too large" in messages
    assert peak < 300
