"""A bundle against the last release, on labelled pictures."""

from dataclasses import replace

from edge_export.gate.comparisons import Comparison
from edge_export.gate.gate import blank_verdict
from edge_export.gate.outputs import latencies_ms
from edge_export.gate.pictures import Pictures
from edge_export.gate.verdict import Variant, Verdict
from edge_export.sources import Bundled
from edge_runtime.analyzer import Analyzer
from edge_runtime.bundle import Bundle
from edge_runtime.errors import EdgeError
from edge_runtime.parity.checks import Check

_REMEDY = "The new bundle is worse than the last release. changes.csv lists the pictures whose answers changed."


def against_baseline(new: Bundle, old: Bundle, comparison: Comparison, pictures: Pictures) -> Verdict:
    """Each runs in the precision that a CPU would choose. The comparison's model is the old one."""
    task, entry = comparison.model.task, new.models.get(comparison.model.task.name)
    verdict = replace(blank_verdict(comparison, pictures, entry), provenance={}, reference="baseline")
    if entry is None:
        lost = Check("new against baseline", "models lost", 1, 0, note=task.name, measured_on="the manifest")
        return replace(verdict, checks=[replace(lost, remedy=f"Export a model for {task.name} too.")])
    analyzer, model = Analyzer(new.folder, device="cpu"), Bundled.of(new, task.name)
    before, after = comparison.ask(Analyzer(old.folder, device="cpu"), pictures), comparison.ask(analyzer, pictures)
    if (accuracy := comparison.accuracy(before, pictures.targets)) is None:
        raise EdgeError(
            f"--baseline compares accuracy, so --data needs more labelled pictures for the {task.name} model"
        )
    precision = analyzer.precision(task.name)
    file = new.read(entry.variants[precision])
    latency = latencies_ms({precision: file}, entry.preprocessing.shape)[precision]
    disagreements = comparison.disagreements(before, after, pictures, model)
    changed = sum(bool(one.change) for one in disagreements)
    return replace(
        verdict,
        accuracy=accuracy,
        checks=[
            replace(check, precision=precision, measured_on=pictures.labelled_in_words, remedy=_REMEDY)
            for check in comparison.against_baseline(model, before, after, pictures)
        ],
        variants=[Variant(precision, len(file), comparison.accuracy(after, pictures.targets), latency)],
        disagreements=disagreements,
        notes=[f"The answers for {changed} of {len(pictures.samples)} pictures changed: changes.csv lists them."],
    )
