"""Saving annotated frames, as snapshots or as a video."""

import contextlib
import logging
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
from edge_runtime.pictures.drawing import annotate, save_new

log = logging.getLogger(__name__)
# The codec, its pixel format, and the options with which a file that is never finished plays up to its last second.
_FORMATS = {
    ".mp4": ("mpeg4", "yuv420p", {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}),
    ".mkv": ("mpeg4", "yuv420p", {"cluster_time_limit": "1000"}),
    ".avi": ("mjpeg", "yuvj420p", {}),
}
SPARE_BYTES = 200_000_000
"""Snapshots stop while the disk still has this much free."""


class Snapshots:
    """`limit` is in bytes, and counts what the folder already holds."""

    def __init__(self, folder: Path, limit: float | None) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._folder, self._limit, self._is_full = folder, limit, False
        self._used = self._measure()

    def _measure(self) -> int:
        return sum(path.stat().st_size for path in self._folder.glob("*.jpg") if path.is_file()) if self._limit else 0

    def save(self, image: Image.Image, name: str) -> Path | None:
        """None while there is no room. Events matter more than their pictures, so that is no error."""
        if self._limit and self._used >= self._limit:
            self._used = self._measure()  # Somebody may have made room.
        is_over = bool(self._limit and self._used >= self._limit)
        was_full, self._is_full = self._is_full, is_over or shutil.disk_usage(self._folder).free < SPARE_BYTES
        if not self._is_full:
            self._used += (path := save_new(image, self._folder, name)).stat().st_size
            return path
        if not was_full:
            log.warning(
                "%s: %s, so no more snapshots are saved",
                self._folder,
                "is at its limit" if is_over else "its disk is nearly full",
            )
        return None


class Video:
    """Each frame keeps its own time. Frames of another size than the first are fitted in, with bars."""

    def __init__(self, path: Path, fps: float) -> None:
        if path.suffix.lower() not in _FORMATS:
            raise EdgeError(f"{path}: the name must end in one of {', '.join(_FORMATS)}")
        if path.exists() or not path.parent.is_dir():
            raise EdgeError(f"{path}: {'exists already' if path.exists() else 'its folder does not exist'}")
        self._path, self._rate = path, Fraction(max(1, round(fps)) if fps else 60)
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
        if self._snapshots and notable:
            # A file's times count from 0, and a live source's from 1970.
            when = f"{time:010.3f}" if time < 1e8 else f"{datetime.fromtimestamp(time, UTC):%Y%m%d-%H%M%S.%f}"[:-3]
            if path := self._snapshots.save(image, f"{when}-{notable[0]['event']}"):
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
