"""Trained ImageNet networks in int8, beside other quantizers: python benchmarks/architectures.py PHOTOS WORK [NAME…]

PHOTOS is a folder of at least 650 ImageNet photos. WORK/networks has the ONNX files that timm_networks.py writes. Each
export is kept in WORK for the next run. Needs the export extra, and nncf.
"""

import json
import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from edge_export import imported
from edge_export.int8.quantize import QuantConfig, quantize
from edge_export.int8_step import calibrated
from edge_export.sources import Original
from edge_export.splits import DataOptions, Source, export_data
from edge_runtime.console import table
from edge_runtime.pictures.decoding import decode
from edge_runtime.sessions import Session
from edge_train.data.images import all_pixels
from peers import nncf_models, onnx_runtime_models, openvino
from timing import in_turns, measure

EDGE_EXPORT = Path(sys.executable).with_name("edge-export")
# An export gets the first. The others give the scores, and no export sees them.
PARTS = {"export": 450, "scoring": 200}
PEERS_CALIBRATION = 128
OURS = ("float", "all int8", "published")
Model = Callable[[np.ndarray], Any]


def split_photos(photos: Path, work: Path) -> None:
    order = iter(np.random.default_rng(0).permutation(sorted(photos.iterdir())))
    for part, count in PARTS.items():
        (work / part).mkdir(parents=True, exist_ok=True)
        for _ in range(count):
            shutil.copy(next(order), work / part)


def network(file: Path) -> Original:
    return imported(file, task="class", preset="imagenet")


def export_ours(file: Path, photos: Path, folder: Path) -> None:
    """The bundle as the command publishes it, with its time and memory."""
    if not (usage := folder / "usage.json").exists():
        options = ["--task", "class", "--preset", "imagenet", "--quantize", "int8", "--data", photos]
        usage.write_text(json.dumps(asdict(measure(EDGE_EXPORT, file, *options, "--out", folder / "bundle"))))


def export_first_form(file: Path, photos: Path, folder: Path) -> None:
    """The form that the command tries first, with every layer in int8."""
    if (target := folder / "first.onnx").exists():
        return
    if recipe_of(folder)["float_layers"]:
        model = network(file)
        samples = export_data(model, DataOptions([Source(photos)]), folder, True, False).calibration
        found = calibrated(model, model.floats(folder), samples, folder)
        target.write_bytes(model.to_onnx(quantize(found.graph, found.pictures, QuantConfig()).model))
    else:
        shutil.copy(folder / "bundle/class.int8.onnx", target)


def export_peers(file: Path, photos: Path, folder: Path) -> None:
    """They calibrate on the photos that we do, and on some more."""
    if (done := folder / "peers.done").exists():
        return
    model = network(file)
    splits = export_data(model, DataOptions([Source(photos)]), folder, True, False)
    samples = (splits.gate.samples + splits.calibration)[-PEERS_CALIBRATION:]
    images = model.io.inputs(all_pixels(samples, model.preprocessing))
    for name, data in onnx_runtime_models(file, images).items():
        (folder / f"ort {name}.onnx").write_bytes(data)
    nncf_models(file, images, folder)
    done.touch()


def recipe_of(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "bundle/report/parity.json").read_text())["models"][0]["provenance"]["int8"]


def contenders(folder: Path) -> Iterator[tuple[str, Model, int]]:
    """With their sizes. Ours go from pixels to probabilities, and the peers only from normalised floats to logits."""
    ours = [folder / name for name in ("bundle/class.float.onnx", "first.onnx", "bundle/class.int8.onnx")]
    files = dict(zip(OURS, ours, strict=True)) | {file.stem: file for file in sorted(folder.glob("ort *.onnx"))}
    for name, file in files.items():
        yield name, Session(file.read_bytes()).run, file.stat().st_size
    for file in sorted(folder.glob("nncf*.xml")):
        yield file.stem, openvino(file), file.with_suffix(".bin").stat().st_size


def compared(file: Path, photos: Path, folder: Path) -> tuple[list[str], list[str], float]:
    """A row of each table, and our error as a share of the better peer's."""
    model, jobs, logits, sizes = network(file), {}, {}, {}
    pixels = np.stack([model.preprocessing(decode(one).image) for one in sorted(photos.iterdir())])
    floats = model.io.inputs(pixels)
    for name, run, sizes[name] in contenders(folder):
        inputs = (pixels if name in OURS else floats)[:, None]
        outputs = np.concatenate([run(one)[0] for one in inputs])
        logits[name] = np.log(outputs.clip(1e-30)) if name in OURS else outputs
        jobs[name] = lambda run=run, inputs=inputs: list(map(run, inputs[:4]))
    errors = {name: (one - logits["float"]).std(axis=1).mean() for name, one in logits.items()}
    peers = [
        min((name for name in jobs if name.startswith(maker)), key=errors.__getitem__) for maker in ("ort", "nncf")
    ]
    seconds = in_turns({name: jobs[name] for name in (*OURS, *peers)}, rounds=21)

    def cell(name: str) -> str:
        same = (logits[name].argmax(axis=1) == logits["float"].argmax(axis=1)).mean()
        return f"{errors[name]:.2f}, {same:.0%}, {seconds['float'] / seconds[name]:.2f}×"

    share, usage = (
        errors["all int8"] / min(map(errors.__getitem__, peers)),
        json.loads((folder / "usage.json").read_text()),
    )
    against_peers = [*map(cell, ("all int8", *peers)), f"{share:.2f}", "; ".join(peers)]
    published = [f"{250 * seconds['float']:.1f}", recipe_of(folder)["form"], cell("published")]
    published += [
        f"{sizes['published'] / sizes['float']:.1%}",
        f"{usage['seconds']:.0f} s, {usage['megabytes']:.0f} MB",
    ]
    return [file.stem, *against_peers], [file.stem, *published], share


def main(photos: Path, work: Path, names: list[str]) -> None:
    logging.disable(logging.WARNING)
    split_photos(photos, work)
    files = [work / "networks" / f"{name}.onnx" for name in names] or sorted((work / "networks").glob("*.onnx"))
    # The commands go first, while this process is small: see `measure`.
    for step in (export_ours, export_first_form, export_peers):
        for file in files:
            (work / file.stem).mkdir(exist_ok=True)
            step(file, work / "export", work / file.stem)
    against_peers, published, shares = zip(
        *(compared(one, work / "scoring", work / one.stem) for one in files), strict=True
    )
    print("Each cell has the error in the logits, the share with the same top-1 label, and the speed against float.\n")
    print(table([["Every layer in int8", "edge-album", "ONNX Runtime", "NNCF", "share", "settings"], *against_peers]))
    print(f"Our error is {np.exp(np.log(shares).mean()):.2f} of the better peer's, in the geometric mean.\n")
    print(table([["As published", "float, ms", "form", "", "size", "export"], *published]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
