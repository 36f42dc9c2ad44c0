"""Saving annotated frames, as snapshots or as a video."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from PIL import Image

from edge_runtime.camera.opencv import cv2
from edge_runtime.camera.watcher import Event, Watcher
from edge_runtime.errors import EdgeError
from edge_runtime.pictures.decoding import Pixels, decode
from edge_runtime.pictures.drawing import annotate, save_new

_CODECS = {".mp4": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
# A longer gap between frames, such as an outage, is cut from the video.
_LONGEST_GAP = 2.0


class Recorder:
    def __init__(self, watcher: Watcher, video: Path | None, snapshots: Path | None, fps: float) -> None:
        if video and video.suffix.lower() not in _CODECS:
            raise EdgeError(f"{video}: the name must end in one of {', '.join(_CODECS)}")
        if video and (video.exists() or not video.parent.is_dir()):
            raise EdgeError(f"{video}: {'exists already' if video.exists() else 'its folder does not exist'}")
        if snapshots:
            snapshots.mkdir(0o700, parents=True, exist_ok=True)
        self._watcher, self._video, self._snapshots, self._fps = watcher, video, snapshots, fps or 25
        self._writer: cv2.VideoWriter | None = None
        self._size, self._written_until = (0, 0), 0.0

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
            path = save_new(image, self._snapshots, f"{when}-{notable[0]['event']}")
            for event in notable:
                event["snapshot"] = str(path)
        if self._video:
            self._write(self._video, image, time)

    def _write(self, video: Path, image: Image.Image, time: float) -> None:
        if self._writer is None:
            codec, self._size = cv2.VideoWriter.fourcc(*_CODECS[video.suffix.lower()]), image.size
            self._writer = cv2.VideoWriter(str(video.absolute()), cv2.CAP_FFMPEG, codec, self._fps, self._size)
            if not self._writer.isOpened():
                raise EdgeError(f"{video}: cannot be written")
        if abs(time - self._written_until) > _LONGEST_GAP:
            self._written_until = time
        pixels = cv2.cvtColor(np.asarray(image.resize(self._size)), cv2.COLOR_RGB2BGR)
        while self._written_until < time + 0.5 / self._fps:  # Repeats or drops frames to play at the real speed.
            self._writer.write(pixels)
            self._written_until += 1 / self._fps

    def close(self) -> None:
        if self._writer:
            self._writer.release()
