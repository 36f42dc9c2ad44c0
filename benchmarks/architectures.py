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
from peers import nncf_model, onnx_runtime_models, openvino
from timing import in_turns

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
IO = ModelIO(*(tuple(255 * value for value in values) for values in IMAGENET.values()))
# How many photos serve each end. The last are seen by no export.
PARTS = {"calibration": 64, "search": 100, "gate": 300, "scoring": 200}
Model = Callable[[np.ndarray], np.ndarray]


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
    if not (verdict := (folder := work / "exports" / source.name) / "verdict.json").exists():
        model = imported(source, task="class", **IMAGENET)
        options = {"quantize": "int8", "data": work / "gate", "calibration": work / "calibration", "lean": True}
        (found,) = export(model, out=folder / "bundle", **options).verdicts
        if not found.passed:  # To be measured all the same.
            limits = {"top1_flips": 1, "log_odds_shift": 1e9, "static_tag_flips": 1}
            export(model, out=folder / "bundle", repair=False, limits=limits, **options)
        misses = [f"{c.measure} {c.value:.3g} ({c.result}, {c.bound})" for c in found.checks if not c.passed]
        ir.save(graph := model.floats(folder).folded, plain := folder / "float.onnx")
        (folder / "pixels.onnx").write_bytes(model.to_onnx(model.io.wrap(graph, model.task)))
        for name, data in onnx_runtime_models(plain, IO.inputs(calibration)).items():
            (folder / f"ort {name}.onnx").write_bytes(data)
        nncf_model(plain, IO.inputs(calibration), folder / "nncf.xml")
        chosen = len(found.provenance["int8"]["float_layers"]) if found.passed else 0
        verdict.write_text(json.dumps("; ".join(misses) or f"passes{f', {chosen} in float' * bool(chosen)}"))
    return folder


def contenders(folder: Path) -> Iterator[tuple[str, Model, int]]:
    """Each from uint8 pixels to probabilities, with its size."""

    def wrapped(run: Callable[[np.ndarray], Any]) -> Model:
        return lambda pixels: (scores := np.exp(run(IO.inputs(pixels))[0].astype(float))) / scores.sum()

    for name, file in (("float", folder / "pixels.onnx"), ("ours", folder / "bundle/class.int8.onnx")):
        yield name, lambda pixels, run=Session(file.read_bytes()).run: run(pixels)[0], file.stat().st_size  # noqa: B008
    for file in sorted(folder.glob("ort *.onnx")):
        yield file.stem, wrapped(Session(file.read_bytes()).run), file.stat().st_size
    yield "nncf", wrapped(openvino(folder / "nncf.xml")), (folder / "nncf.bin").stat().st_size


def row(folder: Path, pixels: np.ndarray) -> list[str]:
    found = {name: (run, size) for name, run, size in contenders(folder)}
    answers = {name: np.concatenate([run(one[None]) for one in pixels]) for name, (run, _) in found.items()}
    logs = {name: np.log(scores.clip(1e-30)) for name, scores in answers.items()}
    errors = {name: (one - logs["float"]).std(axis=1).mean() for name, one in logs.items()}
    best = min((name for name in found if name.startswith("ort")), key=errors.__getitem__)
    jobs = {
        name: lambda run=found[name][0]: [run(one[None]) for one in pixels[:4]]
        for name in ("float", "ours", best, "nncf")
    }
    seconds = in_turns(jobs, rounds=7)
    cells = [folder.name, f"{250 * seconds['float']:.1f}"]
    for name in ("ours", best, "nncf"):
        same = (answers[name].argmax(axis=1) == answers["float"].argmax(axis=1)).mean()
        cells.append(
            f"{found[name][1] / 1e6:.1f} MB, {seconds['float'] / seconds[name]:.1f}×, {same:.1%}, {errors[name]:.3f}"
        )
    return [*cells, best.removeprefix("ort "), json.loads((folder / "verdict.json").read_text())]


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
