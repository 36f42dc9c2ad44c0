"""The gate's verdicts as a table, JSON, JUnit XML and HTML."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import jinja2

from edge_export.gate.gate import Verdict
from edge_runtime.console import printable, table
from edge_runtime.files import write_atomically
from edge_train.data.images import thumbnail

VERSION = 1
_FILES = ("parity.json", "parity.xml", "parity.html")
_THUMBNAIL = 240
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("edge_export.gate"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)


def summary(verdicts: Sequence[Verdict]) -> str:
    rows = [
        (v.task, c.comparison, c.measure, f"{c.value:.3g}", c.bound, "pass" if c.passed else "FAIL", c.note)
        for v in verdicts
        for c in v.checks
        # Where there is a compressed model, the float one's passes are left to the report.
        if not (c.passed and c.precision == "float" and v.variants[1:])
    ]
    return table([("model", "comparison", "measure", "value", "limit", "result", ""), *rows])


def to_json(verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """Without the disagreements: this goes into the bundle, which names no photo."""
    models = [
        {
            **{key: value for key, value in vars(verdict).items() if key != "disagreements"},
            "passed": verdict.passed,
            "checks": [{**asdict(check), "passed": check.passed} for check in verdict.checks],
            "variants": list(map(asdict, verdict.variants)),
        }
        for verdict in verdicts
    ]
    record = {"version": VERSION, "passed": all(verdict.passed for verdict in verdicts), "models": models}
    return json.loads(json.dumps(record), parse_constant=lambda _: None)  # JSON has no NaN.


def write_reports(verdicts: Sequence[Verdict], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    record = to_json(verdicts)
    page = _templates.get_template("parity.html").render(record)
    for name, data in zip(_FILES, (json.dumps(record, indent=1), _junit(verdicts), page), strict=True):
        write_atomically(folder / name, data.encode())


def remove_reports(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Anything else in the folder stays.
        for name in _FILES:
            (folder / name).unlink()
        folder.rmdir()


def _junit(verdicts: Sequence[Verdict]) -> str:
    root = ElementTree.Element("testsuites")
    for verdict in verdicts:
        counts = {"tests": str(len(verdict.checks)), "failures": str(sum(not c.passed for c in verdict.checks))}
        suite = ElementTree.SubElement(root, "testsuite", counts, name=verdict.task)
        for check in verdict.checks:
            name = f"{check.comparison}: {check.measure}"
            case = ElementTree.SubElement(suite, "testcase", classname=f"parity.{verdict.task}", name=name)
            if not check.passed:
                message = printable(f"{check.value:.4g}, needs {check.bound}. {check.note}".strip())
                ElementTree.SubElement(case, "failure", message=message)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode")


def write_disagreements(verdicts: Sequence[Verdict], path: Path) -> None:
    """This page shows the user's photos, so only its owner may read it."""
    page = _templates.get_template("disagreements.html").render(
        verdicts=verdicts, thumbnail=lambda item: thumbnail(item.sample, _THUMBNAIL), shown=printable
    )
    write_atomically(path, page.encode(), 0o600)
