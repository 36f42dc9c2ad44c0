"""A page on which to check a teacher's labels: for each label, its surest, its borderline and its rejected photos."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from edge_runtime.console import printable
from edge_runtime.files import write_atomically
from edge_train.data.images import in_parallel, thumbnail
from edge_train.data.samples import Labels, Sample
from edge_train.tasks.base import Thresholds

_IN_A_ROW, _MOST_PHOTOS, _SIDE = 12, 3000, 160
_templates = jinja2.Environment(loader=jinja2.PackageLoader("edge_train.training"), autoescape=True, trim_blocks=True)


def write_review(path: Path, samples: Sequence[Sample], labels: Labels, scores: np.ndarray, limits: Thresholds) -> None:
    """It shows the user's photos, so only its owner may read it."""
    count, sections, shown = min(_IN_A_ROW, max(2, _MOST_PHOTOS // (3 * len(labels)))), [], set()
    for label, column, threshold in zip(labels, scores.T, limits, strict=True):
        order, tagged = np.argsort(-column, kind="stable"), 0 if threshold is None else int((column >= threshold).sum())
        start, end = max(min(count, tagged // 2), tagged - count // 2), tagged + count // 2
        rejected = order[end:]
        rows = {
            "Surest": order[: min(count, start)],
            "Borderline": order[start:end],
            # Denser near the threshold, where a missed photo is likeliest to be.
            "Rejected": rejected[np.unique(np.geomspace(1, len(rejected), count).astype(int) - 1)]
            if len(rejected)
            else [],
        }
        rows = {} if threshold is None else rows
        shown |= {int(row) for chosen in rows.values() for row in chosen}
        sections.append({"label": label, "threshold": threshold, "tagged": tagged, "scores": column, "rows": rows})
    pictures = in_parallel(lambda sample: thumbnail(sample, _SIDE), [samples[row] for row in shown], "Drawing the page")
    page = _templates.get_template("review.html").render(
        sections=sections, samples=samples, pictures=dict(zip(shown, pictures, strict=True)), shown=printable
    )
    write_atomically(path, page.encode(), 0o600)
