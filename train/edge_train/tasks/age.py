"""The DEX-style age estimator. A target is an age and its sigma, NaN where the list has none."""

from collections.abc import Sequence
from statistics import mode
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from edge_runtime.console import table as format_table
from edge_runtime.faces.alignment import Frame
from edge_runtime.pictures.decoding import Picture
from edge_runtime.results import AGES, expected_age
from edge_train.data import augment
from edge_train.data.tables import ListError, Row, Table, column_key, number
from edge_train.tasks.base import Labels, Metrics, RowParser, Task, Thresholds

# In order of preference: this is a model of apparent age.
_AGE_COLUMNS = ("apparentageavg", "apparentage", "age", "mean", "label", "realage")
_SIGMA_COLUMNS = ("apparentagestd", "sigma", "stdv", "std", "stddev", "stdev")
_OLDEST = 125
_DEFAULT_SIGMA, _MIN_SIGMA = 2.0, 0.5
_EXPECTATION_WEIGHT = 0.2


def soft_labels(targets: np.ndarray) -> np.ndarray:
    sigma = np.nan_to_num(targets[:, 1:], nan=_DEFAULT_SIGMA).clip(_MIN_SIGMA)
    weights = np.exp(-0.5 * ((AGES - targets[:, :1].clip(0, AGES[-1])) / sigma) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def epsilon_error(errors: np.ndarray, sigma: np.ndarray) -> float | None:
    """ChaLearn's ε. With sigma 0, an answer counts 0 within half a year of the truth and 1 otherwise."""
    if np.isnan(sigma).any():
        return None
    gaussian = 1 - np.exp(-0.5 * (errors / np.where(sigma > 0, sigma, 1)) ** 2)
    return float(np.where(sigma > 0, gaussian, errors > 0.5).mean())


def _summary(ages: np.ndarray, targets: np.ndarray) -> Metrics:
    errors, decades = abs(ages - targets[:, 0]), (targets[:, 0] // 10 * 10).astype(int)
    return {
        "mae": float(errors.mean()),
        "epsilon": epsilon_error(errors, targets[:, 1]),
        "count": len(errors),
        "within_5": float((errors <= 5).mean()),
        "by_decade": {
            f"{decade}-{decade + 9}": {"mae": float(errors[rows].mean()), "count": int(rows.sum())}
            for decade in np.unique(decades)
            if (rows := decades == decade).any()
        },
    }


class Age(Task):
    name, activation, of_faces, headline, higher_is_better = "age", "softmax", True, "mae", False
    default_labels = tuple(str(int(age)) for age in AGES)
    train_scale = 1.0
    defaults: ClassVar = {"size": 112, "epochs": 32, "learning_rate": 1.2e-3, "frozen_blocks": 3}

    def labels_of(self, table: Table) -> Labels:
        return self.default_labels

    def row_parser(self, table: Table, labels: Labels) -> RowParser:
        keys = [column_key(name) for name in table.header or ()]
        age_at, sigma_at = (
            next((keys.index(name) for name in names if name in keys), None) for names in (_AGE_COLUMNS, _SIGMA_COLUMNS)
        )
        width = mode(len(row.values) for row in table.rows)
        if age_at is not None and table.separator == " " and len(keys) != width:
            age_at, keys = None, []  # A title such as "Faces and age", not a header.
        if age_at is None:
            if width > 2 or (width == 2 and len(keys) == 2 and sigma_at != 1):
                raise ListError(f"{table.path}: cannot tell which column is the age. Add a header with age (and sigma)")
            age_at, sigma_at = 0, 1 if width == 2 else None
        else:
            width = len(keys)

        def parse(row: Row) -> np.ndarray:
            if not max(age_at, sigma_at or 0) < len(row.values) <= width:
                raise ValueError(f"{len(row.values)} values where {width} are expected")
            age, sigma = number(row.values[age_at]), np.nan if sigma_at is None else number(row.values[sigma_at])
            if not 0 <= age <= _OLDEST:
                raise ValueError(f"the age {age:g} is outside 0 to {_OLDEST}")
            if sigma < 0:
                raise ValueError(f"sigma {sigma:g} is negative")
            return np.array([age, sigma])

        return parse

    def augment(self, picture: Picture, frame: Frame | None, size: int, random: np.random.Generator) -> Image.Image:
        face = augment.flip(augment.jittered_face(picture, frame, size, random), random)
        face = augment.relight(augment.cover(face, random), random)
        return augment.degrade(augment.recolour(face, random, 0.15), random)

    def initial_bias(self, targets: np.ndarray) -> np.ndarray:
        return np.log(soft_labels(targets[~np.isnan(targets[:, 0])][:10_000]).mean(axis=0) + 1e-4)

    def loss(self, logits: Any, targets: np.ndarray) -> Any:
        import paddle

        known, filled = ~np.isnan(targets[:, 0]), np.c_[np.nan_to_num(targets[:, 0]), targets[:, 1]]
        losses = _distribution_losses(logits, paddle.to_tensor(soft_labels(filled)), filled[:, 0].astype(np.float32))
        return (losses * paddle.to_tensor(known.astype(np.float32))).mean()

    def unknown_target(self, labels: Labels) -> np.ndarray:
        return np.full(2, np.nan)

    def teaching_loss(self, logits: Any, teacher_logits: np.ndarray) -> Any:
        import paddle

        return self.imitation_loss(logits, paddle.to_tensor(teacher_logits))

    def imitation_loss(self, logits: Any, teacher_logits: Any) -> Any:
        from paddle.nn import functional

        wanted = functional.softmax(teacher_logits)
        return _distribution_losses(logits, wanted, expected_age(wanted.numpy())).mean()

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(logits - np.logaddexp.reduce(logits.astype(np.float64), axis=-1, keepdims=True)).astype("f")

    def answers(self, probabilities: np.ndarray) -> np.ndarray:
        return expected_age(probabilities)[:, None]

    def choose_thresholds(
        self, answers: np.ndarray, valid: np.ndarray, train: np.ndarray, teacher_logits: np.ndarray | None = None
    ) -> Thresholds:
        return ()

    def uniform_thresholds(self, count: int, threshold: float) -> Thresholds:
        return ()

    def metrics(self, answers: np.ndarray, targets: np.ndarray, labels: Labels, thresholds: Thresholds) -> Metrics:
        """The baseline always answers this list's median, which no other constant beats on MAE."""
        median = float(np.median(targets[:, 0]))
        baseline = {"answer": median, **_summary(np.full(len(targets), median), targets)}
        return {**_summary(answers[:, 0], targets), "baseline": baseline}

    def describe(self, metrics: Metrics) -> str:
        both = (metrics, metrics["baseline"])
        rows = [
            ("", "images", "model", f"always {metrics['baseline']['answer']:g}"),
            ("MAE", metrics["count"], *(f"{one['mae']:.4f}" for one in both)),
            ("ε-error", "", *("no sigma" if one["epsilon"] is None else f"{one['epsilon']:.6f}" for one in both)),
            ("within 5 years", "", *(f"{one['within_5']:.1%}" for one in both)),
        ]
        for decade, row in metrics["by_decade"].items():
            rows.append((f"MAE, {decade}", row["count"], *(f"{one['by_decade'][decade]['mae']:.2f}" for one in both)))
        return format_table(rows)

    def format_row(self, target: np.ndarray, answer: np.ndarray) -> str:
        return f"{target[0]:g} {answer[0]:.6f}"

    def parse_answer(self, values: Sequence[str], target: np.ndarray, separator: str) -> np.ndarray:
        if not 1 <= len(values) <= 2:
            raise ValueError("expected a prediction, or the truth and a prediction")
        if len(values) == 2 and separator != " ":
            # `name;prediction;sigma` has this shape too, and would be scored on its sigma.
            first, second = number(values[0]), number(values[1])
            if abs(first - target[0]) > 0.01 or second == target[1] > 0:
                raise ValueError("two values must be the truth and then the prediction. Keep only the prediction")
        return np.array([number(values[-1])])


def _distribution_losses(logits: Any, wanted: Any, ages: np.ndarray) -> Any:
    import paddle

    log_probabilities = paddle.nn.functional.log_softmax(logits)
    expectation = (log_probabilities.exp() * paddle.to_tensor(AGES)).sum(axis=1)
    cross_entropy = -(wanted * log_probabilities).sum(axis=1)
    return cross_entropy + _EXPECTATION_WEIGHT * (expectation - paddle.to_tensor(ages)).abs()
