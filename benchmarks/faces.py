"""Photos with and without faces, against the usual script: python benchmarks/faces.py BUNDLE DATA WORK [PART…]

The parts are `cases` (each format, size and number of faces), `mixed` (half of the photos have people), `commands`
and `memory`. WORK keeps the pictures that are made. Needs opencv-python-headless 4.11 or later.
"""

import itertools
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image

from edge_runtime import Analyzer
from edge_runtime.console import table
from edge_runtime.memory import keep_freed_memory
from edge_runtime.pictures.decoding import decode
from timing import EDGE_RUN, in_turns, measure, print_ratios
from usual import Script

SIZES = {"small": (800, 600), "large": (4032, 3024)}
# About the file sizes that phones give, and their tiles.
OPTIONS = {
    "jpg": {"quality": 90},
    "heic": {"quality": 50, "thumbnails": [320], "tile_size": 512, "enc_params": {"preset": "ultrafast"}},
    "png": {"compress_level": 3},
    "avif": {"quality": 70, "speed": 10},
}
PERSON, MIXED, CAP = 3, 24, 600_000_000
ENLARGE = "import sys, PIL.Image; PIL.Image.open(sys.argv[1]).resize((8000, 6000)).save(sys.argv[2], **%r)"
WITH_CAP = """import sys
from edge_runtime.pictures import budget
budget.available_memory = lambda: int(sys.argv[1])
from edge_runtime.cli import main
main(sys.argv[2:])"""


def saved(path: Path, make: Callable[[], Image.Image]) -> Path:
    """With a sensor's grain, which the time to decode depends on."""
    if not path.exists():
        pixels = np.asarray(make(), np.int16)
        grain = np.random.default_rng(0).integers(-4, 5, (*pixels.shape[:2], 1), np.int16)
        Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(path, **OPTIONS[path.suffix[1:]])
    return path


def with_faces(data: Path, size: tuple[int, int], count: int) -> Image.Image:
    scene, across = decode(data / "photos/roses.jpg").image.resize(size), math.ceil(math.sqrt(1.4 * count))
    names = [line.split()[0] for line in (data / "age/valid.txt").read_text().splitlines()]
    for at, name in enumerate(names[:count]):
        step = size[0] // across
        face = decode(data / "age" / name).image.resize((min(size[1] // 3, step * 3 // 4),) * 2)
        scene.paste(face, (at % across * step + step // 8, at // across * step + step // 8))
    return scene


def mixed_set(data: Path, work: Path, suffix: str) -> list[Path]:
    """The first Flickr photos of the test list with and without people, enlarged to 12 megapixels."""
    flickr = {
        line.split(",")[0] for line in (data / "album/provenance.csv").read_text().splitlines() if "mirflickr" in line
    }
    rows = [line.split("\t") for line in (data / "album/test.txt").read_text().splitlines()]
    halves = ([name for name, flags in rows if name in flickr and flags.split(",")[PERSON] == has] for has in "10")

    def enlarged(name: str) -> Image.Image:
        image = decode(data / "album" / name).image
        return image.resize(SIZES["large"][:: 1 if image.width > image.height else -1], Image.Resampling.BICUBIC)

    names = [name for half in halves for name in half[: MIXED // 2]]
    return [saved(work / f"mixed-{Path(name).stem}.{suffix}", partial(enlarged, name)) for name in names]


def compared(analyzer: Analyzer, script: Script, paths: Sequence[Path], ages: bool, rounds: int) -> str:
    jobs = {
        "ours": lambda: [analyzer.analyze(path, faces=ages) for path in paths],
        "theirs": lambda: [script(path, True, ages) for path in paths],
    }
    seconds = in_turns(jobs, rounds)
    return f"{1000 * seconds['ours'] / len(paths):.0f} ms, {seconds['theirs'] / seconds['ours']:.1f}×"


def cases(analyzer: Analyzer, script: Script, data: Path, work: Path) -> None:
    rows = [["", "tags", "ages, no face", "one face", "50 faces", "faces found"]]
    for suffix, (name, size) in itertools.product(OPTIONS, SIZES.items()):
        paths = [saved(work / f"{name}-{n}.{suffix}", partial(with_faces, data, size, n)) for n in (0, 1, 50)]
        cells = [
            compared(analyzer, script, [path], ages, 3)
            for path, ages in zip(paths[:1] + paths, (0, 1, 1, 1), strict=True)
        ]
        found = " ".join(f"{len(analyzer.faces(path))}/{len(script(path, False, True)[1])}" for path in paths)
        rows.append([f"{name} {suffix}", *cells, found])
    print(table(rows), end="\n\n", flush=True)


def mixed(analyzer: Analyzer, script: Script, data: Path, work: Path) -> None:
    sets = {f"half with people, {suffix}": mixed_set(data, work, suffix) for suffix in ("jpg", "heic")}
    sets |= {"camera JPEGs": sorted((data / "photos").iterdir()), "iPhone HEICs": sorted(data.glob("formats/iphone*"))}
    rows = [
        [name, *(compared(analyzer, script, paths, ages, 2) for ages in (False, True))] for name, paths in sets.items()
    ]
    print(table([["", "tags", "tags and ages"], *rows]), end="\n\n", flush=True)


def commands(analyzer: Analyzer, _script: Script, data: Path, work: Path) -> None:
    """Whole processes, with their start, on the camera JPEGs."""
    photos, bundle = sorted((data / "photos").iterdir()), analyzer.bundle.folder
    theirs = [sys.executable, Path(__file__).with_name("usual.py"), bundle, next(data.glob("face-detector/*.onnx"))]
    ours = ["--bundle", bundle, "--threads", "1"]

    def scan() -> None:
        with tempfile.TemporaryDirectory() as folder:
            measure(EDGE_RUN, "scan", data / "photos", "--ages", "--index", f"{folder}/index.db", *ours)

    for job, command in (("tag", ["tag"]), ("age", ["age"]), ("both", ["tag", "--ages"])):
        jobs = {
            "the usual script": partial(measure, *theirs, job, *photos),
            " ".join(command): partial(measure, EDGE_RUN, *command, *photos, *ours),
        }
        print_ratios(
            in_turns(jobs | ({"scan --ages": scan} if job == "both" else {}), 3), len(photos), "the usual script"
        )


def memory(analyzer: Analyzer, _script: Script, data: Path, work: Path) -> None:
    """The process is told that its container has CAP bytes, as a cgroup would tell it."""
    for suffix, options in (("png", {"compress_level": 1}), ("tif", {})):
        if not (path := work / f"48-megapixels.{suffix}").exists():
            subprocess.run([sys.executable, "-c", ENLARGE % options, data / "photos/walker.jpg", path], check=True)
        command = ["tag", *[path] * 16, "--ages", "--threads", "8", "--bundle", analyzer.bundle.folder]
        usage = measure(sys.executable, "-c", WITH_CAP, str(CAP), *command)
        print(
            f"16 {suffix} files of 48 megapixels on eight threads: peak {usage.megabytes:.0f} MB, {usage.seconds:.1f} s"
        )


if __name__ == "__main__":
    bundle, data, work = map(Path, sys.argv[1:4])
    work.mkdir(exist_ok=True)
    pillow_heif.register_heif_opener()
    keep_freed_memory(128)
    both = Analyzer(bundle, device="cpu", threads=1), Script(bundle, next(data.glob("face-detector/*.onnx")))
    for part in (memory, cases, mixed, commands):
        if part.__name__ in sys.argv[4:] or not sys.argv[4:]:
            part(*both, data, work)
