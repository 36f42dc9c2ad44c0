"""The export: prune, static model, ONNX, int8, gate, publish."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from edge_export.bundling import staging
from edge_export.bundling.assembly import REPORT_FOLDER, Assembly
from edge_export.convert.float_graph import fold_into_convs, to_fp16
from edge_export.convert.graphs import Graph
from edge_export.gate import report
from edge_export.gate.comparisons import comparison_for
from edge_export.gate.gate import Verdict, answers_of, run_gate
from edge_export.gate.limits import Limits
from edge_export.int8.quantizer import Quantizer, Recipe
from edge_export.int8.repair import Repair
from edge_export.pruning.prune import Pruning, pruned
from edge_export.sources import BundledFloat, Original, Reference, Trained
from edge_export.splits import DataOptions, ExportSplits, export_data, gate_data
from edge_runtime.bundle import Bundle
from edge_runtime.errors import EdgeError
from edge_train.models.devices import use_device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    out: Path = Path("bundle")
    quantize: Sequence[str] = ()
    """`int8`, `fp16`, both or neither."""
    pruning: Pruning | None = None
    data: DataOptions = field(default_factory=DataOptions)
    limits: Limits = field(default_factory=Limits)
    repair: bool = True
    drop_others: bool = False


@dataclass(frozen=True)
class GateResult:
    verdicts: list[Verdict]
    report: Path
    disagreements: Path | None = None

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)


def export(originals: Sequence[Original], options: Options) -> GateResult:
    """Publish a bundle at `options.out` if, and only if, it passes the gate."""
    out = options.out.resolve()
    tasks = _distinct_tasks(originals)
    options.data.check(originals)
    staging.check_destination(out, tasks, options.drop_others)
    use_device("cpu")
    with staging.workshop(out) as scratch:
        assembly = Assembly(scratch / "bundle")
        assembly.folder.mkdir()
        if any(original.task.of_faces for original in originals):
            assembly.add_detector(options.data.framing.detector, out)
        data = [_choose_data(original, options, assembly, scratch) for original in originals]
        verdicts = [_export_one(*pair, options, assembly, scratch) for pair in zip(originals, data, strict=True)]

        passed, failure = all(verdict.passed for verdict in verdicts), staging.beside(out, "failed")
        report.write_reports(verdicts, assembly.folder / REPORT_FOLDER if passed else failure)
        report.write_disagreements(verdicts, private := staging.beside(out, "disagreements.html"))
        if passed:
            assembly.seal()
            staging.check_destination(out, tasks, options.drop_others)
            staging.publish(assembly.folder, out)
            report.remove_reports(failure)
    return GateResult(verdicts, out / REPORT_FOLDER if passed else failure, private)


def _export_one(original: Original, data: ExportSplits, options: Options, assembly: Assembly, scratch: Path) -> Verdict:
    task, model = original.task, original
    log.info("Exporting the %s model. The gate has %d pictures: %s", task.name, len(data.gate), data.description)
    if options.pruning:
        model = pruned(original, data, options.pruning, staging.beside(options.out.resolve(), f"pruned-{task.name}"))
    provenance: dict[str, Any] = model.provenance()
    statics = {"float": model.to_static(scratch / task.name / "float")}
    graph = fold_into_convs(Graph.from_onnx(statics["float"].to_onnx()))
    wrapped = model.io.wrap(graph, task)
    variants = {"float": model.to_onnx(wrapped)}
    if "fp16" in options.quantize:
        variants["fp16"] = model.to_onnx(to_fp16(wrapped))
    expected = answers_of(original, data.gate)

    def gate() -> Verdict:
        assembly.add_model(model, variants, statics, provenance)
        return run_gate(assembly.seal(), original, data, options.limits, converted=model, expected=expected)

    if "int8" not in options.quantize:
        return gate()
    quantizer = Quantizer(model, statics["float"], graph, data, scratch / task.name)
    rejected: list[str] = []
    for recipe in _recipes(quantizer, variants["float"], model, data, options):
        variants["int8"], statics["int8"] = quantizer.onnx(recipe), quantizer.static(recipe)
        provenance["int8"] = {**asdict(recipe), "pictures": len(data.calibration), "rejected": list(rejected)}
        verdict = gate()
        failures = [check for check in verdict.checks if not check.passed]
        if not failures or any(not check.comparison.startswith("int8") for check in failures):
            break  # Other recipes can only mend what int8 broke.
        rejected.append(f"{recipe}: {failures[0].measure} {failures[0].value:.4g}, needs {failures[0].bound}")
        log.info("int8 misses the gate with %s", rejected[-1])
    log.info("int8 %s: %s", task.name, recipe)
    return verdict


def _recipes(
    quantizer: Quantizer, float_model: bytes, model: Original, data: ExportSplits, options: Options
) -> Iterator[Recipe]:
    yield quantizer.first_recipe
    if options.repair and data.search:
        log.info("Searching for a repair on %d other pictures", len(data.search))
        yield from Repair(quantizer, float_model, comparison_for(model, options.limits), data).recipes()


def _choose_data(original: Original, options: Options, assembly: Assembly, scratch: Path) -> ExportSplits:
    pruning = options.pruning is not None
    if pruning and not isinstance(original, Trained):
        raise EdgeError("--prune needs a checkpoint of edge-train: a static model cannot be fine-tuned")
    chosen = replace(options.data, framing=replace(options.data.framing, detector=assembly.detector))
    calibrating = pruning or ("int8" in options.quantize and not original.activation_ranges)
    return export_data(original, chosen, scratch, calibrating, pruning)


def _distinct_tasks(models: Sequence[Reference]) -> list[str]:
    tasks = [model.task.name for model in models]
    if not tasks or len(set(tasks)) < len(tasks):
        raise EdgeError(f"a bundle holds one model for each of its tasks, and these are: {', '.join(tasks)}")
    return tasks


def parity(
    folder: Path, originals: Sequence[Reference], options: DataOptions, limits: Limits, reports: Path
) -> GateResult:
    """The gate again. A model with no original is held to the bundle's own float model."""
    bundle = Bundle.open(folder)
    given = dict(zip(_distinct_tasks(originals), originals, strict=True)) if originals else {}
    floats = {task: BundledFloat.of(bundle, task) for task in (*bundle.models, *given)}
    options.check(list(floats.values()))
    if bundle.detector and not options.framing.detector:
        options = replace(options, framing=replace(options.framing, detector=bundle.folder / bundle.detector))
    use_device("cpu")
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        for task, own in floats.items():
            original = given.get(task, own)
            # A pruned bundle's float model is not meant to equal the checkpoint from before pruning.
            pruning = bundle.model(task).provenance.get("pruning")
            converted = own if pruning and pruning != original.provenance().get("pruning") else original
            data = gate_data(original, options, Path(scratch), allow_samples=True)
            verdicts.append(run_gate(bundle, original, data, limits, converted=converted))
    report.write_reports(verdicts, reports)
    return GateResult(verdicts, reports)
