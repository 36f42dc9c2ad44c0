"""A flat document as a phone photographs it: in perspective, on a background, in uneven light."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter

from edge_train.data.documents.sheet import pick

_SIZES = ((384, 288), (288, 384))
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


def _homography(sources: np.ndarray, targets: np.ndarray) -> list[float]:
    rows = []
    for (x, y), (u, v) in zip(sources, targets, strict=True):
        rows += [(x, y, 1, 0, 0, 0, -u * x, -u * y), (0, 0, 0, x, y, 1, -v * x, -v * y)]
    return np.linalg.solve(rows, targets.ravel()).tolist()


def photographed(document: Image.Image, background: Image.Image, random: Generator) -> Image.Image:
    size = _SIZES[document.height > document.width] if random.random() < 0.75 else pick(random, _SIZES)
    # A small part of a photo, enlarged, looks more like a table top than the whole does.
    part = np.multiply(background.size, random.uniform(0.15, 1))
    corner = random.uniform(0, background.size - part)
    scene = background.resize(size, Image.Resampling.BICUBIC, (*corner, *(corner + part)))

    extent = np.multiply(document.size, np.divide(size, document.size).min() * random.uniform(0.6, 1))
    turn = random.normal(0, 0.12) + (pick(random, (-np.pi / 2, np.pi / 2)) if random.random() < 0.08 else 0)
    rotation = np.array([(np.cos(turn), np.sin(turn)), (-np.sin(turn), np.cos(turn))])
    corners = (_CORNERS + random.normal(0, 0.035, (4, 2))) * extent @ rotation + size * random.normal(0.5, 0.04, 2)
    flat = document.convert("RGBA").resize(extent.round().astype(int).tolist(), Image.Resampling.LANCZOS)
    mapping = _homography(corners, (_CORNERS + 0.5) * flat.size)
    warped = flat.transform(size, Image.Transform.PERSPECTIVE, mapping, Image.Resampling.BICUBIC)
    shadow = warped.getchannel("A").filter(ImageFilter.GaussianBlur(4)).point(lambda alpha: alpha // 2)
    scene.paste("black", (2, 3), shadow)
    scene.paste(warped, mask=warped)

    light = Image.fromarray(random.uniform(0.7, 1.05, (3, 3)).astype(np.float32)).resize(size)
    pixels = np.asarray(scene.filter(ImageFilter.GaussianBlur(random.uniform(0, 0.8)))) * np.asarray(light)[..., None]
    pixels = pixels * random.normal(1, 0.035, 3) + random.normal(0, 2, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
