"""How long a video is, and where in its file to start decoding for a given time. Nothing here decodes."""

import bisect
from collections.abc import Iterator
from itertools import chain, dropwhile
from typing import Any, Protocol

import av

from edge_runtime import video

# The clock of an MPEG stream can start again, as where recordings were joined. Only reading it all shows that.
_MOST_CHECKED_BYTES = 64 << 20
_LONGEST_PAUSE_SECONDS = 10


class SeekFailed(Exception):
    """The file cannot be searched by time, or its frames are not where its header says."""


class Timeline(Protocol):
    """Times are in seconds, on the clock of the packets' `pts`."""

    start: float
    length: float
    """Of the pictures."""
    seconds: float
    """Of the whole file, whose sound may go on for longer."""

    def key_before(self, time: float) -> float:
        """The time of the key frame from which the frame of that time is decoded."""

    def packets_for(self, time: float) -> Iterator[Any]:
        """The packets from that key frame on. The last is empty, and drains a decoder."""


def is_seekable(container: Any) -> bool:
    """Whether it states a length that can be taken on trust."""
    if not container.duration or container.format.flags & av.format.Flags.no_timestamps.value:
        return False
    return not _is_mpeg_stream(container) or container.size > _MOST_CHECKED_BYTES


def _is_mpeg_stream(container: Any) -> bool:
    """Whether it is of a format with no index, and with a clock that may start again."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


class Seeking:
    """The timeline that a file's header states. Its methods raise SeekFailed."""

    def __init__(self, container: Any) -> None:
        self._container, self._stream = container, video.main_stream(container)
        self.seconds = container.duration / 1e6
        self.start = float((self._stream.start_time or 0) * self._stream.time_base)
        self.length = float((self._stream.duration or 0) * self._stream.time_base) or self.seconds

    def key_before(self, time: float) -> float:
        return _seconds(next(self.packets_for(time)))

    def packets_for(self, time: float) -> Iterator[Any]:
        # Without an index, as in MPEG-TS, a seek lands between key frames. So it is tried ever further back.
        back = 0.0
        while True:
            goal = max(self.start - 1, time - back)
            packets = dropwhile(lambda packet: not packet.is_keyframe, self._packets_from(goal))
            key = next(packets, None)
            if key is not None and (_seconds(key) <= time or goal < self.start):
                return chain([key], packets)
            if goal < self.start:
                raise SeekFailed
            back = max(0.5, 2 * back)

    def _packets_from(self, time: float) -> Iterator[Any]:
        if not _is_mpeg_stream(self._container):  # MPEG is searched by the time of decoding, which starts earlier.
            time = max(time, self.start)
        try:
            self._container.seek(round(time / self._stream.time_base), stream=self._stream)
            for packet in self._container.demux(self._stream):
                if packet.pts is None:  # As in AVI. It is then out by a few frames at most.
                    packet.pts = packet.dts
                if packet.pts is None and packet.size:
                    raise SeekFailed
                yield packet
        except MemoryError:
            raise
        except av.FFmpegError:
            raise SeekFailed from None


class Measured:
    """The timeline that reading a file through gives. It needs no length, no index and no steady clock."""

    def __init__(self, path: str, container: Any) -> None:
        """`container` is the same file, just opened. Ask for its packets in the order of their times."""
        self._keys: list[float] = []
        self.start, end = float("inf"), float("-inf")
        with video.open_file(path) as copy:
            for packet in filter(lambda packet: packet.size, _steady_packets(copy)):
                time = _seconds(packet)
                if packet.is_keyframe and (not self._keys or time > self._keys[-1]):
                    self._keys.append(time)
                self.start, end = min(self.start, time), max(end, time + float(packet.duration * packet.time_base))
        if end < self.start:
            raise IndexError("no packets")
        self.seconds = self.length = round(end - self.start, 6)
        self._packets = _steady_packets(container)

    def key_before(self, time: float) -> float:
        count = bisect.bisect_right(self._keys, time)
        return self._keys[count - 1] if count else self.start

    def packets_for(self, time: float) -> Iterator[Any]:
        key = self.key_before(time)
        if key == self.start:
            return self._packets
        return dropwhile(lambda one: one.size and not (one.is_keyframe and _seconds(one) >= key), self._packets)


def _steady_packets(container: Any) -> Iterator[Any]:
    """Its video's packets, as far as they can be read, with times that are all there and never start again."""
    stream, is_mpeg_stream = video.main_stream(container), _is_mpeg_stream(container)
    step = max(1, round(1 / ((stream.guessed_rate or 25) * stream.time_base)))
    shift, end, previous = 0, 0, None
    for packet in _readable_packets(container, stream):
        stamp = packet.dts if packet.pts is None else packet.pts
        if is_mpeg_stream and packet.dts is not None:
            if previous is not None and not 0 <= (packet.dts - previous) * stream.time_base <= _LONGEST_PAUSE_SECONDS:
                shift = end - stamp
            previous = packet.dts
        packet.pts, packet.duration = end if stamp is None else stamp + shift, packet.duration or step
        end = max(end, packet.pts + packet.duration)
        yield packet
    drain = av.Packet()
    drain.time_base = stream.time_base
    yield drain


def _readable_packets(container: Any, stream: Any) -> Iterator[Any]:
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except av.InvalidDataError:
        return  # A recording that was cut off ends here.


def _seconds(packet: Any) -> float:
    return float(packet.pts * packet.time_base)
