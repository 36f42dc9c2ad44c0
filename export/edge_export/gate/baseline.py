"""A bundle against the last release, on labelled pictures."""

from edge_export.gate.comparisons import Comparison
from edge_export.gate.gate import measured
from edge_export.gate.pictures import Pictures
from edge_export.gate.verdict import Verdict
from edge_export.sources import Bundled
from edge_runtime.analyzer import Analyzer
from edge_runtime.bundle import Bundle
from edge_runtime.errors import EdgeError
from edge_runtime.parity.checks import Check


def against_baseline(new: Bundle, old: Bundle, comparison: Comparison, pictures: Pictures) -> Verdict:
    """Each runs in the precision that a CPU would choose. The comparison's model is the old one."""
    task, entry = comparison.model.task, new.models.get(comparison.model.task.name)
    verdict = Verdict(
        task.name,
        len(pictures.samples),
        pictures.photos,
        pictures.description,
        task.headline,
        {},
        entry.terms if entry else "",
        "baseline",
    )
    if entry is None:
        verdict.add("", [Check("new against baseline", "models lost", 1, 0, note=task.name)])
        return verdict
    analyzer, model = Analyzer(new.folder, device="cpu"), Bundled.of(new, task.name)
    before, after = comparison.ask(Analyzer(old.folder, device="cpu"), pictures), comparison.ask(analyzer, pictures)
    if (accuracy := comparison.accuracy(before, pictures.targets)) is None:
        raise EdgeError(
            f"--baseline compares accuracy, so --data needs more labelled pictures for the {task.name} model"
        )
    verdict.accuracy, precision = accuracy, analyzer.precision(task.name)
    verdict.add(precision, comparison.against_baseline(model, before, after, pictures))
    verdict.variants.append(measured(new, task.name, precision, comparison.accuracy(after, pictures.targets)))
    verdict.disagreements = comparison.disagreements(before, after, pictures, model)
    changed = sum(bool(one.change) for one in verdict.disagreements)
    verdict.notes.append(
        f"The answers for {changed} of {len(pictures.samples)} pictures changed: changes.csv lists them."
    )
    return verdict
