"""Finding faces with YuNet."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image

from edge_runtime.faces.alignment import Frame, cut_frame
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
# Enough pixels to tell whether a glimpse is a face.
_GLIMPSED_FACE = 64
_BLURRED_SCORE, _CANDIDATE_SCORE, _DOUBTFUL_SCORE, _HOPEFUL_SCORE = 0.4, 0.45, 0.6, 0.75
# In face widths from its centre: room for the second look, and for the frame that this finds.
_MARGIN = 1.75
# For a device that wants few shapes: the close-up, a camera's frame and a photo, either way up.
_FIXED_SIDES = (_CLOSE_UP_SIDE, 384, 736, SEARCH_SIDE)
_SECOND_LOOK_SIDE = 128
# In sides of its frame: how much around a face is looked at upside down.
_TURNED_VIEW = 1.8
# Filtering costs nearly half as much as the search. Up to these reductions, a search and a glimpse pick pixels.
_PICKING, _ROUGH_PICKING = 1.25, 2.0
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

    @cached_property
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
        return float(_overlaps(self.points[:2], other.points[None, :2])[0])


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union. A box is its two corners."""
    shared = (np.minimum(box[1], others[:, 1]) - np.maximum(box[0], others[:, 0])).clip(0).prod(axis=1)
    return shared / ((box[1] - box[0]).prod() + (others[:, 1] - others[:, 0]).prod(axis=1) - shared)


class Detector:
    def __init__(self, session: Session) -> None:
        self._session = session

    def find(self, picture: Picture, crop_size: int, side: int = SEARCH_SIDE) -> tuple[list[Detection], Picture]:
        """The faces, largest first, and a part of the picture with enough pixels to cut each at `crop_size`."""
        searched = min(1.0, like_a_photo(side)(*picture.size))
        picture, whole = picture.at_scale(searched), np.array([(0, 0), picture.size])
        seen = replace(picture, image=_view(picture, whole, searched))
        found = self._search(seen, whole, searched)
        if (close_up := like_a_photo(_CLOSE_UP_SIDE)(*picture.size)) < searched:
            large = [face for face in self._search(seen, whole, close_up) if face.width * close_up > _COARSE_FACE]
            found = _suppress(found + large)
        found = [face for face in found if face.width >= MIN_FACE]
        coarse = [face for face in found if face.width * searched < _COARSE_FACE]
        clear = [face for face in found if face.width * searched >= _COARSE_FACE and face.score >= MIN_SCORE]
        if _scale_for(coarse, crop_size) > picture.scale:  # Most doubtful ones are nothing, and not worth a decode.
            coarse = [f for f in coarse if f.score >= MIN_SCORE or self._second_look(picture, f, _HOPEFUL_SCORE)]
        if faces := coarse + clear:
            picture = _part_for(faces, picture, crop_size)
        confirmed = [closer for face in coarse if (closer := self._second_look(picture, face, MIN_SCORE))]
        return sorted(_suppress(clear + confirmed), key=lambda face: -face.width), picture

    def glimpses(self, picture: Picture, side: int) -> list[Detection]:
        """Anything like a face that shows at that long side, in the pixels that the picture has."""
        whole, scale = np.array([(0, 0), picture.size]), min(1, side / max(picture.size))
        min_score = _CANDIDATE_SCORE if picture.has(scale) else _BLURRED_SCORE
        found = self._search(picture, whole, scale, min_score, _ROUGH_PICKING)
        return [one for one in found if all(one.box(picture.size)[2:])]

    def closer(self, picture: Picture, glimpse: Detection) -> tuple[list[Detection], Picture] | None:
        """The face that a glimpse proves to be, if any, in a part of the picture. None if that is no quick matter."""
        if not picture.is_tiled and not picture.has(_scale_for([glimpse], _GLIMPSED_FACE)):
            return None
        part = _part_for([glimpse], picture, _GLIMPSED_FACE)
        return [face] if (face := self._second_look(part, glimpse, _DOUBTFUL_SCORE)) else [], part

    def other_way_up(self, picture: Picture, face: Detection) -> list[Frame]:
        """The true frame of a face that stands on its head, which YuNet finds with the landmarks of an upright one."""
        view = face.frame.moved(_TURNED_VIEW, math.pi)
        found = self.detect(np.asarray(cut_frame(picture, view, _SECOND_LOOK_SIDE)), _DOUBTFUL_SCORE)
        pixel = view.edge / _SECOND_LOOK_SIDE
        return [Frame(view.corner + pixel * one.frame.corner, pixel * one.frame.edge) for one in found[:1]]

    def _second_look(self, picture: Picture, face: Detection, min_score: float) -> Detection | None:
        if np.ptp(region := _around(face, picture, 1.25), axis=0).min() < 1:
            return None
        closer = self._search(picture, region, _SECOND_LOOK_SIDE / (2.5 * face.width))
        same = [other for other in closer if other.overlap(face) > _MAX_OVERLAP]
        return next((other for other in same if other.score >= min_score), face if face.score >= MIN_SCORE else None)

    def _search(
        self,
        picture: Picture,
        region: np.ndarray,
        scale: float,
        min_score: float = _CANDIDATE_SCORE,
        picking: float = _PICKING,
    ) -> list[Detection]:
        """Candidates between two corners in the full-size picture, looked at at `scale`."""
        image = _view(picture, region, scale, picking)
        return [
            Detection(face.score, face.points * (region[1] - region[0]) / image.size + region[0])
            for face in self.detect(np.asarray(image), min_score)
        ]

    def detect(self, rgb: np.ndarray, min_score: float = MIN_SCORE) -> list[Detection]:
        """One pass over the pixels as they are, best face first."""
        height, width = rgb.shape[:2]
        batch = np.zeros((1, 3, self._padded(height), self._padded(width)), np.float32)
        batch[0, :, :height, :width] = rgb.transpose(2, 0, 1)[::-1]
        outputs, scores, points = self._session.run(batch, _OUTPUTS), [], []
        for level, stride in enumerate(_STRIDES):
            face, anything, boxes, landmarks = (output[0] for output in outputs[4 * level : 4 * level + 4])
            own = np.sqrt(face.clip(0, 1) * anything.clip(0, 1)).ravel()
            hits = np.flatnonzero(own >= min_score)
            cells = np.stack(np.divmod(hits, batch.shape[3] // stride)[::-1], axis=1)
            centre, half = boxes[hits, None, :2], np.exp(boxes[hits, None, 2:]) / 2
            shapes = np.concatenate([centre - half, centre + half, landmarks[hits].reshape(-1, 5, 2)], axis=1)
            scores += own[hits].tolist()
            points += list((shapes + cells[:, None]) * stride)
        return _suppress(list(map(Detection, scores, points)))

    def _padded(self, side: int) -> int:
        if not self._session.wants_few_shapes:
            return -(-side // 32) * 32
        return next((fixed for fixed in _FIXED_SIDES if fixed >= side), -(-side // SEARCH_SIDE) * SEARCH_SIDE)


def _scale_for(faces: list[Detection], crop_size: int) -> float:
    return min(1, max((face.frame.scale_for(crop_size) for face in faces), default=0))


def _part_for(faces: list[Detection], picture: Picture, crop_size: int) -> Picture:
    corners = np.concatenate([_around(face, picture, _MARGIN) for face in faces]) / picture.size
    left, top, right, bottom = np.r_[corners.min(axis=0), corners.max(axis=0)].tolist()
    return picture.at_scale(_scale_for(faces, crop_size), (left, top, right, bottom))


def _around(face: Detection, picture: Picture, widths: float) -> np.ndarray:
    """The corners of a square that reaches that far from the face's centre, as far as the picture goes."""
    centre = face.points[:2].mean(axis=0)
    return np.clip([centre - widths * face.width, centre + widths * face.width], 0, picture.size)


def _view(picture: Picture, region: np.ndarray, scale: float, picking: float = _PICKING) -> Image.Image:
    width, height = np.maximum(1, np.round((region[1] - region[0]) * scale)).astype(int).tolist()
    left, top, right, bottom = picture.located(region).clip(0, picture.image.size).ravel().tolist()
    method = Image.Resampling.NEAREST if 1 <= (right - left) / width <= picking else Image.Resampling.BILINEAR
    return picture.image.resize((width, height), method, (left, top, right, bottom), reducing_gap=2)


def _suppress(found: list[Detection]) -> list[Detection]:
    found, kept = sorted(found, key=lambda face: -face.score), []
    boxes, left = np.array([face.points[:2] for face in found]), np.arange(len(found))
    while len(left):
        kept.append(found[left[0]])
        left = left[1:][_overlaps(boxes[left[0]], boxes[left[1:]]) <= _MAX_OVERLAP]
    return kept
