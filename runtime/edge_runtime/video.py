"""Video through PyAV, which the camera extra brings."""

from typing import Any

import av
import numpy as np

from edge_runtime.pictures.arrays import Pixels

# A playlist among the files must not make FFmpeg fetch anything, or read other files.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,h264,hevc,m4v,mjpeg,gif,ivf,yuv4mpegpipe,dhav,dv,mxf,nut"
FAULTS = (av.FFmpegError, IndexError, OSError, ValueError)


def open_file(path: str) -> Any:
    return av.open(
        f"file:{path}",
        options={"protocol_whitelist": "file", "format_whitelist": _CONTAINERS},
        metadata_errors="replace",
    )


def only_video(container: Any) -> Any:
    """Its first video stream. Each further decoder thread would hold a frame back."""
    stream = container.streams.video[0]
    stream.thread_count = 1
    return stream


class Converter:
    """From decoded frames to upright pixels, each at its own size."""

    def __init__(self) -> None:
        self._reformatter = av.video.reformatter.VideoReformatter()

    def __call__(self, frame: Any) -> Pixels:
        rgb = self._reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        return Pixels(np.rot90(rgb, round(frame.rotation / 90)), "rgb")
