"""A large library: python benchmarks/library.py BUNDLE PICTURES [FILES]

Compares a first scan of the PICTURES folder with `edge-run tag`, then links those pictures into a library of FILES
(100,000) files. Copies are read and hashed, but recognised, so only the distinct pictures are inferred and rendered.
Needs the dev extra and Chromium.
"""

import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from timing import EDGE_RUN, measure

FIRST_SCREEN = """() => {
  const seen = [...document.querySelectorAll("#grid img")].filter((i) => i.getBoundingClientRect().top < innerHeight);
  return seen.length > 0 && seen.every((image) => image.naturalWidth > 0);
}"""
UNTIL_PAINTED = """async () => {
  const start = performance.now();
  %s;
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - start;
}"""
CHANGES = {
    "choosing an album": 'document.querySelector(".include").click()',
    "all photos again": 'document.querySelector(".include").click()',
    "a search by name": 'const one = document.querySelector("[name=name]"); one.value = "img_01"; one.oninput()',
}


def in_the_browser(site: Path) -> dict[str, float]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto((site / "index.html").as_uri())
        page.wait_for_function(FIRST_SCREEN)
        seconds = {"the gallery's first screen": time.perf_counter() - start}
        return seconds | {name: page.evaluate(UNTIL_PAINTED % action) / 1000 for name, action in CHANGES.items()}


def main(work: Path, bundle: str, pictures: str, files: str = "100000") -> None:
    tag = measure(EDGE_RUN, "tag", pictures, "--json", "--bundle", bundle).seconds
    scan = measure(EDGE_RUN, "scan", pictures, "--index", work / "small.db", "--bundle", bundle).seconds
    print(f"tag {tag:.1f} s, first scan {scan:.1f} s: {tag / scan:.0%} of its speed", flush=True)

    originals = sorted(shutil.copytree(pictures, work / "originals").iterdir())
    for number, original in zip(range(int(files)), itertools.cycle(originals)):
        (folder := work / f"library/{2000 + number // 10_000}/album {number // 200}").mkdir(parents=True, exist_ok=True)
        (folder / f"IMG_{number:06}{original.suffix}").hardlink_to(original)
    index = ("--index", work / "index.db")
    for name in ("first scan", "unchanged rescan"):
        usage = measure(EDGE_RUN, "scan", work / "library", *index, "--bundle", bundle)
        print(f"{name} of {files} files: {usage.seconds:.1f} s, peak {usage.megabytes:.0f} MB", flush=True)
    for query in ("--tag Sea --tag Sky --json", *(f"--any Sky --any Flower {form}" for form in ("-0", "", "--json"))):
        seconds = statistics.median(measure(EDGE_RUN, "search", *index, *query.split()).seconds for _ in range(5))
        count = subprocess.check_output([EDGE_RUN, "search", *index, *query.split()]).count(0 if "-0" in query else 10)
        print(f"search {query}: {count} results in {seconds:.2f} s", flush=True)
    for name in ("first gallery", "unchanged gallery"):
        usage = measure(EDGE_RUN, "gallery", *index, "--out", work / "site")
        print(f"{name}: {usage.seconds:.1f} s, peak {usage.megabytes:.0f} MB", flush=True)
    for name, seconds in in_the_browser(work / "site").items():
        print(f"{name}: {seconds:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
