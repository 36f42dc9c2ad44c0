"""Whether pictures are already faces, framed as the device frames them."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from edge_runtime.faces.detector import Detector
from edge_runtime.pictures.decoding import decode
from edge_train.data.samples import Sample
from edge_train.models.face_detector import load_detector
from edge_train.models.hub import DownloadError

log = logging.getLogger(__name__)
_LARGEST_CROP, _LOOKED_AT = 512, 40
_SIDE, _MARGIN = 96, 32
# How far the device's frame may be from the picture's edges, as a share of its side. Training moves it about as far.
_TOLERANCE = 0.15
# The side of the cascade's box around an aligned face, as a share of the crop's.
_CASCADE_BOX = 0.93


def are_crops(samples: Sequence[Sample], detector: Path | None) -> bool:
    if sum(max(one.shape) <= min(_LARGEST_CROP, 1.1 * min(one.shape)) for one in samples) < 0.9 * len(samples):
        return False
    try:
        misfit = partial(_misfit, load_detector(detector))
    except DownloadError:
        misfit = partial(_rough_misfit)
    chosen = sorted(samples, key=lambda sample: sample.digest)[:_LOOKED_AT]
    padded = (ImageOps.expand(decode(one.path).image.resize((_SIDE, _SIDE)), _MARGIN, "grey") for one in chosen)
    misfits = [value for value in map(misfit, padded) if value is not None]
    if len(misfits) >= len(chosen) / 4 and np.median(misfits) > _TOLERANCE:
        log.info("The faces are not framed as the device frames them, so each is found anew. To keep them: --crops")
        return False
    log.info("The pictures count as aligned face crops. If they are not: --photos")
    return True


def _misfit(detector: Detector, image: Image.Image) -> float | None:
    if not (faces := detector.detect(np.asarray(image))):
        return None
    frame = max(faces, key=lambda face: face.width).frame
    off_centre = frame.corner + frame.edge * (0.5 + 0.5j) - (_MARGIN + _SIDE / 2) * (1 + 1j)
    return max(abs(abs(frame.edge) - _SIDE), abs(off_centre)) / _SIDE


def _rough_misfit(image: Image.Image) -> float | None:
    """Offline, scikit-image's cascade cannot frame a face, but it can tell a wide margin."""
    from skimage import data, feature

    cascade = feature.Cascade(data.lbp_frontal_face_cascade_filename())
    boxes = cascade.detect_multi_scale(np.asarray(image), 1.1, 1, (30, 30), (130, 130))
    return abs(max(box["width"] for box in boxes) / _CASCADE_BOX / _SIDE - 1) if boxes else None
