import json
import os
import signal
import subprocess

import pytest

from support.cameras import PASSWORD, MjpegCamera, RtspCamera, Watching
from support.commands import command, program, run

cv2 = pytest.importorskip("cv2", minversion="4.10")
# Far below the stall timeout that these tests set, so a process that waits for the stream fails them.
PROMPTLY = 10


@pytest.fixture(params=[RtspCamera, MjpegCamera])
def camera(request, tmp_path):
    camera = request.param(tmp_path)
    camera.start("red")
    yield camera
    camera.kill()


@pytest.fixture
def video(tmp_path):
    colours = [f"color={name}:s=320x240:r=25:d=2" for name in ("red", "blue")]
    inputs = [word for colour in colours for word in ("-f", "lavfi", "-i", colour)]
    subprocess.run([program("ffmpeg"), "-v", "error", *inputs, "-lavfi", "concat", tmp_path / "a:b.mp4"], check=True)
    return "a:b.mp4"


def test_a_file_gives_the_same_events_on_every_run_and_stores_nothing(bundle, video, tmp_path):
    arguments = ("edge-run", "watch", video, "--bundle", bundle)
    first, second = (run(*arguments, "--threads", threads, cwd=tmp_path).stdout for threads in "13")
    assert first == second
    assert [(event["time"], event["event"], event["tag"]) for event in map(json.loads, first.splitlines())] == [
        (0.2, "tag_on", "Red"),
        (2.2, "tag_off", "Red"),
        (2.2, "tag_on", "Blue"),
    ]
    assert [path.name for path in tmp_path.iterdir()] == [video]
    assert run(*arguments, "--fps", "0", "--per-frame", cwd=tmp_path).stdout.count('"frame"') == 100


def test_snapshots_and_an_annotated_video(bundle, video, tmp_path):
    arguments = ("edge-run", "watch", video, "--bundle", bundle, "--snapshots", "shots", "--save-video", "out.mp4")
    events = list(map(json.loads, run(*arguments, cwd=tmp_path).stdout.splitlines()))
    assert {tmp_path / event["snapshot"] for event in events} == set((tmp_path / "shots").iterdir())
    assert cv2.VideoCapture(str(tmp_path / "out.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 40
    assert (tmp_path / "out.mp4").stat().st_mode & 0o077 == 0
    assert "exists already" in run(*arguments, cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [("gone.mp4", "no such"), ("99", "/dev/video99: no such"), ("/dev/null", "as a camera"), (__file__, "not a video")],
)
def test_a_wrong_source_is_a_clear_error(bundle, source, message):
    assert message in run("edge-run", "watch", source, "--bundle", bundle, status=1).stderr


def test_a_stream_that_changes_stalls_dies_and_returns(bundle, camera):
    with Watching(camera.address, "--bundle", bundle, "--timeout", "4") as watching:
        watching.expect("connected", "tag_on Red")
        camera.show("blue")
        watching.expect("tag_off Red", "tag_on Blue")
        camera.stall()
        assert watching.expect("disconnected", "tag_off Blue")[0]["reason"] == "stalled"
        camera.resume()
        watching.expect("connected", "tag_on Blue")
        camera.kill()
        watching.expect("disconnected", "tag_off Blue")
        camera.start("lime")
        watching.expect("connected", "tag_on Green")
    assert "s3cret" not in "".join(watching.output)


def test_a_wrong_password_is_not_shown_and_the_right_one_can_come_from_outside(bundle, camera):
    scheme, host = camera.address.split(":")[0], camera.address.split("@")[1]
    noisy = os.environ | {"OPENCV_FFMPEG_DEBUG": "1", "OPENCV_LOG_LEVEL": "DEBUG"}
    with Watching(f"{scheme}://viewer:wr0ng@{host}", "--bundle", bundle, env=noisy) as watching:
        watching.expect("disconnected")
    assert "wr0ng" not in "".join(watching.output)
    with Watching(
        f"{scheme}://viewer@{host}", "--bundle", bundle, env=noisy | {"EDGE_CAMERA_PASSWORD": PASSWORD}
    ) as watching:
        watching.expect("connected")
    assert "s3cret" not in "".join(watching.output)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, "closed pipe"])
def test_it_ends_during_a_stall_and_finishes_its_video(bundle, camera, ending, tmp_path):
    arguments = (camera.address, "--bundle", bundle, "--timeout", "60", "--save-video", tmp_path / "out.mp4")
    with subprocess.Popen(command("edge-run", "watch", *arguments), stdout=subprocess.PIPE) as process:
        try:
            next(line for line in process.stdout if b"tag_on" in line)
            camera.stall()
            process.stdout.close() if ending == "closed pipe" else process.send_signal(ending)
            assert process.wait(PROMPTLY) == 0
        finally:
            process.kill()
    assert cv2.VideoCapture(str(tmp_path / "out.mp4")).read()[0]
