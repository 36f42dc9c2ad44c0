"""Telling variants of one photo, such as a burst, a smaller copy or a mirror image, from different photos."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

_SIDE, _SAME = 24, 0.85


def signature(image: Image.Image) -> np.ndarray:
    """A thumbnail's detail, of unit length."""
    small = image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    coarse = small.reduce(4).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    detail = np.asarray(small, np.float32) - np.asarray(coarse, np.float32)
    return detail / max(float(np.linalg.norm(detail)), 1e-6) if detail.any() else np.full_like(detail, 1 / _SIDE)


def weights_of(signatures: Iterable[np.ndarray]) -> np.ndarray:
    """For each picture, its share of one photo."""
    details = np.array(list(signatures))
    plain, mirrored = details.reshape(len(details), -1), details[:, :, ::-1].reshape(len(details), -1)
    return np.array([1 / (np.maximum(plain @ one, mirrored @ one) > _SAME).sum() for one in plain])
