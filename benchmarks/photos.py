"""Whole photos against the usual script, start-up and memory: python benchmarks/photos.py BUNDLE PHOTOS [--memory]

Needs the camera extra, for the usual script's OpenCV.
"""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from edge_runtime.bundle import Bundle
from edge_runtime.sessions import Session
from timing import EDGE_RUN, measure, print_ratios

REPEATS = 10


def usual_script(bundle: Path, photos: list[Path]) -> None:
    import cv2
    import numpy as np

    cv2.setNumThreads(1)
    session = Session((bundle / "album.float.onnx").read_bytes())
    size = Bundle.describe(bundle).model("album").preprocessing.size
    for path in photos:
        full = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
        print(session.predict(cv2.cvtColor(cv2.resize(full, (size, size)), cv2.COLOR_BGR2RGB)).argmax(), flush=True)


def seconds_a_photo(command: list[str | Path], photos: list[Path]) -> float:
    """From the answers' arrival times, so that start-up and the first pass over the photos do not count."""
    with subprocess.Popen([*command, *photos * (REPEATS + 1)], stdout=subprocess.PIPE) as process:
        arrivals = [time.perf_counter() for _ in process.stdout or ()]
    return (arrivals[-1] - arrivals[len(photos) - 1]) / (REPEATS * len(photos))


def speed(bundle: Path, photos: list[Path]) -> None:
    ours: list[str | Path] = [EDGE_RUN, "tag", "--json", "--device", "cpu", "--bundle", bundle, "--threads"]
    commands: dict[str, list[str | Path]] = {
        "usual script": [sys.executable, __file__, "--usual", bundle],
        "edge-run tag, 1 thread": [*ours, "1"],
        "edge-run tag, 2 threads": [*ours, "2"],
    }
    rounds = [[seconds_a_photo(command, photos) for command in commands.values()] for _ in range(3)]
    print_ratios(dict(zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True)), 1, "usual script")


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
    if sys.argv[1] == "--usual":
        usual_script(Path(sys.argv[2]), list(map(Path, sys.argv[3:])))
    else:
        for part in [memory] if "--memory" in sys.argv else [start_up, speed]:
            part(Path(sys.argv[1]), sorted(Path(sys.argv[2]).iterdir()))
