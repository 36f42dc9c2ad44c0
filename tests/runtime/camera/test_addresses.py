"""The parser of a camera's address, alone. Nothing here connects to one."""

import contextlib
from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.camera.sources import SourceError, VideoSource


@pytest.mark.parametrize(
    ("text", "password", "target"),
    [
        ("rtsp://me:p@ss%23w%2Frd@cam:554/a?b=c", None, "rtsp://me:p%40ss%23w%2Frd@cam:554/a?b=c"),
        ("RTSP://me:p%40ss@cam/a", None, "rtsp://me:p%40ss@cam/a"),
        ("rtsp://me@[::1]/a", "100%", "rtsp://me:100%25@[::1]/a"),
        ("rtsp://me@cam/user=me@home", "p/w", "rtsp://me:p%2Fw@cam/user=me@home"),
        ("rtsp://me@home.example:%ff@cam/a", None, "rtsp://me%40home.example:%FF@cam/a"),
        ("rtsp://me@cam:554/user=me@home", "pw", "rtsp://me:pw@cam:554/user=me@home"),
        ("rtsp://admin:1234%2F5@cam", None, "rtsp://admin:1234%2F5@cam"),
        ("http://cam/a@b", None, "http://cam/a@b"),
        ("http://cam:8080/a%40b", None, "http://cam:8080/a%40b"),
    ],
)
def test_addresses(text, password, target):
    assert VideoSource.parse(text, password).target == target


@given(
    st.sampled_from(["rtsp://me:{}@cam/a", "rtsp:/me:{}@cam", "me:{}@cam", "ftp://me:{}@cam", "http://cam/?pwd={}"]),
    st.text("@:/?#% 1a", max_size=3),
    st.text("@:/?#% 1a", max_size=3),
)
def test_a_password_is_never_shown(template, before, after):
    try:
        shown = repr(VideoSource.parse(template.format(f"{before}SECRET{after}")))
    except SourceError as error:
        shown = str(error)
    assert "SECRET" not in shown


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://admin:pw@cam.example/user=me@other.example",
        "rtsp://admin:pw@cam.example?user=me@other.example/a",
        "rtsp://admin:p/w@cam.example/a",
        "rtsp://admin:1234/5@cam",
        "rtsp://me@home.example:1234/5@cam/a",
        "rtsp://office/admin:pw@cam/a",
        "http://cam:8080/a@b",
        "rtsp://admin:12#w@cam.example/a",
        "rtsp://admin:p@ss#w/rd@cam.example/a",
        "rtsp://admin:pw@cam.exam\tple/a",
    ],
)
def test_an_address_that_can_be_read_in_two_ways_is_refused(text):
    with pytest.raises(SourceError, match=r"Percent-encode.*%2F.*EDGE_CAMERA_PASSWORD"):
        VideoSource.parse(text)


@given(st.text("@:/?#[]\\. 1a", max_size=6), st.lists(st.sampled_from([*"@:/?#=", "other.example"]), max_size=5))
def test_a_password_goes_to_its_own_host_or_nowhere(password, pieces):
    path = "".join(pieces)
    given_apart = urlsplit(VideoSource.parse(f"rtsp://me@cam.example/{path}", password).target)
    assert (given_apart.hostname, unquote(given_apart.password)) == ("cam.example", password)
    for secret in (f"a{password}", f"1{password}"):
        for written in (secret, quote(secret, safe="")):
            with contextlib.suppress(SourceError):
                target = urlsplit(VideoSource.parse(f"rtsp://me:{written}@cam.example/{path}").target)
                assert (target.hostname, unquote(target.password)) == ("cam.example", secret)


@pytest.mark.parametrize(("scheme", "longest"), [("rtsp", 127), ("http", 1023)])
def test_a_login_that_ffmpeg_would_cut_is_refused(scheme, longest):
    address, password = f"{scheme}://me@cam.example/a", "x" * (longest - len("me:"))
    assert password in VideoSource.parse(address, password).target
    for longer in (f"{password}x", f"{password[1:]}#"):
        with pytest.raises(SourceError, match=f"cuts them off at {longest}"):
            VideoSource.parse(address, longer)
