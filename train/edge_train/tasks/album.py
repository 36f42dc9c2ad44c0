"""The multi-label tagger. A target is 1, 0 or -1 (unknown) for each label."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from edge_runtime.console import table as format_table
from edge_runtime.faces.alignment import Frame
from edge_runtime.pictures.decoding import Picture
from edge_train.data import augment
from edge_train.data.tables import ListError, Row, Table, column_key, number, read_lines
from edge_train.tasks.base import Labels, Metrics, RowParser, Task, Thresholds

DEFAULT_LABELS = tuple(
    "Vehicle Sky Food Person Building Animal Cartoons Certificate Electronic Screenshot "  # noqa: SIM905
    "BankCard Mountain Sea Bill Selfie Night Aircraft Flower Child Ship".split()
)
_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0, "unknown": -1}
_THRESHOLDS = np.linspace(0.1, 0.9, 81)
# Softening a teacher's scores passes on how it ranks the pictures that it is sure about.
_TEMPERATURE = 2.0


def read_labels(path: Path) -> Labels:
    """One label a line (`0 Sky`, as PaddleClas numbers them, too), or all on one line between commas."""
    lines = [line.strip(" \t\xa0,;") for line in read_lines(path)]
    names = [line for line in lines if line and not line.startswith("#")]
    if len(names) == 1:
        names = re.split(r"[,;\t]", names[0])
    numbered = [re.fullmatch(rf"{index}[\s,;:]+(.+)", name) for index, name in enumerate(names)]
    if all(numbered):
        names = [match[1] for match in numbered if match]
    return _checked([name.strip().strip('"') for name in names], path)


def _checked(names: Sequence[str], path: Path) -> Labels:
    seen = set()
    for name in names:
        if not name or column_key(name) in seen:
            raise ListError(f"{path}: the label {name!r} is {'named twice' if name else 'empty'}")
        seen.add(column_key(name))
    if not names:
        raise ListError(f"{path}: no labels")
    return tuple(names)


def _cells(values: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in re.split("[,;]", values[0].rstrip(",;"))] if len(values) == 1 else list(values)


def _flag(cell: str, label: str = "") -> int:
    try:
        return (-1, 0, 1).index(_WORDS[cell.lower()] if cell.lower() in _WORDS else number(cell)) - 1
    except ValueError:
        raise ValueError(f"{cell!r} is not 1 (present), 0 (absent) or -1 (unknown), for the label {label}") from None


def is_album_table(table: Table) -> bool:
    def fits(row: Row) -> bool:
        try:
            return len([_flag(cell) for cell in _cells(row.values)]) > 1
        except ValueError:
            return False

    return sum(map(fits, table.rows)) > len(table.rows) / 2


def _column_names(table: Table) -> list[str] | None:
    header = table.header and _cells(table.header)
    return header if header and len(header) >= len(_cells(table.rows[0].values)) else None


def average_precisions(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Per label, over the images where it is known. NaN for a label with no positive."""
    from sklearn.metrics import average_precision_score

    return np.array(
        [
            average_precision_score(truth[truth >= 0], score[truth >= 0]) if (truth == 1).any() else np.nan
            for score, truth in zip(scores.T, targets.T, strict=True)
        ]
    )


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


class Album(Task):
    name, activation, of_faces, headline, higher_is_better = "album", "sigmoid", False, "mAP", True
    default_labels = DEFAULT_LABELS
    train_scale = 176 / 224
    defaults: ClassVar = {"size": 224, "epochs": 8, "learning_rate": 4e-4, "frozen_blocks": 7}

    def labels_of(self, table: Table) -> Labels:
        names = _column_names(table)
        if names is None or sorted(map(column_key, names)) == sorted(map(column_key, DEFAULT_LABELS)):
            return DEFAULT_LABELS
        return _checked(names, table.path)

    def row_parser(self, table: Table, labels: Labels) -> RowParser:
        order, width = list(range(len(labels))), len(labels)
        if names := _column_names(table):
            keys, width = [column_key(name) for name in _checked(names, table.path)], len(names)
            if missing := [label for label in labels if column_key(label) not in keys]:
                raise ListError(f"{table.path}: the header has no column for {', '.join(missing)}")
            order = [keys.index(column_key(label)) for label in labels]
        elif all(len(_cells(row.values)) != width for row in table.rows):
            found = len(_cells(table.rows[0].values))
            raise ListError(f"{table.path}: rows have {found} values for {width} labels. Name yours with --labels")

        def parse(row: Row) -> np.ndarray:
            if len(cells := _cells(row.values)) != width:
                raise ValueError(f"{len(cells)} values where {width} are expected")
            return np.array([_flag(cells[column], label) for column, label in zip(order, labels, strict=True)], np.int8)

        return parse

    def augment(self, picture: Picture, frame: Frame | None, size: int, random: np.random.Generator) -> Image.Image:
        crop = augment.flip(augment.resized_crop(picture.image, size, random), random)
        return augment.soften(augment.recolour(crop, random, 0.03), random)

    def initial_bias(self, targets: np.ndarray) -> np.ndarray:
        return np.log(((targets == 1).sum(axis=0) + 1) / ((targets == 0).sum(axis=0) + 1))

    def loss(self, logits: Any, targets: np.ndarray) -> Any:
        import paddle

        present, known = (paddle.to_tensor(mask.astype(np.float32)) for mask in (targets == 1, targets >= 0))
        return paddle.nn.functional.binary_cross_entropy_with_logits(logits, present, weight=known)

    def unknown_target(self, labels: Labels) -> np.ndarray:
        return np.full(len(labels), -1, np.int8)

    def teaching_loss(self, logits: Any, teacher_logits: np.ndarray) -> Any:
        import paddle

        wanted = paddle.to_tensor(self.probabilities(np.nan_to_num(teacher_logits) / _TEMPERATURE))
        known = paddle.to_tensor(np.isfinite(teacher_logits).astype(np.float32))
        return _TEMPERATURE**2 * paddle.nn.functional.binary_cross_entropy_with_logits(
            logits / _TEMPERATURE, wanted, known
        )

    def imitation_loss(self, logits: Any, teacher_logits: Any) -> Any:
        return 0.2 * ((logits - teacher_logits) ** 2).mean()

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -logits))

    def answers(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def choose_thresholds(
        self, answers: np.ndarray, valid: np.ndarray, train: np.ndarray, teacher_logits: np.ndarray | None = None
    ) -> Thresholds:
        """The best F1 on the validation list. A label that training saw only present, or only absent, gets None."""
        if teacher_logits is not None:
            train = np.where((train >= 0) | np.isnan(teacher_logits), train, teacher_logits > 0)
        trained = (train == 1).any(axis=0) & (train == 0).any(axis=0)
        return tuple(
            _best_threshold(answers[:, label], valid[:, label]) if trained[label] else None
            for label in range(train.shape[1])
        )

    def uniform_thresholds(self, count: int, threshold: float) -> Thresholds:
        return (threshold,) * count

    def metrics(self, answers: np.ndarray, targets: np.ndarray, labels: Labels, thresholds: Thresholds) -> Metrics:
        rows: dict[str, Metrics] = {}
        for index, precision in enumerate(average_precisions(answers, targets)):
            if (threshold := thresholds[index]) is None:
                continue
            fired, truth = answers[:, index] >= threshold, targets[:, index]
            tn, fp, fn, tp = (int(((truth == t) & (fired == f)).sum()) for t in (0, 1) for f in (False, True))
            rows[labels[index]] = {
                "ap": None if np.isnan(precision) else float(precision),
                "precision": _ratio(tp, tp + fp),
                "recall": _ratio(tp, tp + fn),
                "f1": _ratio(2 * tp, 2 * tp + fp + fn),
                "threshold": threshold,
                "positives": tp + fn,
                "negatives": tn + fp,
                "confusion": {"tp": tp, "fp": fp, "fn": fn, "tn": tn},
            }
        measured = [row["ap"] for row in rows.values() if row["ap"] is not None]
        wrong = sum(row["confusion"]["fp"] + row["confusion"]["fn"] for row in rows.values())
        return {
            "mAP": _ratio(sum(measured), len(measured)),
            "hamming_loss": _ratio(wrong, sum(row["positives"] + row["negatives"] for row in rows.values())),
            "count": len(targets),
            "labels": rows,
            "untrained": [label for label in labels if label not in rows],
        }

    def describe(self, metrics: Metrics) -> str:
        def shown(value: float | None) -> str:
            return "-" if value is None else f"{value:.3f}"

        rates = ("ap", "precision", "recall", "f1", "threshold")
        rows = [
            (label, *(shown(row[key]) for key in rates), row["positives"], *row["confusion"].values())
            for label, row in metrics["labels"].items()
        ]
        header = ("label", "AP", "precision", "recall", "F1", "threshold", "positives", "TP", "FP", "FN", "TN")
        summary = (
            f"mAP {shown(metrics['mAP'])}, Hamming loss {shown(metrics['hamming_loss'])}, {metrics['count']} images"
        )
        untrained = f"\nUntrained: {', '.join(metrics['untrained'])}" if metrics["untrained"] else ""
        return f"{format_table([header, *rows])}\n{summary}{untrained}"

    def format_row(self, target: np.ndarray, answer: np.ndarray) -> str:
        return f"{','.join(map(str, target))} {','.join(f'{score:.9g}' for score in answer)}"

    def parse_answer(self, values: Sequence[str], target: np.ndarray, separator: str) -> np.ndarray:
        cells = [cell for value in values for cell in value.split(",")]
        if len(cells) not in (len(target), 2 * len(target)):
            raise ValueError(f"{len(cells)} values where {len(target)} scores are expected")
        return np.array([number(cell) for cell in cells[-len(target) :]])


def _best_threshold(scores: np.ndarray, truth: np.ndarray) -> float:
    if not (truth == 1).any():
        return 0.5
    hits = (scores[truth == 1, None] >= _THRESHOLDS).sum(axis=0)
    fired = (scores[truth >= 0, None] >= _THRESHOLDS).sum(axis=0)
    f1 = 2 * hits / (fired + (truth == 1).sum())
    # Smoothing prefers a broad plateau to a spike that one image makes; among equals, the middle wins.
    smooth = np.convolve(np.pad(f1, 5, "edge"), np.ones(11) / 11, "valid")
    return round(float(_THRESHOLDS[np.argmax(smooth - 1e-3 * abs(_THRESHOLDS - 0.5))]), 2)
