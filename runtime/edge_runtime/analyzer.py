"""The Python API: a bundle on a device."""

import hashlib
import io
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from edge_runtime.bundle import PRECISIONS, Bundle
from edge_runtime.errors import BundleError, DeviceError, ImageError
from edge_runtime.faces import detector
from edge_runtime.faces.alignment import Frame, cut_frame
from edge_runtime.faces.screening import Screen
from edge_runtime.parallel import available_cpus, ordered_map
from edge_runtime.pictures.decoding import Need, Picture, Source, decode, like_a_photo, opened
from edge_runtime.results import Result
from edge_runtime.self_test import SelfTest, self_test
from edge_runtime.sessions import Session, candidates, provider_of
from edge_runtime.tasks.age import AGE, MIN_CONFIDENCE, SURE, Face, confidence
from edge_runtime.tasks.album import ALBUM, Tags
from edge_runtime.tasks.base import Answer, Task
from edge_runtime.tasks.classes import CLASS, Choice

log = logging.getLogger(__name__)
_MOST_GLIMPSES = 3


class Analyzer:
    """Tags pictures and estimates ages. One instance serves any number of threads.

    `threads` is all that `stream` uses, decoding included. The other methods work on their caller's thread.
    """

    def __init__(
        self,
        bundle: str | os.PathLike[str] = "bundle",
        *,
        device: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        thresholds: Mapping[str, float] | None = None,
    ) -> None:
        if precision not in ("auto", *PRECISIONS):
            raise ValueError(f"the precision must be auto or one of {', '.join(PRECISIONS)}, not {precision!r}")
        if threads is not None and threads < 1:
            raise ValueError("threads must be at least 1")
        self.bundle = Bundle.open(bundle).with_thresholds(thresholds or {})
        self.threads = threads or available_cpus()
        self._lock, self._screen = threading.Lock(), Screen.of(self.bundle.models.get(ALBUM.name))
        *hopeful, last = candidates(device)
        for candidate in hopeful:
            try:
                self._start(candidate, precision)
                return
            except DeviceError as error:
                log.warning("%s", error)
        self._start(last, precision)

    def _start(self, device: str, precision: str) -> None:
        """An accelerator counts as started once it has run each model, and given the answers that the export did."""
        provider, _ = provider_of(device)
        wanted = provider.precisions if precision == "auto" else (precision,)
        self.device, self._sessions = device, dict[str, Session]()
        self._precisions = dict.fromkeys(self.bundle.models, wanted)
        if provider.behind is None:
            return
        for task, model in self.bundle.models.items():
            for variant in (variant for variant in wanted if variant in model.variants):
                self._precisions[task] = (variant,)
                if (test := self.self_test(task)).passed:
                    break
                del self._sessions[model.variants[variant]]
            else:
                self.precision(task)
                found = f"{test.difference:.3f}, over the limit of {test.limit}"
                raise DeviceError(f"{device} gives other answers for the {test.precision} {task} model ({found})")
        if self.bundle.detector:
            self.detector.detect(np.zeros((32, 32, 3), np.uint8))

    def self_test(self, task: str) -> SelfTest:
        """One classifier, in the precision that is used."""
        return self_test(self.bundle, task, self.precision(task), self._session(self._file(task)))

    def predict(self, task: Task[Answer], source: Source) -> Answer:
        """Any task's answer for a picture as a whole."""
        return self.answer(task, decode(source, self.bundle.model(task.name).preprocessing.need))

    def tag(self, source: Source) -> Tags:
        return self.predict(ALBUM, source)

    def classify(self, source: Source) -> Choice:
        return self.predict(CLASS, source)

    def faces(self, source: Source) -> list[Face]:
        """Every face in a photo, largest first."""
        with opened(source) as data:
            return self.faces_in_picture(self.look(data, faces=True))

    def age_of_crop(self, source: Source) -> Face:
        """For a picture that is already one aligned face."""
        return self.predict(AGE, source)

    def analyze(
        self, source: Source, *, tags: bool = True, faces: bool = False, crops: bool = False, classes: bool = False
    ) -> Result:
        """Any of tags, faces and a class, from one decode. An unreadable picture gives a Result with an error."""
        try:
            with opened(source) as data:
                if crops:
                    rest = self.analyze(data, tags=tags, classes=classes) if tags or classes else Result(data)
                    return replace(rest, source=source, faces=[self.age_of_crop(data)])
                picture = self.look(data, tags=tags, faces=faces, classes=classes)
                found = self.answer(ALBUM, picture) if tags else None
                return Result(
                    source,
                    found,
                    self.faces_in_picture(picture, found) if faces else None,
                    choice=self.answer(CLASS, picture) if classes else None,
                )
        except ImageError as error:
            return Result(source, error=str(error))

    def stream(
        self,
        sources: Iterable[Source],
        *,
        tags: bool = True,
        faces: bool = False,
        crops: bool = False,
        classes: bool = False,
    ) -> Iterator[Result]:
        """`analyze` for each source, in order, in parallel and in bounded memory."""
        if isinstance(sources, str | bytes | bytearray | memoryview | io.IOBase):
            raise TypeError("stream takes several sources: pass a list")
        self.load(**(wanted := {"tags": tags, "faces": faces, "crops": crops, "classes": classes}))
        return ordered_map(lambda source: self.analyze(source, **wanted), sources, self.threads)

    def load(self, *, tags: bool = False, faces: bool = False, crops: bool = False, classes: bool = False) -> None:
        """Load now what is otherwise loaded on first use. Raises BundleError if the bundle lacks it."""
        for file in self._files(tags, faces, crops) + ([self._file(CLASS.name)] if classes else []):
            self._session(file)

    def fingerprint(self, *, tags: bool = False, faces: bool = False) -> str:
        """Changes when the answers would, and stays the same when the same models are exported again."""
        models = [self.bundle.model(task) for task in _tasks(tags, faces)]
        hashes = [self.bundle.files[file]["sha256"] for file in self._files(tags, faces, False)]
        meaning = [(model.labels, model.thresholds, model.preprocessing) for model in models]
        hashes += [repr(self._screen)] * bool(faces and self._screen)
        return hashlib.sha256(repr((hashes, meaning)).encode()).hexdigest()[:16]

    def precision(self, task: str) -> str:
        variants = self.bundle.model(task).variants
        if chosen := next((precision for precision in self._precisions[task] if precision in variants), None):
            return chosen
        raise BundleError(
            f"{self.bundle.folder}: has no {self._precisions[task][0]} {task} model, only {', '.join(variants)}"
        )

    def need(
        self, *, tags: bool = False, faces: bool = False, classes: bool = False, search_side: int = detector.SEARCH_SIDE
    ) -> Need:
        """How large a decode must be to serve those jobs."""
        needs = [self.bundle.model(task).preprocessing.need for task in [ALBUM.name] * tags + [CLASS.name] * classes]
        needs += [like_a_photo(search_side)] if faces else []
        return lambda width, height: max((need(width, height) for need in needs), default=1)

    def look(
        self, source: Source, *, tags: bool = False, faces: bool = False, classes: bool = False, turn: int | None = None
    ) -> Picture:
        """A decode for those jobs. Where the tagger can tell that there is nobody, a preview is enough for a start."""
        glance = self.need(tags=True, classes=classes) if faces and self._screen else None
        need = self.need(tags=tags or bool(glance), faces=faces, classes=classes)
        return decode(source, need, turn=turn, glance=glance, keep=faces)

    def answer(self, task: Task[Answer], picture: Picture) -> Answer:
        model = self.bundle.model(task.name)
        spare = int(picture.scale / model.preprocessing.need(*picture.size))  # If it was decoded for faces too.
        image = picture.image.reduce(spare) if spare > 1 else picture.image
        return task.answer(self.probabilities(task.name, image), model, (0, 0, *picture.size))

    def faces_in_picture(self, picture: Picture, tags: Tags | None = None) -> list[Face]:
        """`tags` are the picture's own, if they are known."""
        if self._screen and self._screen.suits(picture.size):
            side = self._screen.side((tags or self.answer(ALBUM, picture)).scores, picture)
            if side and not self._may_be_faces(picture, self.detector.glimpses(picture, side)):
                return []
        found, picture = self.find_faces(picture)
        return [face for face in self.estimate(picture, found) if face]

    def _may_be_faces(self, picture: Picture, glimpses: list[detector.Detection]) -> bool:
        """Where a search means decoding the photo, a few glimpses are worth a closer look first."""
        if picture.has(detector.NEED(*picture.size)) or len(glimpses) > _MOST_GLIMPSES:
            return bool(glimpses)
        looks = (self.detector.closer(picture, glimpse) for glimpse in glimpses)
        return any(look is None or any(self.estimate(look[1], look[0])) for look in looks)

    def find_faces(
        self, picture: Picture, side: int = detector.SEARCH_SIDE
    ) -> tuple[list[detector.Detection], Picture]:
        return self.detector.find(picture, self.bundle.model(AGE.name).preprocessing.size, side)

    def estimate(self, picture: Picture, hits: Sequence[detector.Detection]) -> list[Face | None]:
        """For each hit, its face, or None if the age model takes it for no upright one."""
        model, session = self.bundle.model(AGE.name), self._session(self._file(AGE.name))

        def cut(frame: Frame) -> np.ndarray:
            return model.preprocessing(cut_frame(picture, frame, model.preprocessing.size))

        def turned(hit: detector.Detection, crop: np.ndarray) -> Iterator[np.ndarray]:
            yield from (np.rot90(crop, quarters).copy() for quarters in (2, 1, 3))
            yield from map(cut, self.detector.other_way_up(picture, hit))

        def judged(output: np.ndarray, hit: detector.Detection, crop: np.ndarray) -> Face | None:
            face = AGE.answer(output, model, hit.box(picture.size))
            rivals = (confidence(session.predict(one)) for one in turned(hit, crop))
            is_upright = face.confidence >= MIN_CONFIDENCE and (
                face.confidence >= SURE or all(one <= face.confidence for one in rivals)
            )
            return face if is_upright else None

        crops = [cut(hit.frame) for hit in hits]
        return list(map(judged, session.predict_all(crops), hits, crops))

    def probabilities(self, task: str, image: Image.Image) -> np.ndarray:
        """A classifier's probabilities for an upright RGB image."""
        return self._session(self._file(task)).predict(self.bundle.model(task).preprocessing(image))

    @property
    def detector(self) -> detector.Detector:
        return detector.Detector(self._session(self._detector_file()))

    def _detector_file(self) -> str:
        if self.bundle.detector is None:
            raise BundleError(
                f"{self.bundle.folder}: has no face detector, which whole photos need. Export again with "
                "--face-detector FILE, or pass --crops if each picture is already one face"
            )
        return self.bundle.detector

    def _file(self, task: str) -> str:
        return self.bundle.model(task).variants[self.precision(task)]

    def _files(self, tags: bool, faces: bool, crops: bool) -> list[str]:
        screens = faces and not crops and self._screen is not None
        files = [self._file(task) for task in _tasks(tags or screens, faces or crops)]
        return files + ([self._detector_file()] if faces and not crops else [])

    def _session(self, file: str) -> Session:
        with self._lock:
            if file not in self._sessions:
                self._sessions[file] = Session(self.bundle.read(file), self.device)
            return self._sessions[file]


def _tasks(tags: bool, ages: bool) -> list[str]:
    return [ALBUM.name] * tags + [AGE.name] * ages
