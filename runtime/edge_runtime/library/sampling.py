"""A few frames of a video as pictures, within the memory budget."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from edge_runtime import video
from edge_runtime.errors import ImageError, PassingFault
from edge_runtime.library import timelines
from edge_runtime.pictures.budget import MAX_PIXELS, decoding_budget
from edge_runtime.pictures.decoding import Need, Picture, decode, wanted_size

# A key frame stands in for a frame that follows it by less than this share of the length.
_NEAR = 0.025
# The room that is asked for at first: enough for eight 10-bit frames in the decoder, and more of 8 bits.
_USUAL_BYTES_A_PIXEL, _USUAL_BYTES = 32, 16 << 20
# Beside its samples, each frame in a decoder has motion vectors. A full-size still is in RGB twice for a moment.
_MOTION_BYTES_A_PIXEL, _RGB_BYTES_A_PIXEL = 0.6, 7
# The levels of H.264 and HEVC allow a decoder no more of their largest frames than this.
_USUAL_FRAMES = 6
# The EXIF orientation for each number of quarter turns anticlockwise.
_TURNS = (None, 8, 3, 6)


@dataclass(frozen=True)
class Job:
    path: str
    places: Sequence[float]
    """Where the frames are taken, as shares of the length. The first is the still."""
    need: Need
    still_need: Need | None
    """If given, the still meets it, and keeps all its pixels for `at_scale`."""


class _OutOfRoom(Exception):
    """The video takes more memory than was set aside for it."""


@contextmanager
def sampled(job: Job, stated_pixels: int) -> Iterator[tuple[list[Picture], float]]:
    """The pictures and the video's length in seconds. The list is emptied when its room is given back.

    Only decoding shows what a video takes. So one that outgrows the usual room starts again with the whole budget.
    """
    budget = decoding_budget()
    usual = _USUAL_BYTES + _USUAL_BYTES_A_PIXEL * stated_pixels
    attempts = [(usual, min(usual // _USUAL_BYTES_A_PIXEL, MAX_PIXELS))] if usual < budget.total else []
    for room, allowed in [*attempts, (budget.total, video.most_pixels())]:
        with budget.holding(room):
            try:
                pictures, seconds = _sample(job, room, allowed)
            except video.FrameTooLarge:
                if allowed >= MAX_PIXELS:
                    raise
                continue
            except _OutOfRoom:
                continue
            try:
                yield pictures, seconds
            finally:
                if job.still_need:
                    pictures.clear()
            return
    raise PassingFault(f"decoding it takes more than the {budget.total >> 20} MB that this device can spare")


def _sample(job: Job, room: int, allowed: int) -> tuple[list[Picture], float]:
    found = None
    with suppress(timelines.SeekFailed):
        found = _take(job, room, allowed, may_seek=True)
    taken, seconds = found or _take(job, room, allowed, may_seek=False)
    return [one if isinstance(one, Picture) else _still(one, job.still_need) for one in taken], seconds


def _take(job: Job, room: int, allowed: int, may_seek: bool) -> tuple[list[Picture | video.Frame], float]:
    """A still that keeps its pixels stays a frame, to be converted once the decoder's memory is free."""
    taken: dict[float, Picture | video.Frame] = {}
    with video.open_file(job.path) as container:
        is_seeking = may_seek and timelines.is_seekable(container)
        timeline = timelines.Seeking(container) if is_seeking else timelines.Measured(job.path, container)
        meter = _Meter(room)
        player = _Player(video.Decoder(video.main_stream(container), allowed), timeline, meter)
        places = sorted(job.places)
        for place, frame in player.frames_at(places):
            if job.still_need and place == job.places[0]:
                taken[place] = meter.keep_still(frame.in_8_bits())
            else:
                taken[place] = _picture(frame, job.need, meter)
            del frame  # So that the decoder can use its buffer again.
    if len(taken) < len(places) and is_seeking:
        raise timelines.SeekFailed
    if job.places[0] not in taken:
        raise ImageError("the video is cut short or damaged" if taken else "the video has no pictures")
    return [taken[place] for place in job.places if place in taken], timeline.seconds


def _picture(frame: video.Frame, need: Need, meter: "_Meter") -> Picture:
    width, height = size = wanted_size(need, *frame.size)
    meter.keep(_RGB_BYTES_A_PIXEL * width * height)
    picture = decode(video.Converter().image(frame, size), turn=_TURNS[frame.quarter_turns])
    return replace(picture, size=frame.size[::-1] if frame.quarter_turns % 2 else frame.size)


def _still(frame: video.Frame, need: Need | None) -> Picture:
    return decode(video.Converter().image(frame, frame.size), need, turn=_TURNS[frame.quarter_turns])


class _Meter:
    """Counts the memory that a video takes, and raises _OutOfRoom beyond `room`.

    A decoder uses its buffers again and again, so the addresses of its frames tell how many it has.
    """

    def __init__(self, room: int) -> None:
        self._room, self._kept, self._decoding = room, 0, 0.0
        self._buffers: set[int] = set()
        self._frame_bytes = 0.0

    def count(self, frame: video.Frame, waiting: int) -> None:
        """`waiting` is how many frames the decoder has made and not yet given out."""
        size = _bytes_of(frame)
        if size != self._frame_bytes:
            self._buffers, self._frame_bytes = set(), size
        if (address := frame.coded.planes[0].buffer_ptr) in self._buffers:
            return
        self._buffers.add(address)
        seen = len(self._buffers)
        # The waiting frames may have buffers of their own, unless that would make more than a usual decoder has.
        self._decoding = size * (seen + waiting if seen > _USUAL_FRAMES else min(seen + waiting, _USUAL_FRAMES))
        self._check(self._decoding)

    def keep(self, size: int) -> None:
        self._kept += size
        self._check(self._decoding)

    def keep_still(self, frame: video.Frame) -> video.Frame:
        """It is kept beside the decoder, and later beside its copies in RGB."""
        self.keep(sum(plane.buffer_size for plane in frame.coded.planes))
        self._check(_RGB_BYTES_A_PIXEL * frame.size[0] * frame.size[1])
        return frame

    def _check(self, size: float) -> None:
        if self._kept + size > self._room:
            raise _OutOfRoom


def _bytes_of(frame: video.Frame) -> float:
    coded = frame.coded
    return sum(plane.buffer_size for plane in coded.planes) + _MOTION_BYTES_A_PIXEL * coded.width * coded.height


class _Player:
    """Goes forward through a video. It decodes no frame twice, and none that a key frame lets it pass over."""

    def __init__(self, decoder: video.Decoder, timeline: timelines.Timeline, meter: _Meter) -> None:
        self._decoder, self._timeline, self._meter = decoder, timeline, meter
        self._newest = float("-inf")
        """The latest time of any packet that the decoder has had."""

    def frames_at(self, places: Sequence[float]) -> Iterator[tuple[float, video.Frame]]:
        """Each of those rising shares of the length, with its frame. Fewer, if the video ends too soon."""
        timeline = self._timeline
        times = [timeline.start + place * timeline.length for place in places]
        keys = [timeline.key_before(time) for time in times]  # In advance, since looking moves the file's position.
        frames: Iterator[video.Frame] = iter(())
        frame = None
        for place, time, key in zip(places, times, keys, strict=True):
            goal = key if time - key < _NEAR * timeline.length else time
            if key > self._newest:
                frame, frames = None, self._decoded(timeline.packets_for(time))
            while frame is None or not _reaches(frame, goal):
                frame = None  # So that the decoder can use its buffer again.
                frame = next(frames, None)
                if frame is None:
                    return
            yield place, frame

    def _decoded(self, packets: Iterator[Any]) -> Iterator[video.Frame]:
        self._decoder.forget()
        for packet in packets:
            if packet.pts is not None:
                self._newest = max(self._newest, float(packet.pts * packet.time_base))
            frames = self._decoder.decode(packet)
            while frames:
                self._meter.count(frames[0], self._decoder.delay)
                yield frames.pop(0)


def _reaches(frame: video.Frame, time: float) -> bool:
    """Whether it is on the screen at that time, or later."""
    coded = frame.coded
    return coded.pts is None or float((coded.pts + max(1, coded.duration or 0)) * coded.time_base) > time
