"""Foreign architectures in int8, beside other quantizers: python benchmarks/architectures.py PHOTOS WORK [NAME…]

PHOTOS is a folder of at least 700 photos. WORK gets the networks, and keeps each export for the next run. Any other
folder in WORK/models with an inference.pdmodel for 224 pixels is measured too. Needs the export extra, and nncf.
"""

import json
import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

import networks
from edge_export import export, imported
from edge_export.convert.model_io import ModelIO
from edge_runtime.console import table
from edge_runtime.pictures.decoding import decode
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_runtime.sessions import Session
from peers import nncf_models, onnx_runtime_models, openvino
from timing import in_turns

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
IO = ModelIO(*(tuple(255 * value for value in values) for values in IMAGENET.values()))
# How many photos serve each end. The last are seen by no export.
PARTS = {"calibration": 64, "search": 100, "gate": 300, "scoring": 200}
OURS = ("float", "ours", "repaired")
Model = Callable[[np.ndarray], Any]


def parts_of(photos: Path, work: Path) -> dict[str, np.ndarray]:
    order, pixels = iter(np.random.default_rng(0).permutation(sorted(photos.iterdir()))), {}
    for part, count in PARTS.items():
        chosen, folder = [next(order) for _ in range(count)], work / {"search": "calibration"}.get(part, part)
        folder.mkdir(parents=True, exist_ok=True)
        pixels[part] = np.stack(
            [Preprocessing(networks.SIZE)(decode(shutil.copy(one, folder)).image) for one in chosen]
        )
    return pixels


def exported(source: Path, work: Path, calibration: np.ndarray) -> Path:
    """A folder with our bundle, its verdict, and the peers' models."""
    folder, wide = work / "exports" / source.name, {"top1_flips": 1, "log_odds_shift": 1e9, "static_tag_flips": 1}
    options = {"quantize": "int8", "data": work / "gate", "calibration": work / "calibration", "lean": True}
    if not (verdict := folder / "verdict.json").exists():
        model = imported(source, task="class", **IMAGENET)
        (found,) = export(model, out=folder / "bundle", **options).verdicts
        misses = [f"{c.measure} {c.value:.3g} ({c.result}, {c.bound})" for c in found.checks if not c.passed]
        ir.save(graph := model.floats(folder).folded, folder / "float.onnx")
        (folder / "pixels.onnx").write_bytes(model.to_onnx(model.io.wrap(graph, model.task)))
        chosen = len(found.provenance["int8"]["float_layers"])
        verdict.write_text(json.dumps("; ".join(misses) or f"passes{f', {chosen} in float' * bool(chosen)}"))
    if json.loads(verdict.read_text()) != "passes" and not (folder / "unrepaired").exists():
        model = imported(source, task="class", **IMAGENET)
        export(model, out=folder / "unrepaired", repair=False, limits=wide, **options)  # To compare like with like.
    if not any(folder.glob("ort *")):
        for name, data in onnx_runtime_models(folder / "float.onnx", IO.inputs(calibration)).items():
            (folder / f"ort {name}.onnx").write_bytes(data)
    if not any(folder.glob("nncf*")):
        nncf_models(folder / "float.onnx", IO.inputs(calibration), folder)
    return folder


def contenders(folder: Path) -> Iterator[tuple[str, Model, int]]:
    """With their sizes. Ours go from pixels to probabilities, and the peers only from normalised floats to logits."""
    ours = [file for name in ("unrepaired", "bundle") for file in folder.glob(f"{name}/class.int8.onnx")]
    files = dict(zip(OURS, [folder / "pixels.onnx", *ours], strict=False))
    for name, file in (files | {file.stem: file for file in sorted(folder.glob("ort *.onnx"))}).items():
        yield name, Session(file.read_bytes()).run, file.stat().st_size
    for file in sorted(folder.glob("nncf*.xml")):
        yield file.stem, openvino(file), file.with_suffix(".bin").stat().st_size


def row(folder: Path, pixels: np.ndarray) -> list[str]:
    floats, jobs, logits, sizes = IO.inputs(pixels), {}, {}, {}
    for name, run, sizes[name] in contenders(folder):
        inputs = (pixels if name in OURS else floats)[:, None]
        outputs = np.concatenate([run(one)[0] for one in inputs])
        logits[name] = np.log(outputs.clip(1e-30)) if name in OURS else outputs
        jobs[name] = lambda run=run, inputs=inputs: list(map(run, inputs[:4]))
    errors = {name: (one - logits["float"]).std(axis=1).mean() for name, one in logits.items()}
    closest = sorted(jobs, key=errors.__getitem__)
    shown = tuple(next(name for name in closest if name.startswith(maker)) for maker in ("ours", "ort", "nncf"))
    seconds = in_turns({name: jobs[name] for name in jobs if name in OURS + shown}, rounds=7)
    cells = [folder.name, f"{250 * seconds['float']:.1f}"]
    for name in shown:
        same, speed = (
            (logits[name].argmax(axis=1) == logits["float"].argmax(axis=1)).mean(),
            seconds["float"] / seconds[name],
        )
        cells.append(f"{sizes[name] / 1e6:.1f} MB, {speed:.1f}×, {same:.0%}, {errors[name]:.2f}")
    repaired = (
        f", {seconds['float'] / seconds['repaired']:.1f}×, {errors['repaired']:.2f}" if "repaired" in jobs else ""
    )
    return [*cells, shown[1].removeprefix("ort "), json.loads((folder / "verdict.json").read_text()) + repaired]


def main(photos: Path, work: Path, names: list[str]) -> None:
    logging.disable(logging.WARNING)
    pixels = parts_of(photos, work)
    networks.save_all(IO.inputs(pixels["search"][:24]), work / "models")
    sources = [work / "models" / name for name in names] or sorted((work / "models").iterdir())
    folders = [exported(source, work, pixels["calibration"]) for source in sources]
    print("Size, speed against float, the same top-1, and the error in the logits")
    header = ["", "float, ms", "edge-album", "ONNX Runtime", "NNCF on OpenVINO", "its calibration", "our gate"]
    print(table([header, *(row(folder, pixels["scoring"]) for folder in folders)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
