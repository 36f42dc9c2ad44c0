"""Frames from a file, a device or a stream, through OpenCV."""

import logging
import queue
import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass

from edge_runtime.camera.opencv import cv2
from edge_runtime.camera.sources import SourceError, VideoSource
from edge_runtime.camera.watcher import Pace
from edge_runtime.pictures.decoding import Pixels

log = logging.getLogger(__name__)
STALL_SECONDS = 8.0
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 10.0
# A connection that lasted this long starts the back-off afresh.
_SETTLED_SECONDS = 2.0


@dataclass(frozen=True)
class Connection:
    is_up: bool
    time: float
    reason: str = ""


def _open(source: VideoSource, stall_seconds: float = STALL_SECONDS) -> "cv2.VideoCapture":
    if source.kind == "device":
        return cv2.VideoCapture(source.target, cv2.CAP_V4L2)
    # Timeouts work only here, not through set(). Each further decoder thread would hold a frame back.
    timeout = round(1000 * stall_seconds)
    settings = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, timeout, cv2.CAP_PROP_READ_TIMEOUT_MSEC, timeout]
    return cv2.VideoCapture(source.target, cv2.CAP_FFMPEG, [*settings, cv2.CAP_PROP_N_THREADS, 1])


def file_frames(source: VideoSource, fps: float = 0) -> Iterator[tuple[Pixels, float]]:
    """Frames with the file's own times, at most `fps` a second. The others are not even converted to BGR."""
    capture, pace, last = _open(source), Pace(fps), None
    try:
        rate = capture.get(cv2.CAP_PROP_FPS) if capture.get(cv2.CAP_PROP_FPS) > 0 else 25
        while capture.grab():
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            last = stamp if last is None or stamp > last else last + 1 / rate  # Bare H.264 has no times.
            if pace.admits(last) and (frame := capture.retrieve()[1]) is not None:
                yield Pixels(frame, "bgr"), last
        if last is None:
            raise SourceError(f"{source.name}: not a video that can be read")
        if (duration := capture.get(cv2.CAP_PROP_FRAME_COUNT) / rate) > last + 2:
            log.warning("%s: its pictures end at %.1f s of %.1f s. It may be cut short", source.name, last, duration)
    finally:
        capture.release()


def live_frames(
    source: VideoSource, fps: float = 0, stall_seconds: float = STALL_SECONDS
) -> Generator[tuple[Pixels, float] | Connection, None, None]:
    """Without end: each change of the connection, and whenever the caller is ready, the next frame to arrive."""
    if source.kind == "device":
        probe = _open(source)
        is_camera = probe.isOpened()
        probe.release()
        if not is_camera:
            raise SourceError(f"{source.name}: cannot be opened as a camera. Is it in use, or closed to this user?")
    reader, is_up = _Reader(source, fps, stall_seconds), None
    reader.start()
    try:
        while True:
            reader.wanted.set()
            try:
                item = reader.items.get(timeout=stall_seconds + 2)
            except queue.Empty:
                if time.monotonic() - reader.last_frame < stall_seconds:
                    continue  # A low frame-rate cap.
                item = Connection(False, time.time(), "no frames")  # Not everything that blocks obeys the timeouts.
            if isinstance(item, Connection):
                if is_up is not False:
                    yield item
                is_up = False
                continue
            if not is_up:
                yield Connection(True, item[1])
            is_up = True
            yield item
    finally:
        reader.stopping.set()


class _Reader(threading.Thread):
    """Decodes every frame as it arrives, so that none waits in a buffer, and hands one over only on request."""

    def __init__(self, source: VideoSource, fps: float, stall_seconds: float) -> None:
        super().__init__(name="edge-capture", daemon=True)
        self.items: queue.SimpleQueue[tuple[Pixels, float] | Connection] = queue.SimpleQueue()
        self.wanted, self.stopping = threading.Event(), threading.Event()
        self.last_frame = time.monotonic()
        self._source, self._pace, self._stall_seconds = source, Pace(fps), stall_seconds

    def run(self) -> None:
        delay = _FIRST_RETRY
        while not self.stopping.is_set():
            capture = _open(self._source, self._stall_seconds)
            opened = time.monotonic()
            try:
                reason = self._read(capture) if capture.isOpened() else "cannot connect: check the address and password"
            except cv2.error:
                reason = "the decoder failed"  # Its own message could hold the address.
            self.items.put(Connection(False, time.time(), reason))
            capture.release()
            if self.last_frame - opened > _SETTLED_SECONDS:
                delay = _FIRST_RETRY
            self.stopping.wait(delay)
            delay = min(2 * delay, _LONGEST_RETRY)

    def _read(self, capture: "cv2.VideoCapture") -> str:
        while not self.stopping.is_set():
            asked = time.monotonic()
            grabbed = capture.grab()
            # After a timeout OpenCV reports success, with an old frame from the decoder.
            if time.monotonic() - asked > 0.95 * self._stall_seconds:
                return "stalled"
            if not grabbed:
                return "the stream ended"
            self.last_frame, now = time.monotonic(), time.time()
            if (
                self.wanted.is_set()
                and self._pace.admits(self.last_frame)
                and (frame := capture.retrieve()[1]) is not None
            ):
                self.wanted.clear()
                self.items.put((Pixels(frame, "bgr"), now))
        return "stopped"
