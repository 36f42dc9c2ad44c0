"""The right frames of a video, as a player shows them."""

import contextlib
import importlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime import ImageError
from edge_runtime.library import scan, search
from edge_runtime.library.videos import read_clip
from edge_runtime.pictures.decoding import short_side
from support import clips

pytest.importorskip("av")
ONE_KEY_FRAME = ("-c:v", "libx264", "-x264-params", "keyint=9999:scenecut=0")
SOME_KEY_FRAMES = ("-c:v", "libx264", "-x264-params", "keyint=70:scenecut=0:open-gop=1")
KINDS = {
    "one key frame.mp4": ONE_KEY_FRAME,
    "some key frames.mp4": SOME_KEY_FRAMES,
    "hevc.mov": ("-c:v", "libx265", "-x265-params", "keyint=90:scenecut=0:log-level=0"),
    "one key frame.mts": ONE_KEY_FRAME,
    "some key frames.m2ts": SOME_KEY_FRAMES,
    "late clock.mts": (*SOME_KEY_FRAMES, "-output_ts_offset", "5000"),
    "wrapping clock.mts": (*SOME_KEY_FRAMES, "-output_ts_offset", "95438"),
    "program stream.mpg": ("-c:v", "mpeg2video", "-bf", "2", "-g", "100"),
    "no times.avi": SOME_KEY_FRAMES,
    "indexed.mkv": SOME_KEY_FRAMES,
    "windows.wmv": ("-g", "100"),
    "piped.mkv": (*ONE_KEY_FRAME, "-f", "matroska"),
    "piped.webm": ("-c:v", "libvpx", "-f", "webm"),
    "piped.avi": ("-g", "100", "-f", "avi"),
    "piped fragments.mp4": (*SOME_KEY_FRAMES, "-movflags", "frag_keyframe+empty_moov", "-f", "mp4"),
    "piped bare stream.mp4": (*SOME_KEY_FRAMES, "-f", "h264"),
}


def colours(clip):
    return "".join("RGB"[np.argmax(frame.image.getpixel((4, 4)))] for frame in clip.frames)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return {name: clips.scenes(folder / name, *KINDS[name], piped=name.startswith("piped")) for name in KINDS}


@pytest.mark.parametrize("name", KINDS)
def test_frames_come_from_their_places(made, name):
    clip = read_clip(made[name], short_side(16))
    assert (colours(clip), clip.seconds) == ("BGGGG", pytest.approx(8, abs=0.15))
    assert colours(read_clip(made[name], short_side(16), 1)) == "B"


@pytest.mark.parametrize("name", [name for name in KINDS if name.endswith(("ts", ".mpg"))])
def test_a_large_mpeg_stream_is_searched_and_not_read_through(made, name, monkeypatch):
    timelines = importlib.import_module("edge_runtime.library.timelines")
    monkeypatch.setattr(timelines, "_MOST_CHECKED_BYTES", 0)
    monkeypatch.setattr(timelines, "Measured", None)
    assert colours(read_clip(made[name], short_side(16))) == "BGGGG"


def test_the_tags_and_the_length_reach_the_index(analyzer, made, tmp_path, index):
    for name in ("one key frame.mp4", "one key frame.mts", "piped.mkv"):
        (tmp_path / name).write_bytes(made[name].read_bytes())
    assert scan(analyzer, tmp_path, index).processed == 3
    assert [(list(row.tags), row.duration) for row in search(index)] == [(["Green"], pytest.approx(8))] * 3


def test_joined_recordings_count_whole(made, tmp_path):
    red = clips.plain(tmp_path / "red.mts", "64x48", *ONE_KEY_FRAME, frames=150)
    (tmp_path / "joined.mts").write_bytes(made["one key frame.mts"].read_bytes() + red.read_bytes())
    clip = read_clip(tmp_path / "joined.mts", short_side(16))
    assert (colours(clip), clip.seconds) == ("GGBRR", pytest.approx(14, abs=0.15))


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9", "libaom-av1", "mpeg2video"])
def test_frames_may_grow_on_the_way_as_in_a_recorded_call(tmp_path, codec):
    quick = ("-c:v", codec, "-cpu-used", "8")
    clips.plain(tmp_path / "small.mkv", "64x48", *quick, frames=9)
    clips.plain(tmp_path / "large.mkv", "1280x720", *quick, frames=11, colour="blue")
    (tmp_path / "list").write_text("file small.mkv\nfile large.mkv\n")
    clips.ffmpeg("-f", "concat", "-i", tmp_path / "list", "-c", "copy", tmp_path / "call.mkv")
    clip = read_clip(tmp_path / "call.mkv", short_side(16))
    assert (colours(clip), clip.frames[0].size) == ("BRRBB", (1280, 720))


def test_sound_that_outlasts_the_pictures_moves_no_frame(made, tmp_path):
    for name in ("long.mp4", "long.mkv"):
        silence = ("-f", "lavfi", "-i", "anullsrc=r=8000:d=30")
        clips.ffmpeg("-i", made["some key frames.mp4"], *silence, "-c:v", "copy", "-c:a", "aac", tmp_path / name)
        assert colours(read_clip(tmp_path / name, short_side(16))) == "BGGGG"


def test_each_frame_of_a_slide_show_is_shown_for_its_whole_time(tmp_path):
    clips.ffmpeg("-i", clips.scenes(tmp_path / "a.mp4"), "-vf", "fps=1", *ONE_KEY_FRAME, tmp_path / "slides.mp4")
    assert colours(read_clip(tmp_path / "slides.mp4", short_side(16)))[:3:2] == "BG"
    assert colours(read_clip(clips.plain(tmp_path / "one.mp4", "64x48", frames=1), short_side(16))) == "RRRRR"


@pytest.mark.parametrize("name", ["a.mp4", "a.mts", "a.mkv", "a.mpg"])
def test_anamorphic_frames_are_stretched(tmp_path, name):
    codec = "mpeg2video" if name == "a.mpg" else "libx264"
    clip = clips.plain(tmp_path / name, "720x576", "-aspect", "16:9", "-c:v", codec, frames=25)
    (still,) = read_clip(clip, short_side(144), 1).frames
    assert (still.size, still.image.size) == ((1024, 576), (256, 144))


def test_a_frame_is_stretched_as_its_container_says_and_then_turned(tmp_path):
    stored = clips.plain(tmp_path / "stored.mp4", "64x48", "-vf", "drawbox=0:0:16:48:blue:fill")
    clips.ffmpeg("-i", stored, "-c", "copy", "-aspect", "2", "-metadata:s:v", "rotate=90", tmp_path / "a.mp4")
    (still,) = read_clip(tmp_path / "a.mp4", short_side(48), 1).frames
    assert still.size == still.image.size == (48, 96)
    assert still.image.getpixel((24, 90))[2] > 200


@pytest.mark.parametrize("kind", clips.HDR_TRANSFERS)
def test_hdr_is_tone_mapped(tmp_path, kind):
    for frame in read_clip(clips.hdr_clip(tmp_path / "a.mov", kind), short_side(32)).frames:
        assert clips.stripes_error(frame.image) <= 8


@pytest.mark.parametrize("kind", clips.HDR_TRANSFERS)
def test_a_face_is_cut_from_all_the_pixels_of_a_turned_hdr_still(tmp_path, kind):
    from edge_runtime.library.videos import open_clip

    stored = clips.hdr_clip(tmp_path / "stored.mov", kind)
    clips.ffmpeg("-i", stored, "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "a.mov")
    with open_clip(tmp_path / "a.mov", short_side(8), still_need=short_side(16)) as clip:
        assert clip.frames[0].image.size == (16, 32)
        whole = clip.frames[0].at_scale(1).image
    assert whole.size == (64, 128)
    assert clips.stripes_error(whole.rotate(-90, expand=True)) <= 10


@pytest.mark.parametrize("kind", clips.HDR_TRANSFERS)
def test_watch_sees_hdr_tone_mapped_and_pixels_square(tmp_path, kind):
    from edge_runtime.camera.capture import file_frames
    from edge_runtime.camera.sources import VideoSource

    clips.ffmpeg("-i", clips.hdr_clip(tmp_path / "stored.mov", kind), "-c", "copy", "-aspect", "3", tmp_path / "a.mov")
    ((frame, _),) = file_frames(VideoSource.parse(str(tmp_path / "a.mov")))
    assert clips.stripes_error(frame.array) <= 8
    assert frame.array.shape == (64, 192, 3)


def test_cover_art_is_not_a_video(tmp_path):
    cover = clips.plain(tmp_path / "cover.jpg", "64x48", frames=1)
    silence = ("-f", "lavfi", "-i", "anullsrc=d=1")
    clips.ffmpeg("-i", cover, *silence, "-c:v", "copy", "-disposition:v", "attached_pic", tmp_path / "song.mp4")
    with pytest.raises(ImageError, match="no pictures"):
        read_clip(tmp_path / "song.mp4", short_side(16))


@given(st.sampled_from(list(KINDS)), st.floats(0, 1), st.binary(min_size=1, max_size=4), st.booleans())
def test_damage_gives_frames_or_a_message(made, name, place, noise, is_cut):
    data = made[name].read_bytes()
    at, damaged = int(place * len(data)), made[name].with_stem("damaged")
    damaged.write_bytes(data[:at] + noise + (b"" if is_cut else data[at + len(noise) :]))
    with contextlib.suppress(ImageError):
        assert read_clip(damaged, short_side(16)).frames[0].image.mode == "RGB"


def test_a_title_that_is_not_utf_8_is_no_obstacle(tmp_path):
    path = clips.scenes(tmp_path / "old.mp4", "-metadata", "title=cafe")
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert colours(read_clip(path, short_side(16))) == "BGGGG"
