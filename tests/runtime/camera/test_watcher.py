import numpy as np
import pytest

from edge_runtime import Pixels
from edge_runtime.camera import Watcher
from edge_runtime.camera.tracks import Sighting, Tracker
from edge_runtime.errors import CallError

RED, BLUE = (255, 0, 0), (0, 0, 255)


def frame(colour):
    return Pixels(np.full((90, 160, 3), colour[::-1], np.uint8), "bgr")


def events(watcher, colours):
    found = [event for time, colour in enumerate(colours) for event in watcher.feed(frame(colour), time)]
    return [(event["time"], event["event"], event["tag"]) for event in found]


def test_several_frames_must_agree_and_skipped_ones_count(analyzer):
    colours = [RED] * 3 + [BLUE] * 2 + [RED] + [BLUE] * 3
    assert events(Watcher(analyzer), colours) == [(2, "tag_on", "Red"), (8, "tag_off", "Red"), (8, "tag_on", "Blue")]


def test_a_score_at_its_threshold_does_not_flicker(analyzer):
    assert len(events(Watcher(analyzer), ([(135, 0, 60)] * 4 + [(122, 0, 0)] * 4) * 5)) == 1


def test_noise_is_skipped_but_a_small_object_and_a_slow_fade_are_not(analyzer):
    watcher, random = Watcher(analyzer, per_frame=True), np.random.default_rng(0)

    def is_skipped(pixels):
        noisy = (pixels + random.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)
        return watcher.feed(Pixels(noisy, "rgb"))[0]["skipped"]

    scene = np.full((360, 640, 3), 100.0)
    assert [is_skipped(scene) for _ in range(5)] == [False, True, True, True, True]
    scene[100:130, 200:230] = 160
    assert not is_skipped(scene)
    assert not all(is_skipped(scene + level) for level in range(12))


def test_the_frame_rate_is_capped_even_if_the_clock_is_set_back(analyzer):
    watcher = Watcher(analyzer, fps=10, per_frame=True)
    assert sum(bool(watcher.feed(frame(RED), number / 25)) for number in [*range(100, 200), *range(100)]) == 80


def test_an_interruption_turns_tags_off_and_starts_afresh(analyzer):
    events(watcher := Watcher(analyzer), [RED] * 3)
    assert [(event["event"], event["tag"]) for event in watcher.interrupt()] == [("tag_off", "Red")]
    assert events(watcher, [RED] * 3) == [(2, "tag_on", "Red")]


def sighting(left, age):
    return Sighting((left, 0, 50, 60), None if age is None else np.eye(101)[age])


def reports(frames):
    tracker = Tracker(agree=3)
    found = [track.to_json() for sightings in frames for track in tracker.update(sightings, is_repeat=False)]
    return [(report["id"], report["age"]) for report in found]


def test_faces_are_followed_and_their_ages_pooled():
    frames = [
        [sighting(300 - 10 * step, 60), sighting(10 * step, age)] for step, age in enumerate([27, 30, 33, 31, 29])
    ]
    assert reports([*frames[:3], [], *frames[3:]]) == [(1, 60), (2, 30)]


def test_a_glimpse_is_no_face_and_a_small_face_gets_its_age_when_it_nears():
    assert reports([[sighting(0, 30)], [], [sighting(0, 30)], []] * 3) == []
    assert reports([[sighting(0, None)]] * 4 + [[sighting(0, 40)]]) == [(1, None), (1, 40)]


def test_somebody_else_in_the_same_place_is_a_new_face():
    assert reports([[sighting(0, 70)]] * 9 + [[sighting(0, 8)]] * 4) == [(1, 70), (2, 8)]


def test_a_zone_and_a_threshold(analyzer):
    frame = np.zeros((100, 200, 3), np.uint8)
    frame[50:, 150:] = (0, 140, 255)

    def tags(**options):
        return [event["tag"] for event in Watcher(analyzer, agree=1, **options).feed(Pixels(frame, "rgb"))]

    assert tags() == []
    assert sorted(tags(zone=(0.75, 0.5, 0.25, 0.5))) == ["Blue", "Green"]
    assert tags(zone=(0.75, 0.5, 0.25, 0.5), thresholds={"green": 0.9}) == ["Blue"]
    for options in ({"zone": (0.9, 0, 0.2, 1)}, {"thresholds": {"Untrained": 0.5}}, {"thresholds": {"Red": 2}}):
        with pytest.raises(CallError):
            tags(**options)


def test_a_face_that_goes_is_reported_once():
    tracker, departures = Tracker(agree=2), []
    for sightings in [[Sighting((0, 0, 50, 50), None)]] * 3 + [[]] * 10:
        list(tracker.update(sightings, is_repeat=False))
        departures.append([track.number for track in tracker.departed])
    assert departures == [[]] * 9 + [[1]] + [[]] * 3


@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
def test_numbers_must_be_finite(analyzer, number):
    zones = [(*(0, 0, 0.5, 0.5)[:at], number, *(0, 0, 0.5, 0.5)[at + 1 :]) for at in range(4)]
    for options in ({"fps": number}, {"agree": number}, *({"zone": zone} for zone in zones)):
        with pytest.raises(CallError):
            Watcher(analyzer, **options)
    with pytest.raises(CallError, match="finite"):
        Watcher(analyzer).feed(frame(RED), number)


def test_a_zone_of_a_few_pixels_is_refused(analyzer):
    with pytest.raises(CallError, match="the zone is 0 × 90 pixels"):
        Watcher(analyzer, zone=(0.25, 0, 0.005, 1)).feed(frame(RED))
