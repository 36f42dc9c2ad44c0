"""The parity gate: a bundle, run as a device runs it, against the model that it was made from."""

import json
from dataclasses import replace

import numpy as np

from edge_export.gate.checks import Judge, manifest_check
from edge_export.gate.comparisons import Comparison
from edge_export.gate.evidence import with_evidence
from edge_export.gate.outputs import run_models
from edge_export.gate.pictures import Pictures
from edge_export.gate.verdict import Variant, Verdict
from edge_export.sources import Reference
from edge_runtime.bundle import Bundle, Classifier
from edge_runtime.parity.checks import Check


def run_gate(
    bundle: Bundle,
    comparison: Comparison,
    pictures: Pictures,
    *,
    converted: Reference | None = None,
    expected: np.ndarray | None = None,
) -> Verdict:
    """`converted` is what the float model was made from, if not the original. `expected` saves asking that again."""
    original, entry = comparison.model, bundle.model(comparison.model.task.name)
    verdict = replace(blank_verdict(comparison, pictures, entry), checks=[manifest_check(entry, original)])
    if len(entry.labels) != len(original.labels) or entry.preprocessing.shape != original.preprocessing.shape:
        return verdict

    outputs = run_models(bundle, comparison, pictures, converted or original, expected)
    expected = outputs.runs["float"].answers if outputs.expected is None else outputs.expected
    judge = judge_of(comparison, pictures, expected, converted)
    checks = judge.all_checks(outputs)
    if pictures.are_ours and judge.is_converted_exactly:
        checks = _with_carried_evidence(checks, original, entry)
    last = list(outputs.runs.values())[-1].answers
    return replace(
        verdict,
        checks=verdict.checks + checks,
        accuracy=comparison.accuracy(expected, pictures.targets),
        variants=[
            Variant(precision, run.size, comparison.accuracy(run.answers, pictures.targets), run.latency_ms)
            for precision, run in outputs.runs.items()
        ],
        int8_layers=outputs.kernels[0],
        float_layers=outputs.kernels[1],
        changes=judge.overall.changes(expected, last, pictures),
        disagreements=comparison.disagreements(expected, last, pictures, original),
    )


def judge_of(comparison: Comparison, pictures: Pictures, expected: np.ndarray, converted: Reference | None) -> Judge:
    is_exact = converted is None or converted is comparison.model
    return Judge(comparison, pictures, expected, not is_exact, is_exact)


def blank_verdict(comparison: Comparison, pictures: Pictures, entry: Classifier | None) -> Verdict:
    """With what is known before any model runs."""
    task = comparison.model.task
    return Verdict(
        task.name,
        len(pictures.samples),
        pictures.photos,
        pictures.description,
        task.headline,
        entry.provenance if entry else {},
        entry.terms if entry else "",
        labelled=pictures.labelled_in_words,
        changed_limits=comparison.limits.changed,
        release=entry.release if entry else "",
    )


def _with_carried_evidence(checks: list[Check], original: Reference, entry: Classifier) -> list[Check]:
    for precision in entry.variants:
        carried = original.evidence.get(precision)
        if carried and carried["recipe"] == json.loads(json.dumps(entry.provenance.get(precision))):
            checks = with_evidence(checks, f"{precision} against original", carried)
    return checks
