"""Saving annotated frames, as snapshots or as a video."""

import contextlib
import logging
import math
import re
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from PIL import Image, ImageOps

from edge_runtime.camera.watcher import Event, Watcher
from edge_runtime.errors import EdgeError
from edge_runtime.pictures.arrays import Pixels
from edge_runtime.pictures.decoding import decode
from edge_runtime.pictures.drawing import annotate

log = logging.getLogger(__name__)
# The codec, its pixel format, and the options with which a file that is never finished plays up to its last second.
_FORMATS = {
    ".mp4": ("mpeg4", "yuv420p", {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}),
    ".mkv": ("mpeg4", "yuv420p", {"cluster_time_limit": "1000"}),
    ".avi": ("mjpeg", "yuvj420p", {}),
}
_HIGHEST_RATE = 1000  # Matroska counts time in milliseconds.
_SNAPSHOT_NAME = re.compile(r"(-?\d{5,}|\d{8}-\d{6})\.\d{3}-(tag_on|tag_off|face|face_left)(-\d+)?\.jpg")
SNAPSHOT_BYTES = 1_000_000_000
"""The default limit on a folder's snapshots."""
SPARE_BYTES = 200_000_000
"""Snapshots stop while the disk still has this much free."""


def _create_private(path: Path) -> None:
    """An empty file that only its owner can read. Raises FileExistsError."""
    path.touch(0o600, exist_ok=False)


class Snapshots:
    """A folder of events' pictures. `limit` is in bytes, and counts earlier snapshots too. None is ever deleted."""

    def __init__(self, folder: Path, limit: float | None) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._folder, self._limit = folder, limit or math.inf
        self._used = self._measure() if limit else 0
        self._last_obstacle: str | None = None

    def _measure(self) -> int:
        used = 0
        for path in self._folder.iterdir():
            if _SNAPSHOT_NAME.fullmatch(path.name):
                with contextlib.suppress(FileNotFoundError):  # Somebody is making room.
                    used += path.stat().st_size
        return used

    def save(self, image: Image.Image, time: float, event: str) -> Path | None:
        """None while it cannot be saved. Events matter more than their pictures, so that is no error."""
        path = None
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)  # It may have been deleted to make room.
            obstacle = self._lack_of_room()
            if obstacle is None:
                path = self._write(image, time, event)
        except OSError as error:
            obstacle = f"cannot be written ({error.strerror})"
        if obstacle and obstacle != self._last_obstacle:
            log.warning("%s: %s, so no snapshots are saved until that changes", self._folder, obstacle)
        self._last_obstacle = obstacle
        return path

    def _lack_of_room(self) -> str | None:
        if self._used >= self._limit:
            self._used = self._measure()  # Somebody may have made room.
        if self._used >= self._limit:
            return f"is at its limit of {self._limit / 1e6:g} MB"
        return "its disk is nearly full" if shutil.disk_usage(self._folder).free < SPARE_BYTES else None

    def _write(self, image: Image.Image, time: float, event: str) -> Path:
        # A file's times count from 0, and a live source's from 1970.
        when = f"{time:010.3f}" if time < 1e8 else f"{datetime.fromtimestamp(time, UTC):%Y%m%d-%H%M%S.%f}"[:-3]
        path, number = self._folder / f"{when}-{event}.jpg", 1
        while path.exists():
            number += 1
            path = self._folder / f"{when}-{event}-{number}.jpg"
        _create_private(path)
        try:
            with path.open("r+b") as file:
                image.save(file, "JPEG", quality=90)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        self._used += path.stat().st_size
        return path


class Video:
    """Each frame keeps its own time. Frames of another size than the first are fitted in, with bars."""

    def __init__(self, path: Path, fps: float) -> None:
        if path.suffix.lower() not in _FORMATS:
            raise EdgeError(f"{path}: the name must end in one of {', '.join(_FORMATS)}")
        if path.exists() or not path.parent.is_dir():
            raise EdgeError(f"{path}: {'exists already' if path.exists() else 'its folder does not exist'}")
        self._path, self._rate = path, Fraction(min(max(1, round(fps)), _HIGHEST_RATE) if fps else 60)
        self._container: Any = None
        self._stream: Any = None
        self._origin: float | None = None
        self._last = -1

    def skip_gap(self) -> None:
        """The time until the next frame, an outage, is cut."""
        self._origin = None

    def write(self, image: Image.Image, time: float) -> None:
        if self._origin is None or (time - self._origin) * self._rate < self._last - 1:  # Or the clock was set back.
            self._origin = time - float((self._last + 1) / self._rate)
        if (position := round((time - self._origin) * self._rate)) <= self._last:
            return
        with self._reporting():
            if self._container is None:
                self._start(image.size)
            if image.size != (size := (self._stream.width, self._stream.height)):
                image = ImageOps.pad(image, size)
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base, self._last = position, 1 / self._rate, position
            self._container.mux(self._stream.encode(frame))

    def _start(self, size: tuple[int, int]) -> None:
        codec, pixels, options = _FORMATS[self._path.suffix.lower()]
        _create_private(self._path)
        self._container = av.open(str(self._path.absolute()), "w", options={**options, "flush_packets": "1"})
        self._stream = self._container.add_stream(codec, self._rate, {"qmin": "3", "qmax": "4"})
        self._stream.width, self._stream.height, self._stream.pix_fmt, self._stream.thread_count = *size, pixels, 1

    def close(self) -> None:
        container, self._container = self._container, None
        if container is not None:
            with self._reporting(), container:
                container.mux(self._stream.encode(None))

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise EdgeError(
                f"{self._path}: cannot be written ({error.strerror}). What it holds so far can be played"
            ) from None


class Recorder:
    def __init__(self, watcher: Watcher, video: Video | None, snapshots: Snapshots | None) -> None:
        self._watcher, self._video, self._snapshots = watcher, video, snapshots

    def add(self, frame: Pixels, time: float, events: list[Event]) -> None:
        """Events that get a snapshot gain a `snapshot` field with its path."""
        notable = [event for event in events if event["event"] != "frame"] if self._snapshots else []
        if not notable and not self._video:
            return
        image = decode(frame).image
        tracks = [track for track in self._watcher.tracker.tracks if track.number and not track.missed]
        boxes = [(track.box, f"{face.age:.0f}" if (face := track.face) else "") for track in tracks]
        annotate(image, self._watcher.tags.on, boxes)
        if self._snapshots and notable and (path := self._snapshots.save(image, time, notable[0]["event"])):
            for event in notable:
                event["snapshot"] = str(path)
        if self._video:
            self._video.write(image, time)

    def interrupt(self) -> None:
        if self._video:
            self._video.skip_gap()

    def close(self) -> None:
        if self._video:
            self._video.close()
