"""How far antialiasing moves a classifier's answers: python benchmarks/resampling.py BUNDLE PHOTOS

BUNDLE has a `class` model. Parts of each photo are shrunk to its input, with and without antialiasing.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.pictures.decoding import decode
from edge_runtime.sessions import Session

FACTORS, PARTS = (1.5, 3, 8), 25


def main(folder: Path, photos: Path) -> None:
    model = (bundle := Bundle.open(folder)).model("class")
    session, random = Session(bundle.read(model.variants["float"])), np.random.default_rng(0)
    views = [replace(model.preprocessing, resampling=method) for method in ("bilinear", "bilinear-aliased")]
    images = [decode(path).image for path in sorted(photos.iterdir())]
    for factor in FACTORS:
        side, same = round(factor * model.preprocessing.size), []
        for image in (image for image in images if min(image.size) > side):
            for left, top in random.integers(0, np.subtract(image.size, side), (PARTS, 2)).tolist():
                part = image.crop((left, top, left + side, top + side))
                same.append(len({session.predict(view(part)).argmax() for view in views}) == 1)
        print(f"Shrunk {factor} times: {np.mean(same):.0%} of {len(same)} keep their label", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
