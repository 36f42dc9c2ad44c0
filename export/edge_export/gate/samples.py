"""Sample pictures, made from the photos that come with scikit-image, scikit-learn and Matplotlib.

`python -m edge_export.gate.samples FOLDER` writes the ones that the demo shows.
"""

import sys
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from edge_export.gate.pictures import Pictures
from edge_runtime.faces.alignment import Frame, cut_frame
from edge_runtime.pictures.decoding import Picture, decode
from edge_train.data.samples import Sample

DESCRIPTION = "sample photos that come with scikit-image, scikit-learn and Matplotlib"
_SCENES = "astronaut.png chelsea.png coffee.png rocket.jpg motorcycle_left.png china.jpg flower.jpg grace_hopper.jpg"
_OTHERS = "camera.png hubble_deep_field.jpg page.png brick.png grass.png coins.png"
_FOLDERS = {"china.jpg": "sklearn", "flower.jpg": "sklearn", "grace_hopper.jpg": "matplotlib"}
_DATA = {"skimage": "data", "sklearn": "datasets/images", "matplotlib": "mpl-data/sample_data"}
# As the detector frames them.
_FACES = {"astronaut.png": Frame(169 + 65j, 112 + 7j), "grace_hopper.jpg": Frame(170 + 133j, 201 + 6j)}
_FACE_SIDE = 200


def sample_picture(name: str) -> Picture:
    package = _FOLDERS.get(name, "skimage")
    return decode((files(package) / _DATA[package] / name).read_bytes())


def _scenes() -> Iterator[list[Image.Image]]:
    for name in f"{_SCENES} {_OTHERS}".split():
        image = sample_picture(name).image
        (width, height), corners = image.size, ((0, 0), (0.25, 0.25), (0.12, 0.05))
        crops = [image.crop((x * width, y * height, (x + 0.75) * width, (y + 0.75) * height)) for x, y in corners]
        yield [image, ImageOps.mirror(image), *crops]


def _faces() -> Iterator[list[Image.Image]]:
    for name, frame in _FACES.items():
        picture, moves = sample_picture(name), ((1, 0), (0.94, 0.06), (1.06, -0.06), (1.1, 0.1))
        faces = [cut_frame(picture, frame.moved(zoom, turn), _FACE_SIDE) for zoom, turn in moves]
        yield [
            one
            for face in faces
            for one in (face, ImageOps.mirror(face), face.convert("L"), ImageOps.autocontrast(face))
        ]
    with (files("skimage") / "data/lfw_subset.npy").open("rb") as file:
        # The first hundred are faces. The starter takes one for no face, and its age is then mere noise.
        for small in np.delete(np.load(file)[:33], 30, axis=0):
            grey = Image.fromarray((small * 255).astype(np.uint8)).resize((_FACE_SIDE,) * 2, Image.Resampling.BICUBIC)
            yield [
                ImageOps.colorize(grey, "black", "white", "#b0785a")
            ]  # In grey, a wrong colour order would not show.


def generated_pixels(shape: tuple[int, int], count: int = 4) -> np.ndarray:
    """Bright, sharp patterns at every scale. They drive a network hard, and show nobody's photo."""
    random, pictures = np.random.default_rng(0), []
    for _ in range(count):
        layers = [Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)) for side in (2, 5, 11, 29)]
        mean = np.mean([np.asarray(layer.resize(shape[::-1], Image.Resampling.NEAREST)) for layer in layers], axis=0)
        pictures.append((2.5 * (mean - 128) + 128).clip(0, 255).astype(np.uint8))
    return np.stack(pictures)


def write_gate_samples(folder: Path, of_faces: bool) -> Pictures:
    folder.mkdir(parents=True)
    samples: list[Sample] = []
    weights = []
    for variants in _faces() if of_faces else _scenes():
        for image in variants:
            samples.append(Sample(f"sample-{len(samples):02}.jpg", folder, folder))
            image.save(samples[-1].path, quality=92)
            weights.append(1 / len(variants))
    return Pictures(samples, DESCRIPTION, np.array(weights), are_ours=True)


def write_demo(folder: Path) -> None:
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    for name in _SCENES.split():
        sample_picture(name).image.save(folder / "photos" / Path(name).with_suffix(".jpg"), quality=92)
    next(_faces())[0].save(folder / "face.jpg", quality=92)


if __name__ == "__main__":
    write_demo(Path(sys.argv[1]))
