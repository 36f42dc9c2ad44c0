"""Whole photos against the usual script, start-up and memory: python benchmarks/photos.py BUNDLE PHOTOS [--memory]

Needs the camera extra, for the usual script's OpenCV.
"""

import itertools
import statistics
import sys
import tempfile
from pathlib import Path

from edge_runtime import Analyzer
from edge_runtime.sessions import Session
from timing import EDGE_RUN, in_turns, measure, print_ratios

REPEATS = 4


def speed(bundle: Path, photos: list[Path]) -> None:
    import cv2
    import numpy as np

    cv2.setNumThreads(1)
    one, two = (Analyzer(bundle, device="cpu", threads=threads) for threads in (1, 2))
    session, size = Session(one.bundle.read("album.float.onnx")), one.bundle.model("album").preprocessing.size

    def usual(path: Path) -> object:
        full = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
        return session.predict(cv2.cvtColor(cv2.resize(full, (size, size)), cv2.COLOR_BGR2RGB))

    work = photos * REPEATS
    contenders = {
        "usual script": lambda: list(map(usual, work)),
        "edge-album, 1 thread": lambda: list(one.stream(work)),
        "edge-album, 2 threads": lambda: list(two.stream(work)),
    }
    print_ratios(in_turns(contenders, rounds=5), len(work), "usual script")


def start_up(bundle: Path, photos: list[Path]) -> None:
    seconds = [measure(EDGE_RUN, "tag", photo, "--bundle", bundle, "--threads", "1").seconds for photo in photos]
    print(f"Start to first answer: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


def memory(bundle: Path, photos: list[Path]) -> None:
    for count in (1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            for number, photo in zip(range(count), itertools.cycle(photos)):
                Path(folder, f"{number:05}{photo.suffix}").symlink_to(photo.resolve())
            usage = measure(EDGE_RUN, "tag", folder, "--json", "--bundle", bundle, "--threads", "1")
            print(f"{count} photos: peak {usage.megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    for part in [memory] if "--memory" in sys.argv else [start_up, speed]:
        part(Path(sys.argv[1]), sorted(Path(sys.argv[2]).iterdir()))
