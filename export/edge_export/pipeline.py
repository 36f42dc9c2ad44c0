"""The export: prune, static model, ONNX, int8, gate, publish."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from edge_export.arguments import any_original, data_sources, distinct_tasks
from edge_export.bundling import staging
from edge_export.bundling.assembly import REPORT_FOLDER, Assembly, Conversion
from edge_export.convert.float_graph import to_fp16
from edge_export.convert.static import StaticModel
from edge_export.foreign.models import Imported
from edge_export.gate import report
from edge_export.gate.gate import AGAINST_STATIC, answers_of, run_gate
from edge_export.gate.preprocessing import preprocessing_checks
from edge_export.gate.verdict import GateResult, Verdict
from edge_export.int8.quantizer import Quantizer, Recipe, quantized_transformer
from edge_export.int8.repair import Repair
from edge_export.pruning.prune import Pruning, pruned
from edge_export.sources import Floats, Model, Original, Trained, starters
from edge_export.splits import DataOptions, ExportSplits, export_data
from edge_export.tasks import comparison_for
from edge_runtime.bundle import PRECISIONS
from edge_runtime.errors import CallError, EdgeError
from edge_runtime.files import Place, as_path
from edge_runtime.parity.checks import Check
from edge_runtime.parity.limits import Limits
from edge_train.data.images import Framing
from edge_train.models.devices import on_device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Options:
    out: Path
    quantize: Sequence[str]
    pruning: Pruning | None
    data: DataOptions
    limits: Limits
    repair: bool


def export(
    *models: Model,
    out: Place = "bundle",
    quantize: str | Sequence[str] = (),
    prune: float | None = None,
    recovery_steps: int | None = None,
    data: Place | Iterable[Place] = (),
    calibration: Place | Iterable[Place] = (),
    images: Place | None = None,
    crops: bool | None = None,
    face_detector: Place | None = None,
    limits: Mapping[str, float] | None = None,
    repair: bool = True,
    drop_others: bool = False,
    lean: bool = False,
) -> GateResult:
    """What `edge-export` does, with its options by their names. It publishes at `out` only if the gate passes."""
    originals, target = [*map(any_original, models)] or starters(), Path(out).resolve()
    tasks, precisions = distinct_tasks(originals), [quantize] if isinstance(quantize, str) else quantize
    sources = DataOptions(
        data_sources(data, originals),
        data_sources(calibration, originals),
        as_path(images),
        Framing(crops, as_path(face_detector)),
    )
    pruning = Pruning(prune, Pruning.recovery_steps if recovery_steps is None else recovery_steps) if prune else None
    options = _Options(target, precisions, pruning, sources, Limits().with_changes(limits or {}), repair)
    _check(originals, options, recovery_steps)
    staging.check_destination(target, tasks, drop_others)
    with on_device("cpu"), staging.workshop(target) as scratch:
        assembly = Assembly(scratch / "bundle")
        assembly.folder.mkdir()
        if any(original.task.of_faces for original in originals):
            assembly.add_detector(sources.framing.detector, target)
        splits = [_choose_pictures(original, options, assembly, scratch) for original in originals]
        verdicts = [_export_one(*pair, options, assembly, scratch) for pair in zip(originals, splits, strict=True)]

        passed, failure = all(verdict.passed for verdict in verdicts), staging.beside(target, "failed")
        report.write_reports(
            verdicts, assembly.folder / REPORT_FOLDER if passed else failure, f"{target.name}.disagreements.html"
        )
        report.write_disagreements(verdicts, private := staging.beside(target, "disagreements.html"))
        if passed:
            if lean:
                assembly.make_lean()
            assembly.seal()
            staging.check_destination(target, tasks, drop_others)
            staging.publish(assembly.folder, target)
            report.remove_reports(failure)
    return GateResult(verdicts, target / REPORT_FOLDER if passed else failure, private)


def _export_one(
    original: Original, splits: ExportSplits, options: _Options, assembly: Assembly, scratch: Path
) -> Verdict:
    log.info(
        "Exporting the %s model. The gate has %d pictures: %s",
        original.task.name,
        len(splits.gate.samples),
        splits.gate.description,
    )
    model = _prune(original, splits, options)
    floats, conversion = _convert(model, options, scratch / model.task.name)
    gate = _gate(original, splits, options, assembly)
    if "int8" not in options.quantize:
        return gate(conversion)
    try:
        return _first_to_pass(_quantize(conversion, floats, splits, options, scratch / model.task.name), gate)
    except Exception as error:  # Another's graph can trip ONNX's tools in any way.
        if isinstance(error, EdgeError | OSError) or not isinstance(model, Imported):
            raise
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:400]
        raise EdgeError(f"the model cannot be quantized ({reason}). Without --quantize it exports in float") from error


def _prune(original: Original, splits: ExportSplits, options: _Options) -> Original:
    if not (options.pruning and isinstance(original, Trained)):
        return original
    return pruned(original, splits, options.pruning, staging.beside(options.out, f"pruned-{original.task.name}"))


def _convert(model: Original, options: _Options, scratch: Path) -> tuple[Floats, Conversion]:
    floats = model.floats(scratch / "float")
    wrapped = model.io.wrap(floats.graph, model.task)
    variants = {"float": model.to_onnx(wrapped)}
    if "fp16" in options.quantize:
        variants["fp16"] = model.to_onnx(to_fp16(wrapped))
    return floats, Conversion(model, variants, {"float": floats.static}, model.provenance())


def _quantize(
    plain: Conversion, floats: Floats, splits: ExportSplits, options: _Options, scratch: Path
) -> Iterator[tuple[Recipe, Conversion]]:
    """Ever more careful int8 forms, for as long as the gate rejects them."""
    model = plain.model

    def attempt(recipe: Recipe, onnx: bytes, static: StaticModel | None = None) -> tuple[Recipe, Conversion]:
        provenance = plain.provenance | {"int8": {**asdict(recipe), "pictures": len(splits.calibration)}}
        return recipe, Conversion(model, plain.variants | {"int8": onnx}, plain.statics | {"int8": static}, provenance)

    if model.is_transformer:
        yield attempt(*quantized_transformer(model, floats.graph))
        return
    quantizer = Quantizer(model, floats, splits, scratch)
    yield attempt(first := quantizer.first_recipe, quantizer.onnx(first), quantizer.static(first))
    if options.repair and splits.search:
        log.info("Searching for a repair on %d other pictures", len(splits.search))
        repair = Repair(quantizer, plain.variants["float"], comparison_for(model, options.limits), splits)
        for recipe in repair.recipes():
            yield attempt(recipe, quantizer.onnx(recipe), quantizer.static(recipe))


def _gate(
    original: Original, splits: ExportSplits, options: _Options, assembly: Assembly
) -> Callable[[Conversion], Verdict]:
    comparison = comparison_for(original, options.limits)
    expected = None if original.is_transformer else answers_of(original, splits.gate.samples)
    checks, notes = preprocessing_checks(comparison, splits.gate)

    def gate(conversion: Conversion) -> Verdict:
        assembly.add_model(conversion)
        verdict = run_gate(assembly.seal(), comparison, splits.gate, converted=conversion.model, expected=expected)
        verdict = replace(verdict, checks=checks + verdict.checks, notes=notes + verdict.notes)
        return _without_a_poor_static_model(verdict, assembly)

    return gate


def _without_a_poor_static_model(verdict: Verdict, assembly: Assembly) -> Verdict:
    """PaddleSlim's own int8 is coarser than the rewrite's. Where it alone misses the gate, it alone is withheld."""
    misses = [check for check in verdict.checks if check.failed]
    if [check.comparison for check in misses] != [AGAINST_STATIC]:
        return verdict
    assembly.drop_static(verdict.task, "int8")
    figure = f"{misses[0].measure} {misses[0].value:.3g}, needs {misses[0].bound}"
    note = f"PaddleSlim's static int8 model is too far from the ONNX one ({figure}), and is left out of the bundle."
    return replace(
        verdict, checks=[check for check in verdict.checks if not check.failed], notes=[*verdict.notes, note]
    )


def _first_to_pass(attempts: Iterator[tuple[Recipe, Conversion]], gate: Callable[[Conversion], Verdict]) -> Verdict:
    rejected: list[str] = []
    lacking = 0
    for recipe, conversion in attempts:
        conversion.provenance["int8"]["rejected"] = list(rejected)
        verdict = gate(conversion)
        misses = sorted((check for check in verdict.checks if not check.passed), key=lambda check: not check.failed)
        # Other recipes can mend only what int8 broke, and not a lack of pictures.
        if any(check.precision != "int8" for check in misses) or all(_only_lacks_pictures(check) for check in misses):
            break
        lacking = lacking or verdict.more_needed
        worst = misses[0].value if misses[0].failed else misses[0].high
        rejected.append(
            f"{recipe}: {misses[0].measure} {'' if misses[0].failed else 'up to '}{worst:.4g}, needs {misses[0].bound}"
        )
        log.info("int8 misses the gate with %s", rejected[-1])
    log.info("int8 %s: %s", verdict.task, recipe)
    if lacking and recipe.float_layers and verdict.passed:
        verdict.notes.append(f"A quicker recipe lacked only evidence. About {lacking} more pictures may let it pass.")
    return verdict


def _only_lacks_pictures(check: Check) -> bool:
    """It would be unsettled even with a value of 0."""
    return not check.failed and (check.high or 0) - check.value > 0.8 * check.limit


def _check(originals: Sequence[Original], options: _Options, recovery_steps: int | None) -> None:
    if unknown := set(options.quantize) - set(PRECISIONS):
        raise CallError(f"there is no precision {unknown.pop()!r}: quantize to int8, fp16 or both")
    if options.pruning is None and recovery_steps is not None:
        raise CallError("--recovery-steps goes with --prune")
    if options.pruning and not all(isinstance(one, Trained) and not one.is_transformer for one in originals):
        raise EdgeError("--prune needs a convolutional checkpoint of edge-train, which it can fine-tune")


def _choose_pictures(original: Original, options: _Options, assembly: Assembly, scratch: Path) -> ExportSplits:
    pruning = options.pruning is not None
    chosen = replace(options.data, framing=replace(options.data.framing, detector=assembly.detector))
    calibrating = "int8" in options.quantize and not original.activation_ranges and not original.is_transformer
    return export_data(original, chosen, scratch, pruning or calibrating, pruning)
