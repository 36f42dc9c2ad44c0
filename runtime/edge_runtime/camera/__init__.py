"""Steady events from a camera. Watcher takes the caller's own frames; `capture` and `recording` need OpenCV."""

import os

from edge_runtime.camera.watcher import Event, Watcher

__all__ = ["Event", "Watcher"]

# FFmpeg and OpenCV log whole addresses, passwords included. They read these once, when they first log.
os.environ.pop("OPENCV_FFMPEG_DEBUG", None)
os.environ.update(OPENCV_FFMPEG_LOGLEVEL="-8", OPENCV_LOG_LEVEL="SILENT")
