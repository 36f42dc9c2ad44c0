"""Video through PyAV, which the camera extra brings."""

import errno
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
from PIL import Image

from edge_runtime.errors import ImageError, PassingFault
from edge_runtime.pictures import hdr
from edge_runtime.pictures.arrays import Pixels
from edge_runtime.pictures.budget import MAX_PIXELS, check_pixels, decoding_budget

# A playlist among the files must not make FFmpeg fetch anything, or read other files.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,h264,hevc,m4v,mjpeg,gif,ivf,yuv4mpegpipe,dhav,dv,mxf,nut"
FAULTS = (av.FFmpegError, IndexError, OSError, ValueError)
# Many decoders return a bare -1 for damage, which reads as EPERM.
_DAMAGE = (av.InvalidDataError, av.ArgumentError, av.error.PermissionError)
# A decoder may make three 10-bit frames before it gives out the first.
_LEAST_BYTES_A_PIXEL = 12
# No real format's pixels are further from square.
_MOST_STRETCH = 3


class FrameTooLarge(ImageError):
    """A decoder was given a frame of more pixels than it was allowed, and made no room for it."""


def open_file(path: str) -> Any:
    """No decoder is allowed meanwhile, or FFmpeg would decode a few frames to study them, whatever their size."""
    return av.open(
        f"file:{path}",
        options={"protocol_whitelist": "file", "format_whitelist": _CONTAINERS, "codec_whitelist": "none"},
    )


def main_stream(container: Any) -> Any:
    """Its first video stream that is not cover art. Raises IndexError if it has none."""
    streams = [one for one in container.streams.video if not one.disposition & av.stream.Disposition.attached_pic]
    return streams[0]


def stated_pixels(stream: Any) -> int:
    """Of a frame, by the container's word, or 0. Raises ImageError beyond the limit, or this device's memory."""
    if stream.codec_context is None:
        raise ImageError("the video is in a format that FFmpeg cannot decode")
    width, height = stream.codec_context.width, stream.codec_context.height
    check_pixels(width, height)
    decoding_budget().check(_LEAST_BYTES_A_PIXEL * width * height)
    return width * height


def most_pixels() -> int:
    """Of a frame on this device."""
    return min(MAX_PIXELS, decoding_budget().total // _LEAST_BYTES_A_PIXEL)


@dataclass(frozen=True)
class Frame:
    coded: Any
    """PyAV's frame."""
    size: tuple[int, int]
    """Its width and height with square pixels, before any rotation."""

    @property
    def quarter_turns(self) -> int:
        """How often it must be turned anticlockwise to be upright."""
        return round(self.coded.rotation / 90) % 4

    def in_8_bits(self) -> "Frame":
        """A deeper frame as a copy of half its size, which holds none of its decoder's buffers."""
        if self.coded.format.is_rgb or self.coded.format.components[0].bits <= 8:
            return self
        return Frame(
            av.video.reformatter.VideoReformatter().reformat(self.coded, format="yuv420p", threads=1), self.size
        )


class Decoder:
    """Decodes a stream's packets, and holds its frames to `allowed` pixels whatever the container says."""

    def __init__(self, stream: Any, allowed: int) -> None:
        stated_pixels(stream)
        self._codec, self._allowed, self._stated_shape = stream.codec_context, allowed, stream.sample_aspect_ratio
        self._codec.options = {"max_pixels": str(allowed)}
        self._codec.thread_count = 1  # Each further thread would hold a frame back.

    def decode(self, packet: Any) -> list[Frame]:
        """The frames that are ready after it. A damaged packet costs its own frame, and no more."""
        frames, is_refused = [], False
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError as error:
            # dav1d has an error of its own for a size that it refuses. The others forget the size that they had.
            is_refused = error.errno == errno.ERANGE or (error.errno == errno.EINVAL and not self._codec.width)
            if not is_refused and self._pixels() <= self._allowed:
                self._pass_over(error)
        if is_refused or self._pixels() > self._allowed:
            raise FrameTooLarge(f"the picture is too large: its frames exceed {self._allowed:,} pixels")
        return [Frame(frame, self._shown_size(frame)) for frame in frames]

    @property
    def delay(self) -> int:
        """How many frames it holds back, to give them out in the order in which they are shown."""
        return self._codec.reorder_depth

    def forget(self) -> None:
        """Call before a packet that does not follow the last."""
        self._codec.flush_buffers()

    def _pixels(self) -> int:
        return self._codec.width * self._codec.height

    def _pass_over(self, error: Exception) -> None:
        """Raises unless it is the packet's fault."""
        # H.264's decoder reports a failed allocation as damage, so room for a frame is asked for again.
        if isinstance(error, MemoryError) or not _can_allocate(_LEAST_BYTES_A_PIXEL * self._pixels()):
            raise PassingFault("there is not enough memory to decode it")
        if not isinstance(error, _DAMAGE):
            raise error

    def _shown_size(self, frame: Any) -> tuple[int, int]:
        shape = self._stated_shape or self._codec.sample_aspect_ratio or 1
        stretch = shape if 1 / _MOST_STRETCH <= shape <= _MOST_STRETCH else 1
        return max(1, round(frame.width * stretch)), frame.height


def _can_allocate(size: int) -> bool:
    try:
        np.empty(size, np.uint8)  # Never written to, so it takes none.
    except MemoryError:
        return False
    return True


class Converter:
    """From decoded frames to RGB, with square pixels."""

    def __init__(self) -> None:
        self._reformatter = av.video.reformatter.VideoReformatter()

    def pixels(self, frame: Frame) -> Pixels:
        """Upright and tone-mapped, at its full size."""
        rgb, colour = self._rgb(frame, frame.size), _hdr_colour(frame)
        if colour:
            rgb = np.asarray(Image.fromarray(rgb).filter(hdr.video_filter(*colour)))
        return Pixels(np.rot90(rgb, frame.quarter_turns), "rgb")

    def image(self, frame: Frame, size: tuple[int, int]) -> Image.Image:
        """For `decode`, which is left to turn it, and tone-maps only the pixels that a job needs."""
        image = Image.fromarray(self._rgb(frame, size))
        image.info[hdr.CODED_COLOUR] = _hdr_colour(frame)
        return image

    def _rgb(self, frame: Frame, size: tuple[int, int]) -> np.ndarray:
        return self._reformatter.reformat(frame.coded, *size, "rgb24", threads=1).to_ndarray()


def _hdr_colour(frame: Frame) -> tuple[int, int] | None:
    """Its primaries and transfer function, if that is PQ or HLG."""
    transfer = frame.coded.color_trc
    return (frame.coded.color_primaries, transfer) if transfer in hdr.HDR_TRANSFERS else None
