"""Finding faces with YuNet."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from edge_runtime.faces.alignment import Frame
from edge_runtime.pictures.decoding import Box, Picture, like_a_photo
from edge_runtime.sessions import Session

SEARCH_SIDE = 960
"""The long side at which a photo is searched. Faces are found from about 18 pixels there."""
NEED = like_a_photo(SEARCH_SIDE)
MIN_SCORE = 0.8
MIN_FACE = 20
"""Narrower faces, in full-size pixels, are left out: there is no age to read in them."""

# YuNet misses faces that span hundreds of pixels, so it also looks at a much smaller copy.
_CLOSE_UP_SIDE = 160
# Below this width in the searched picture, landmarks are too coarse, and the face is looked at again more closely.
_COARSE_FACE = 48
_CANDIDATE_SCORE = 0.45
_SECOND_LOOK_SIDE = 128
_MAX_OVERLAP = 0.3
_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{kind}_{stride}" for stride in _STRIDES for kind in ("cls", "obj", "bbox", "kps")]


@dataclass(frozen=True)
class Detection:
    score: float
    points: np.ndarray
    """Seven (x, y) rows: the box's top left and bottom right corners, then eyes, nose and mouth corners."""

    @property
    def width(self) -> float:
        return float(self.points[1, 0] - self.points[0, 0])

    @property
    def frame(self) -> Frame:
        return Frame.from_landmarks(self.points[2:])

    @property
    def shows_both_cheeks(self) -> bool:
        """The nose lies between the eyes, as it does not in a profile."""
        right_eye, left_eye, nose = self.points[2:5]
        across = left_eye - right_eye
        return bool(0 < ((nose - right_eye) * across).sum() < (across**2).sum())

    def box(self, size: tuple[int, int]) -> Box:
        """Whole pixels, inside a picture of that size."""
        (left, top), (right, bottom) = self.points[:2].round().clip(0, size).astype(int).tolist()
        return left, top, right - left, bottom - top

    def overlap(self, other: "Detection") -> float:
        """Intersection over union."""
        common = np.minimum(self.points[1], other.points[1]) - np.maximum(self.points[0], other.points[0])
        shared = common.clip(0).prod()
        return float(shared / (sum((d.points[1] - d.points[0]).prod() for d in (self, other)) - shared))


class Detector:
    def __init__(self, session: Session) -> None:
        self._session = session

    def find(self, picture: Picture, crop_size: int, side: int = SEARCH_SIDE) -> tuple[list[Detection], Picture]:
        """The faces, largest first, and the picture with enough pixels to cut each at `crop_size`."""
        searched = min(1.0, like_a_photo(side)(*picture.size))
        whole = (0, 0, *picture.size)
        found = self._search(picture, whole, searched)
        if (close_up := like_a_photo(_CLOSE_UP_SIDE)(*picture.size)) < searched:
            large = [face for face in self._search(picture, whole, close_up) if face.width * close_up > _COARSE_FACE]
            found = _suppress(found + large)
        found = [face for face in found if face.width >= MIN_FACE]
        coarse = [face for face in found if face.width * searched < _COARSE_FACE]
        clear = [face for face in found if face.width * searched >= _COARSE_FACE and face.score >= MIN_SCORE]
        picture = picture.at_scale(max((face.frame.scale_for(crop_size) for face in coarse + clear), default=0))
        confirmed = [closer for face in coarse if (closer := self._second_look(picture, face))]
        return sorted(_suppress(clear + confirmed), key=lambda face: -face.width), picture

    def _second_look(self, picture: Picture, face: Detection) -> Detection | None:
        centre = face.points[:2].mean(axis=0)
        (left, top), (right, bottom) = np.clip(
            [centre - 1.25 * face.width, centre + 1.25 * face.width], 0, picture.size
        )
        if min(right - left, bottom - top) < 1:
            return None
        closer = self._search(picture, (left, top, right, bottom), _SECOND_LOOK_SIDE / (2.5 * face.width))
        same = [other for other in closer if other.overlap(face) > _MAX_OVERLAP]
        return next((other for other in [*same, face] if other.score >= MIN_SCORE), None)

    def _search(self, picture: Picture, region: tuple[float, ...], scale: float) -> list[Detection]:
        """Candidates in a region (left, top, right, bottom) of the full-size picture, looked at at `scale`."""
        corners = np.reshape(region, (2, 2))
        extent = corners[1] - corners[0]
        width, height = np.maximum(1, np.round(extent * scale)).astype(int).tolist()
        left, top, right, bottom = (corners / picture.size * picture.image.size).ravel().tolist()
        image = picture.image.resize((width, height), Image.Resampling.BILINEAR, (left, top, right, bottom))
        return [
            Detection(face.score, face.points * extent / (width, height) + corners[0])
            for face in self.detect(np.asarray(image), _CANDIDATE_SCORE)
        ]

    def detect(self, rgb: np.ndarray, min_score: float = MIN_SCORE) -> list[Detection]:
        """One pass over the pixels as they are, best face first."""
        height, width = rgb.shape[:2]
        batch = np.zeros((1, 3, -(-height // 32) * 32, -(-width // 32) * 32), np.float32)
        batch[0, :, :height, :width] = rgb.transpose(2, 0, 1)[::-1]
        outputs = self._session.run(batch, _OUTPUTS)
        found = []
        for level, stride in enumerate(_STRIDES):
            face, anything, boxes, landmarks = (output[0] for output in outputs[4 * level : 4 * level + 4])
            scores = np.sqrt(face.clip(0, 1) * anything.clip(0, 1)).ravel()
            for index in np.flatnonzero(scores >= min_score):
                cell = divmod(index, batch.shape[3] // stride)[::-1]
                centre, half = boxes[index, :2], np.exp(boxes[index, 2:]) / 2
                points = np.vstack([centre - half, centre + half, landmarks[index].reshape(5, 2)])
                found.append(Detection(float(scores[index]), (points + cell) * stride))
        return _suppress(found)


def _suppress(found: list[Detection]) -> list[Detection]:
    kept: list[Detection] = []
    for face in sorted(found, key=lambda face: -face.score):
        if all(face.overlap(other) <= _MAX_OVERLAP for other in kept):
            kept.append(face)
    return kept
