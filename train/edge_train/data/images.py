"""The images of samples: checking them, finding their faces, and loading them as the device would."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from edge_runtime.errors import ImageError
from edge_runtime.faces import detector
from edge_runtime.faces.alignment import cut_frame
from edge_runtime.parallel import available_cpus, ordered_map
from edge_runtime.pictures.decoding import Picture, decode, short_side
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_train.data.lists import Sample
from edge_train.data.tables import ListError, Problems
from edge_train.models.face_detector import load_detector
from edge_train.models.hub import DownloadError
from edge_train.tasks.base import Task

T = TypeVar("T")
log = logging.getLogger(__name__)
_LARGEST_CROP = 512


@dataclass(frozen=True)
class Framing:
    """How the pictures of a face task show their faces."""

    crops: bool | None = None
    """Whether each picture is one aligned face. None: it is if nearly all are small and square."""
    detector: Path | None = None
    skip_faceless: bool = False


def in_parallel(function: Callable[[Sample], T], samples: Sequence[Sample], title: str) -> Iterable[T]:
    results = ordered_map(function, samples, available_cpus())
    return tqdm(results, title, len(samples), leave=False, unit="image", disable=None)


def prepare(samples: Sequence[Sample], task: Task, framing: Framing, size: int, problems: Problems) -> list[Sample]:
    """The samples, with their faces' frames where they need any. Raises all of `problems`, old and new."""

    def measure(sample: Sample) -> tuple[int, int]:
        try:
            return decode(sample.path, short_side(size)).size
        except ImageError as error:
            problems.add(sample.origin, sample.line, f"{sample.name}: {error}")
            return 0, 0

    sizes = list(in_parallel(measure, samples, "Checking images"))
    problems.raise_any()
    if not task.of_faces or framing.crops:
        return list(samples)
    if framing.crops is None:
        small_squares = sum(max(size) <= min(_LARGEST_CROP, 1.1 * min(size)) for size in sizes)
        if small_squares >= 0.9 * len(sizes):
            log.info("The pictures are small and square, so they count as face crops. If they are not: --photos")
            return list(samples)
    return _with_frames(samples, framing, size, problems)


def _with_frames(samples: Sequence[Sample], framing: Framing, size: int, problems: Problems) -> list[Sample]:
    try:
        faces = load_detector(framing.detector)
    except DownloadError as error:
        raise DownloadError(f"whole photos need the face detector (for face crops, pass --crops): {error}") from error

    def framed(sample: Sample) -> Sample:
        found, _ = faces.find(decode(sample.path, detector.NEED), size)
        return replace(sample, frame=found[0].frame) if found else sample

    results = list(in_parallel(framed, samples, "Finding faces"))
    faceless = [sample for sample in results if sample.frame is None]
    for sample in faceless:
        if not framing.skip_faceless:
            problems.add(sample.origin, sample.line, f"{sample.name}: no face found (--skip-faceless leaves these out)")
        elif sample.line:
            log.info("%s:%d: no face found in %s: left out", sample.origin, sample.line, sample.name)
    problems.raise_any()
    log.info("Using the largest face in each of %d of %d photos", len(results) - len(faceless), len(results))
    return [sample for sample in results if sample.frame is not None]


def load_picture(sample: Sample, preprocessing: Preprocessing) -> Picture:
    """With no shortcut taken: this is the reference that the device's shortcuts are held to."""
    frame = sample.frame
    need = preprocessing.need if frame is None else lambda *_: frame.scale_for(preprocessing.size)
    try:
        return decode(sample.path, need, shortcuts=False)
    except ImageError as error:
        raise ListError(f"{sample.origin}:{sample.line}: {sample.name}: {error}") from error


def load_pixels(sample: Sample, preprocessing: Preprocessing) -> np.ndarray:
    picture = load_picture(sample, preprocessing)
    return preprocessing(
        picture.image if sample.frame is None else cut_frame(picture, sample.frame, preprocessing.size)
    )


def pixel_batches(
    samples: Sequence[Sample], preprocessing: Preprocessing, title: str, batch_size: int = 16
) -> Iterator[np.ndarray]:
    pixels = iter(in_parallel(lambda sample: load_pixels(sample, preprocessing), samples, title))
    while batch := list(islice(pixels, batch_size)):
        yield np.stack(batch)
