"""The parity gate: a bundle, run as a device runs it, against the model that it was made from."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from edge_export.convert.model_io import ModelIO
from edge_export.convert.static import StaticModel
from edge_export.gate.comparisons import Comparison
from edge_export.gate.evidence import with_evidence
from edge_export.gate.kernels import count_kernels
from edge_export.gate.pictures import Pictures
from edge_export.gate.verdict import Variant, Verdict
from edge_export.sources import Reference
from edge_runtime.analyzer import Analyzer
from edge_runtime.bench import median_seconds
from edge_runtime.bundle import PRECISIONS, Bundle
from edge_runtime.parity.checks import Check
from edge_runtime.parity.limits import Limits
from edge_runtime.sessions import Session
from edge_train.data.images import all_pixels, pixel_batches
from edge_train.data.samples import Sample

STATIC_FOLDER, AGAINST_STATIC = "paddle", "int8 against static int8"
_FLOAT_PICTURES, _STATIC_INT8_PICTURES = 8, 48


def answers_of(model: Reference, samples: Sequence[Sample]) -> np.ndarray:
    return model.task.answers(model.predict(pixel_batches(samples, model.preprocessing, "Running the original")))


def run_gate(
    bundle: Bundle,
    comparison: Comparison,
    pictures: Pictures,
    *,
    converted: Reference | None = None,
    expected: np.ndarray | None = None,
) -> Verdict:
    """`converted` is the pruned model, if the bundle's is one. `expected` saves asking the original again."""
    original, samples, targets = comparison.model, pictures.samples, pictures.targets
    task, entry = original.task.name, bundle.model(original.task.name)
    is_pruned = converted is not None and converted is not original
    overall = replace(comparison, limits=comparison.limits.for_pruning()) if is_pruned else comparison
    counts = (len(samples), pictures.photos, pictures.description)
    verdict = Verdict(task, *counts, original.task.headline, entry.provenance, entry.terms)

    differing = [
        key for key in ("labels", "thresholds", "preprocessing") if getattr(entry, key) != getattr(original, key)
    ]
    verdict.add(
        "float", [Check("manifest against original", "differences", len(differing), 0, note=", ".join(differing))]
    )
    if len(entry.labels) != len(original.labels) or entry.preprocessing.shape != original.preprocessing.shape:
        return verdict
    if "float" in entry.variants:
        verdict.add("", _float_checks(bundle, converted or original, samples[:_FLOAT_PICTURES], comparison.limits))
    if expected is None and not (original.is_transformer and "float" in entry.variants):
        expected = answers_of(original, samples)

    float_answers = None
    for precision in (precision for precision in reversed(PRECISIONS) if precision in entry.variants):
        analyzer = Analyzer(bundle.folder, device="cpu", precision=precision)
        answers = comparison.ask(analyzer, pictures)
        if expected is None:  # Paddle takes a second a picture, and the float ONNX has just been held to it.
            expected = answers
        else:
            checks = overall.fidelity(f"{precision} against original", expected, answers, pictures)
            evidence = original.evidence.get(precision) if pictures.are_ours and not is_pruned else None
            if evidence and evidence["recipe"] == json.loads(json.dumps(entry.provenance.get(precision))):
                checks = with_evidence(checks, evidence)
                verdict.notes.append(
                    f"It is the {precision} model that was measured on {evidence['photos']} validation photos."
                )
            is_exact = precision == "float" and not is_pruned  # The float checks hold it far closer than any rate.
            verdict.add(precision, [check.as_measured() for check in checks] if is_exact else checks)
        if precision == "float":
            float_answers = answers
        elif is_pruned and float_answers is not None:
            verdict.add(
                precision, comparison.agreement(f"{precision} against pruned float", float_answers, answers, pictures)
            )
        verdict.add(precision, [comparison.against_constant(f"{precision} against a constant", answers, targets)])
        if precision == "int8":
            verdict.add(precision, _int8_checks(analyzer, comparison, pictures.first(_STATIC_INT8_PICTURES), answers))
            verdict.int8_layers, verdict.float_layers = count_kernels(bundle.read(entry.variants[precision]))
        test = analyzer.self_test(task)
        verdict.add(precision, [Check(f"{precision} self-test", "difference", test.difference, test.limit)])
        verdict.accuracy = comparison.accuracy(expected, targets)
        verdict.variants.append(measured(bundle, task, precision, comparison.accuracy(answers, targets)))
        verdict.changes = overall.changes(expected, answers, pictures)
        verdict.disagreements = comparison.disagreements(expected, answers, pictures, original)
    return verdict


def _static_probabilities(bundle: Bundle, model: Reference, precision: str, samples: Sequence[Sample]) -> Any:
    """None if the bundle's static models were left out."""
    static = StaticModel.in_folder(bundle.folder / STATIC_FOLDER / f"{model.task.name}.{precision}")
    if not all(file.exists() for file in static.files):
        return None
    io = ModelIO(**bundle.model(model.task.name).provenance["static_contract"])
    batches = pixel_batches(samples, model.preprocessing, f"Running static {precision}", 7)  # Eight are 7 and 1.
    return io.probabilities(static.run(map(io.inputs, batches)), model.task)


def _float_checks(bundle: Bundle, model: Reference, samples: Sequence[Sample], limits: Limits) -> Iterator[Check]:
    pixels = all_pixels(samples, model.preprocessing)
    expected = model.predict(iter([pixels]))
    session = Session(bundle.read(bundle.model(model.task.name).variants["float"]))
    results = {
        "float static model": _static_probabilities(bundle, model, "float", samples),
        "float ONNX, batch 1": np.stack([session.predict(one) for one in pixels]),
        f"float ONNX, batch {len(pixels)}": session.run(pixels)[0],
    }
    for name, found in results.items():
        if found is not None:
            yield Check(name, "probability difference", float(abs(found - expected).max()), limits.float_difference)


def _int8_checks(
    analyzer: Analyzer, comparison: Comparison, pictures: Pictures, answers: np.ndarray
) -> Iterator[Check]:
    bundle, task = analyzer.bundle, comparison.model.task
    if (static := _static_probabilities(bundle, comparison.model, "int8", pictures.samples)) is not None:
        yield comparison.static_agreement(AGAINST_STATIC, task.answers(static), answers[: len(static)], pictures)


def measured(bundle: Bundle, task: str, precision: str, accuracy: float | None) -> Variant:
    entry = bundle.model(task)
    model, pixels = bundle.read(entry.variants[precision]), np.full((*entry.preprocessing.shape, 3), 128, "u1")
    return Variant(precision, len(model), accuracy, 1000 * median_seconds(partial(Session(model).predict, pixels), 0.2))
