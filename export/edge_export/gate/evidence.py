"""What was measured on a starter's full validation data. It stands in where the sample photos are too few."""

from dataclasses import asdict, replace
from typing import Any

from edge_export.gate.verdict import Verdict
from edge_runtime.parity.checks import Check

# Weights that round the other way on another machine give other errors, but of the same size.
_SAME_ERROR = 1.3


def record(on_validation: Verdict, on_samples: Verdict, precision: str) -> dict[str, Any]:
    """From two exports of one model. Each one's first check with bounds is of the distance from the original."""
    checks, (distance, *_) = (
        [check for check in verdict.checks if check.precision == precision and check.high is not None]
        for verdict in (on_validation, on_samples)
    )
    recipe = on_validation.provenance.get(precision)
    return {
        "photos": on_validation.photos,
        "recipe": recipe,
        "distance": distance.value,
        "checks": list(map(asdict, checks)),
    }


def with_evidence(checks: list[Check], evidence: dict[str, Any]) -> list[Check]:
    """`checks` are on the sample photos. The same model is as far from its original there as it was then."""
    distance, note = checks[0], f"measured on {evidence['photos']} validation photos"
    same = Check(
        distance.comparison,
        f"{distance.measure}, against the measured export",
        distance.value,
        round(_SAME_ERROR * evidence["distance"], 3),
    )
    carried = {check["measure"]: check for check in evidence["checks"]}

    def settled(check: Check) -> Check:
        if check.measure not in carried or check.passed or (check.low or 0) > check.limit:
            return check
        return replace(Check(**carried[check.measure]), limit=check.limit, note=note)

    return [same, *(map(settled, checks) if same.passed else checks)]
