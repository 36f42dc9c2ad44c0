"""What `watch` stores, and the numbers that it takes."""

import math
import os
import shutil
import subprocess

import pytest

from edge_runtime.camera import Watcher
from edge_runtime.camera.sources import VideoSource
from edge_runtime.errors import CallError
from support.commands import program, run

pytest.importorskip("av")
watching = pytest.importorskip("edge_runtime.camera.watching")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Red, blue and then red again: three snapshots."""
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    inputs = [word for name in ("red", "blue", "red") for word in ("-f", "lavfi", "-i", f"color={name}:s=64x48:d=1")]
    subprocess.run([program("ffmpeg"), "-v", "error", *inputs, "-lavfi", "concat=3", path], check=True)
    return path


@pytest.fixture
def watch(analyzer, clip):
    return lambda **options: watching.watch(Watcher(analyzer), VideoSource.parse(str(clip)), **options)


def test_python_stores_pictures_for_their_owner_alone(watch, tmp_path):
    before = os.umask(0)
    try:
        list(watch(video=tmp_path / "out.mp4", snapshots=tmp_path))
    finally:
        assert os.umask(before) == 0
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600] * 4


@pytest.mark.parametrize(("name", "is_ours"), [("20240501-100000.000-tag_on.jpg", True), ("holiday.jpg", False)])
def test_snapshots_stop_at_a_gigabyte_of_their_own_and_nothing_is_deleted(watch, tmp_path, name, is_ours):
    with (tmp_path / name).open("wb") as file:
        file.truncate(10**9)
    assert ["snapshot" in event for event in watch(snapshots=tmp_path)] == [not is_ours] * 5
    assert (tmp_path / name).stat().st_size == 10**9


def test_events_go_on_whatever_happens_to_the_folder(watch, tmp_path):
    events = watch(snapshots=(folder := tmp_path / "shots"))
    assert "snapshot" in next(events)
    shutil.rmtree(folder)
    folder.write_text("in the way")
    assert ["snapshot" in next(events) for _ in range(2)] == [False, False]
    folder.unlink()
    assert {event["snapshot"] for event in events} == {str(path) for path in folder.iterdir()} != set()
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("option", ["fps", "stall_seconds", "snapshot_bytes"])
@pytest.mark.parametrize("number", [math.nan, math.inf, -1])
def test_python_refuses_numbers_that_mean_nothing(watch, tmp_path, option, number):
    with pytest.raises(CallError):
        list(watch(snapshots=tmp_path, **{option: number}))


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--zone", "0.25,0,0.5,1", "Did you mean 25,0,50,100?"),
        ("--zone", "0,nan,50,50", "inside the frame"),
        ("--fps", "inf", "not a finite number"),
        ("--timeout", "nan", "not a finite number"),
        ("--timeout", "1e300", "at most 86400 seconds"),
        ("--snapshots-limit", "nan", "not a finite number"),
    ],
)
def test_the_command_refuses_them_too(bundle, clip, option, value, message):
    assert message in run("edge-run", "watch", clip, "--bundle", bundle, option, value, status=2).stderr


def test_any_finite_frame_rate_can_be_recorded(watch, tmp_path):
    assert len(list(watch(fps=1e30, video=tmp_path / "out.mp4"))) == 5
