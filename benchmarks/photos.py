"""Start-up time, or memory over many photos: python benchmarks/photos.py BUNDLE PHOTOS [--memory]"""

import itertools
import statistics
import sys
import tempfile
from pathlib import Path

from timing import EDGE_RUN, measure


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
    (memory if "--memory" in sys.argv else start_up)(Path(sys.argv[1]), sorted(Path(sys.argv[2]).iterdir()))
