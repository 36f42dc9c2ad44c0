"""The multi-label tagger. A target is 1, 0 or -1 (unknown) for each label."""

from typing import Any, ClassVar

import numpy as np
from PIL import Image

from edge_runtime.console import printable
from edge_runtime.console import table as format_table
from edge_runtime.faces.alignment import Frame
from edge_runtime.pictures.decoding import Picture
from edge_runtime.tasks.album import ALBUM
from edge_train.data import augment
from edge_train.data.label_tables import label_parser
from edge_train.data.samples import Labels
from edge_train.data.tables import RowParser, Table
from edge_train.tasks.base import Metrics, Task, Taught, Thresholds

DEFAULT_LABELS = tuple(
    "Vehicle Sky Food Person Building Animal Cartoons Certificate Electronic Screenshot "  # noqa: SIM905
    "BankCard Mountain Sea Bill Selfie Night Aircraft Flower Child Ship".split()
)
_THRESHOLDS = np.linspace(0.1, 0.9, 81)
# Softening a teacher's scores passes on how it ranks the pictures that it is sure about.
_TEMPERATURES = (1, 2)
# A picture with a label that is rarer than this is drawn more often, by the square root of the shortfall.
_COMMON = 0.1
# Fewer validation positives than this choose a threshold worse than a teacher's decisions do.
_FEWEST_POSITIVES = 3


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
    runtime, summary = ALBUM, "Train the multi-label tagger."
    activation, headline, higher_is_better = "sigmoid", "mAP", True
    has_named_labels, default_labels = True, DEFAULT_LABELS
    train_scale = 192 / 224
    # A small network forgets faster than it learns from a few thousand photos.
    frozen_stages = 2
    defaults: ClassVar = {
        "backbone": "mobilenetv4",
        "size": 224,
        "steps": 1500,
        "learning_rate": 1e-4,
        "frozen_norm": True,
        "fit_first": True,
    }

    def parser(self, table: Table, wanted: Labels | None, fallback: Labels) -> tuple[Labels, RowParser]:
        return label_parser(table, wanted, fallback)

    def augment(self, picture: Picture, frame: Frame | None, size: int, random: np.random.Generator) -> Image.Image:
        crop = augment.flip(augment.resized_crop(picture.image, size, random), random)
        return augment.soften(augment.recolour(crop, random, 0.03), random)

    def initial_bias(self, targets: np.ndarray) -> np.ndarray:
        return np.log(((targets == 1).sum(axis=0) + 1) / ((targets == 0).sum(axis=0) + 1))

    def learnable(self, targets: np.ndarray, labels: Labels = ()) -> np.ndarray:
        return (targets == 1).any(axis=0) & (targets == 0).any(axis=0)

    def sampling_weights(self, targets: np.ndarray) -> np.ndarray | None:
        present = targets == 1
        repeats = np.sqrt(_COMMON / present.mean(axis=0).clip(_COMMON / 25))
        return (present * repeats.astype(np.float32)).max(axis=1).clip(1)

    def loss(self, logits: Any, targets: np.ndarray) -> Any:
        return _cross_entropy(logits, targets == 1, targets >= 0)

    def distillation_loss(self, logits: Any, teacher_logits: np.ndarray) -> Any:
        known, wanted = np.isfinite(teacher_logits), np.nan_to_num(teacher_logits)
        return sum(t * t * _cross_entropy(logits / t, self.probabilities(wanted / t), known) for t in _TEMPERATURES)

    def decisions(self, answers: np.ndarray, thresholds: Thresholds) -> np.ndarray:
        limits = np.array(thresholds, float)
        return np.where(np.isnan(limits), -1, answers >= limits).astype(np.int8)

    def choose_thresholds(
        self, answers: np.ndarray, valid: np.ndarray, train: np.ndarray, taught: Taught | None = None
    ) -> Thresholds:
        """The best F1 against the labels, or else against a teacher's decisions. An untrained label gets None."""
        fallbacks = [0.5] * train.shape[1]
        if taught is not None:
            is_labelled = self.learnable(valid) & ((valid == 1).sum(axis=0) >= _FEWEST_POSITIVES)
            train, valid = (
                self.filled(train, taught.train),
                np.where(is_labelled, valid, self.filled(valid, taught.valid)),
            )
            fallbacks = [threshold or 0.5 for threshold in taught.thresholds]
        return tuple(
            _best_threshold(scores, truth, fallback) if is_trained else None
            for scores, truth, fallback, is_trained in zip(
                answers.T, valid.T, fallbacks, self.learnable(train), strict=True
            )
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
        untrained = f"\nUntrained: {printable(', '.join(metrics['untrained']))}" if metrics["untrained"] else ""
        return f"{format_table([header, *rows])}\n{summary}{untrained}"


def _cross_entropy(logits: Any, wanted: np.ndarray, known: np.ndarray) -> Any:
    import paddle

    wanted, known = (paddle.to_tensor(array.astype(np.float32)) for array in (wanted, known))
    return paddle.nn.functional.binary_cross_entropy_with_logits(logits, wanted, weight=known)


def _best_threshold(scores: np.ndarray, truth: np.ndarray, fallback: float) -> float:
    if not (truth == 1).any():
        return fallback
    hits = (scores[truth == 1, None] >= _THRESHOLDS).sum(axis=0)
    fired = (scores[truth >= 0, None] >= _THRESHOLDS).sum(axis=0)
    f1 = 2 * hits / (fired + (truth == 1).sum())
    # Smoothing prefers a broad plateau to a spike that one image makes; among equals, the middle wins.
    smooth = np.convolve(np.pad(f1, 5, "edge"), np.ones(11) / 11, "valid")
    return round(float(_THRESHOLDS[np.argmax(smooth - 1e-3 * abs(_THRESHOLDS - 0.5))]), 2)
