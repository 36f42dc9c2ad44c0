"""How well the gate tells faulty exports from sound ones: python benchmarks/mutations.py BUNDLE [DATA]

BUNDLE is the starters in int8. Each seeded fault goes into a copy of it, which is gated on the sample photos and on 10,
100 and 700 unlabelled pictures of DATA's validation lists. Those lists' labels give the fault's cost. The static models
are left out, so that they cannot give a fault away. Without DATA, a few gross faults are gated on the sample photos.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, array, inputs
from edge_export.gate.comparisons import Comparison
from edge_export.gate.gate import answers_of, run_gate
from edge_export.gate.pictures import Pictures
from edge_export.gate.samples import write_gate_samples
from edge_export.sources import Bundled
from edge_export.tasks import comparison_for
from edge_runtime import Analyzer
from edge_runtime.bundle import Bundle
from edge_runtime.parity.limits import Limits
from edge_runtime.sessions import Session
from edge_train.data.sources import read_source
from edge_train.data.tables import Problems

SIZES, SOUND_SIZE, SOUND_DRAWS = (10, 100, 700), 300, 10


@dataclass(frozen=True)
class Fault:
    name: str
    in_graph: Callable[[ir.Graph], None] = lambda _: None
    in_manifest: Callable[[Any], Any] = lambda entry: entry
    is_gross: bool = False


def on_logits(graph: ir.Graph, op: str, operand: np.ndarray, **attributes: Any) -> None:
    last = graph.outputs[0].producer()
    last.replace_input_with(0, add(graph, op, last.inputs[0], operand, **attributes))


def on_pixels(graph: ir.Graph, order: list[int]) -> None:
    (reader,) = graph.inputs[0].consumers()
    reader.replace_input_with(0, add(graph, "Gather", graph.inputs[0], np.array(order), axis=3))


def on_layer(graph: ir.Graph, layer: int, part: str, factor: float) -> None:
    """Multiplies a convolution's input scale, or the weights of its largest channel."""
    conv = [node for node in graph if node.op_type == "Conv"][layer]
    value = inputs(conv.inputs[0 if part == "scale" else 1].producer())[1]
    changed = array(value).copy()
    changed[() if part == "scale" else changed.argmax()] *= factor
    value.const_value = ir.tensor(changed)


def shared_faults(random: np.random.Generator) -> Iterator[Fault]:
    yield Fault("colours swapped", partial(on_pixels, order=[2, 1, 0]), is_gross=True)
    yield Fault("green for red", partial(on_pixels, order=[1, 1, 2]))
    for part, factors in (("scale", (0.5, 0.8, 1.25, 2)), ("channel", (0, -1, 4, 30))):
        for factor, layer in zip(factors * 2, random.integers(1, 40, 8), strict=True):
            yield Fault(f"{part} of layer {layer} × {factor}", partial(on_layer, layer=layer, part=part, factor=factor))
    for factor in (0.5, 0.8):
        yield Fault(f"logits × {factor}", partial(on_logits, op="Mul", operand=np.float32(factor)))


def album_faults(labels: tuple[str, ...], random: np.random.Generator) -> Iterator[Fault]:
    for shift, label in zip((-0.5, -1, -1.5, -2, -3, -20, 1, 3) * 2, random.permutation(len(labels)), strict=False):
        operand = np.float32(shift) * (np.arange(len(labels)) == label)
        yield Fault(
            f"{labels[label]} {shift:+} in log-odds",
            partial(on_logits, op="Add", operand=operand),
            is_gross=shift == -20,
        )
    order, (one, other) = np.arange(len(labels)), random.choice(len(labels), 2, replace=False)
    order[[one, other]] = other, one
    yield Fault(f"{labels[one]} and {labels[other]} swapped", partial(on_logits, op="Gather", operand=order, axis=1))
    yield Fault(
        "a wrong threshold", in_manifest=lambda e: replace(e, thresholds=(0.99, *e.thresholds[1:])), is_gross=True
    )


def age_faults(labels: tuple[str, ...], random: np.random.Generator) -> Iterator[Fault]:
    for years in (1, -2, 3, -5):
        order = (np.arange(len(labels)) - years).clip(0, len(labels) - 1)
        yield Fault(f"ages {years:+}", partial(on_logits, op="Gather", operand=order, axis=1), is_gross=years == 3)
    yield Fault("nobody over 60", partial(on_logits, op="Add", operand=np.float32(-20) * (np.arange(len(labels)) > 60)))


def spoiled(sound: Bundle, model: Bundled, fault: Fault, folder: Path) -> Bundle:
    """With a self-test that matches, as if the export itself had made the fault."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    entry = sound.model(model.task.name)
    fault.in_graph((graph := ir.load(sound.folder / entry.variants["int8"])).graph)
    (folder / entry.variants["int8"]).write_bytes(data := model.to_onnx(graph))
    pixels = np.load(sound.folder / entry.self_test)["pixels"]
    np.savez(folder / entry.self_test, pixels=pixels, int8=Session(data).run(pixels)[0])
    entry = fault.in_manifest(replace(entry, variants={"int8": entry.variants["int8"]}))
    return Bundle.seal(folder, {model.task.name: entry}, None, {})


def cost(bundle: Bundle, comparison: Comparison, pictures: Pictures, expected: np.ndarray) -> tuple[str, bool]:
    """In words, and whether it is one that the gate must catch."""
    found, targets, model = comparison.ask(Analyzer(bundle.folder), pictures), pictures.targets, comparison.model
    loss = abs(comparison.accuracy(found, targets) - comparison.accuracy(expected, targets))
    if not model.thresholds:
        return f"MAE {loss:.2f}", loss >= 0.5
    before, after = (
        ((answers >= np.array(one.thresholds, float)) & (targets == 1)).sum(axis=0)
        for answers, one in ((expected, model), (found, bundle.model(model.task.name)))
    )
    recall = (after[before > 0] / before[before > 0]).min()
    return f"mAP {loss:.3f}, recall × {recall:.2f}", loss >= 0.02 or recall <= 0.5


def mistakes(sound: Bundle, task: str, data: Path | None, scratch: Path) -> int:
    model, random = Bundled.of(sound, task), np.random.default_rng(0)
    comparison, count = comparison_for(model, Limits()), 0
    own = {"album": album_faults, "age": age_faults}[task]
    faults = [fault for fault in (*shared_faults(random), *own(model.labels, random)) if data or fault.is_gross]
    samples = write_gate_samples(scratch / task, model.task.of_faces)
    sets = {"samples": (samples, answers_of(model, samples.samples))}
    if data:
        listed = read_source(data / task / "valid.txt", model.task, Problems())[0]
        whole, expected = Pictures.of(listed, "", model), answers_of(model, listed)

        def drawn(size: int) -> tuple[Pictures, np.ndarray]:
            rows = random.permutation(len(listed))[:size]
            return Pictures([listed[row] for row in rows], "", whole.weights[rows]), expected[rows]

        sets |= {str(size): drawn(size) for size in SIZES}

    def gate(bundle: Bundle, pictures: Pictures, answers: np.ndarray) -> str:
        verdict = run_gate(bundle, comparison, pictures, expected=answers)
        return "pass" if verdict.passed else "fail" if verdict.failed else "unsettled"

    for fault in [Fault("sound"), *faults]:
        bundle = spoiled(sound, model, fault, scratch / "bundle")
        words, is_harmful = cost(bundle, comparison, whole, expected) if data else ("", fault.is_gross)
        results = {name: gate(bundle, *one) for name, one in sets.items()}
        is_wrong = is_harmful and "pass" in results.values()
        if fault.name == "sound":
            draws = [gate(bundle, *drawn(SOUND_SIZE)) for _ in range(SOUND_DRAWS if data else 0)]
            words += f"; {draws.count('pass')} of {len(draws)} draws of {SOUND_SIZE} pass"
            is_wrong = {*draws, results["samples"], results.get(str(SIZES[-1]), "pass")} != {"pass"}
        count += is_wrong
        kind = "WRONG" if is_wrong else "harmful" if is_harmful else ""
        print(
            f"{task:6}{fault.name:34}{kind:8}{' '.join(f'{k}:{v:9}' for k, v in results.items())} {words}", flush=True
        )
    return count


if __name__ == "__main__":
    bundle, folder = Bundle.open(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None
    with tempfile.TemporaryDirectory() as temporary:
        wrong = sum(mistakes(bundle, task, folder, Path(temporary)) for task in bundle.models)
    print(f"{wrong} wrong verdicts")
    sys.exit(bool(wrong))
