"""From frames to events."""

import math
import time as clock
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from edge_runtime.analyzer import Analyzer
from edge_runtime.camera.motion import ChangeDetector
from edge_runtime.camera.steady_tags import SteadyTags
from edge_runtime.camera.tracks import Sighting, Tracker
from edge_runtime.parallel import ordered_map
from edge_runtime.pictures.decoding import Picture, Pixels, decode
from edge_runtime.tasks.age import expected_age
from edge_runtime.tasks.album import ALBUM, Tags

Event = dict[str, Any]
_SEARCH_SIDE = 640  # Half the work of a photo's search. In 1080p it finds faces from about 55 pixels.
MIN_AGE_FACE = 40
"""Narrower faces, in the frame's pixels, are reported without an age."""


@dataclass(frozen=True)
class _Result:
    tags: Tags | None
    sightings: list[Sighting]


class Pace:
    """A frame-rate cap, by the frames' own times. A rate of 0 lets every frame through."""

    def __init__(self, fps: float) -> None:
        self._interval, self._due = 1 / fps if fps else 0.0, -math.inf

    def admits(self, time: float) -> bool:
        early = self._due - time
        if 1e-3 < early <= self._interval + 1e-3:  # Any earlier, and the clock has been set back.
            return False
        self._due = (self._due if abs(early) < self._interval else time) + self._interval
        return True


class Watcher:
    """Follows one camera, from one thread. Several watchers may share an Analyzer.

    `agree` frames in a row must agree before an event. `fps` caps the frames looked at. With `per_frame`, each of
    those also gives a `frame` event with its raw results.
    """

    def __init__(
        self, analyzer: Analyzer, *, ages: bool = False, agree: int = 3, fps: float = 0, per_frame: bool = False
    ) -> None:
        if agree < 1 or fps < 0:
            raise ValueError("agree must be at least 1, and fps at least 0")
        self._tagging = not ages or ALBUM.name in analyzer.bundle.models
        analyzer.load(tags=self._tagging, faces=ages)
        self._analyzer, self._ages, self._agree, self._per_frame = analyzer, ages, agree, per_frame
        self._pace, self.tracker = Pace(fps), Tracker(agree)
        self._forget()

    def _forget(self) -> None:
        model = self._analyzer.bundle.models.get(ALBUM.name)
        pairs = zip(model.labels, model.thresholds, strict=True) if model else ()
        self.tags = SteadyTags({label: limit for label, limit in pairs if limit is not None}, self._agree)
        self._changes, self._last = ChangeDetector(), _Result(None, [])
        self.tracker.tracks.clear()

    def feed(self, frame: Pixels, time: float | None = None) -> list[Event]:
        """The events that one frame causes. `time` is in seconds, by default the clock's."""
        time = clock.time() if time is None else time
        return self._events(self._infer(self._picture(frame)), time) if self._pace.admits(time) else []

    def feed_all(self, frames: Iterable[tuple[Pixels, float]]) -> Iterator[tuple[Pixels, float, list[Event]]]:
        """For a recording: the same events as `feed` gives, while the next frames are already being decoded."""
        jobs = ((frame, time, self._picture(frame)) for frame, time in frames if self._pace.admits(time))
        results = ordered_map(
            lambda job: (job[0], job[1], self._infer(job[2])), jobs, self._analyzer.threads, ahead=2, busy_caller=True
        )
        return ((frame, time, self._events(result, time)) for frame, time, result in results)

    def interrupt(self, time: float | None = None) -> list[Event]:
        """Call when the camera is lost. Nothing is known of the scene then, so every tag goes off."""
        now = round(clock.time() if time is None else time, 3)
        events = [{"event": "tag_off", "time": now, "tag": tag, "score": None} for tag in self.tags.on]
        self._forget()
        return events

    def _picture(self, frame: Pixels) -> Picture | None:
        """None if it is as good as the last one."""
        if not isinstance(frame, Pixels):
            raise TypeError('a frame needs its colour order: pass Pixels(array, "bgr") or Pixels(array, "rgb")')
        if not self._changes.has_changed(frame.checked()):
            return None
        return decode(frame, self._analyzer.need(tags=self._tagging, faces=self._ages, search_side=_SEARCH_SIDE))

    def _infer(self, picture: Picture | None) -> _Result | None:
        if picture is None:
            return None
        analyzer, sightings = self._analyzer, []
        tags = analyzer.answer(ALBUM, picture) if self._tagging else None
        if self._ages:
            found, picture = analyzer.find_faces(picture, _SEARCH_SIDE)
            for hit in found:
                if hit.width < MIN_AGE_FACE or not hit.shows_both_cheeks:
                    sightings.append(Sighting(hit.box(picture.size), None))
                elif face := analyzer.estimate(picture, hit):
                    sightings.append(Sighting(face.box, face.output))
        return _Result(tags, sightings)

    def _events(self, fresh: _Result | None, time: float) -> list[Event]:
        self._last = result = fresh or self._last
        scores, found = result.tags.scores if result.tags else {}, []
        if self._per_frame:
            frame = {"skipped": fresh is None, "tags": result.tags.tags if result.tags else [], "scores": scores}
            found.append(("frame", frame | ({"faces": list(map(_raw, result.sightings))} if self._ages else {})))
        for tag, is_on in self.tags.update(scores):
            found.append(("tag_on" if is_on else "tag_off", {"tag": tag, "score": scores[tag]}))
        found += [("face", track.to_json()) for track in self.tracker.update(result.sightings, fresh is None)]
        return [{"event": name, "time": round(time, 3), **fields} for name, fields in found]


def _raw(sighting: Sighting) -> dict[str, Any]:
    age = None if sighting.probabilities is None else round(float(expected_age(sighting.probabilities)), 2)
    return {"box": list(sighting.box), "age": age}
