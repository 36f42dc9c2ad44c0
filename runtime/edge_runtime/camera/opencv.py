"""OpenCV, set up for capture. Importing this changes the process, so only capture and recording do."""

import os

# FFmpeg and OpenCV log whole addresses, passwords included. They read these once, when they first log.
os.environ.pop("OPENCV_FFMPEG_DEBUG", None)
os.environ.update(OPENCV_FFMPEG_LOGLEVEL="-8", OPENCV_LOG_LEVEL="SILENT")

import cv2

cv2.setNumThreads(1)

__all__ = ["cv2"]
