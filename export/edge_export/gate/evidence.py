"""What was measured on a starter's full validation data. It settles what the sample photos are too few for."""

from dataclasses import asdict, replace
from typing import Any

from edge_export.gate.verdict import Verdict
from edge_runtime.parity.checks import Check

CARRIED = "carried"
# Another CPU or another JPEG library gives other errors, but of the same size.
_SAME_ERROR = 1.3


def record(on_validation: Verdict, on_samples: Verdict, precision: str) -> dict[str, Any]:
    """From two exports of one model. Each one's first check against the original is of the distance from it."""
    checks, (distance, *_) = (
        [check for check in verdict.checks if check.comparison == f"{precision} against original"]
        for verdict in (on_validation, on_samples)
    )
    (variant,) = (one for one in on_validation.variants if one.precision == precision)
    return {
        "photos": on_validation.photos,
        "accuracy": {"before": on_validation.accuracy, "after": variant.accuracy, "on": on_validation.labelled},
        "recipe": on_validation.provenance.get(precision),
        "distance": distance.value,
        "checks": [asdict(check) for check in checks if check.high is not None],
    }


def with_evidence(checks: list[Check], comparison: str, evidence: dict[str, Any]) -> list[Check]:
    """Adds rows for the carried figures, and marks this run's checks that they settle. No value is replaced.

    A check is settled only if it is unsettled here, if the carried one passes under today's limit, and if the model is
    no further from its original on these pictures than it was then. A check that fails here stays failed.
    """
    own = [check for check in checks if check.comparison == comparison]
    distance, photos = own[0], f"{evidence['photos']} validation photos"
    same = replace(
        distance.as_measured(),
        comparison=f"{distance.precision} against the measured export",
        limit=round(_SAME_ERROR * evidence["distance"], 3),
        remedy="This is not the model that the carried figures were measured on. Pass about 300 photos as --data.",
    )
    limits = {check.measure: check.limit for check in own if not check.passed and not check.failed}
    if not limits:
        return checks
    if not same.passed:
        return [*checks, same]
    carried = [
        replace(Check(**one), comparison=f"{comparison}, {CARRIED}", limit=limits[one["measure"]], measured_on=photos)
        for one in evidence["checks"]
        if one["measure"] in limits
    ]
    settled = {check.measure for check in carried if check.passed}
    source = f"the figure {CARRIED} from {photos}"
    marked = [replace(one, settled_by=source) if one in own and one.measure in settled else one for one in checks]
    return [*marked, same, *(check for check in carried if check.passed)]
