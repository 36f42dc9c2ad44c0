"""The DEX-style age estimator. `data.age_tables` describes its targets."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from edge_runtime.console import table as format_table
from edge_runtime.faces.alignment import Frame
from edge_runtime.pictures.decoding import Picture
from edge_runtime.tasks.age import AGE, AGES, NOT_A_FACE, expected_age
from edge_train.data import age_tables, augment
from edge_train.data.age_tables import NO_FACE, bounds
from edge_train.data.samples import Labels
from edge_train.data.tables import ListError, RowParser, Table, number
from edge_train.tasks.base import Metrics, Task, Thresholds

_MIN_SIGMA = 0.5
_EXPECTATION_WEIGHT = 0.2
# An answer that is only drawn up to the edge of its range falls outside it half of the time.
_MARGIN_SHARE, _WIDEST_MARGIN = 1 / 3, 3


def soft_labels(targets: np.ndarray) -> np.ndarray:
    """Without a sigma, a Gaussian that widens with age: a year shows more in a child's face."""
    ages = targets[:, :1].clip(0, AGES[-1])
    sigma = np.where(np.isnan(targets[:, 1:2]), np.minimum(0.7 + 0.045 * ages, 2.5), targets[:, 1:2]).clip(_MIN_SIGMA)
    weights = np.where(targets[:, :1] == NO_FACE, NOT_A_FACE, np.exp(-0.5 * ((AGES - ages) / sigma) ** 2))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def signed_errors(ages: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Positive where the answer is too old, 0 inside a range, and NaN for what is no face."""
    return np.where(targets[:, 0] == NO_FACE, np.nan, ages - ages.clip(*bounds(targets)))


def best_constant(targets: np.ndarray) -> float:
    """The one answer with the least MAE: of exact ages, their median."""
    return float(np.median(bounds(targets[targets[:, 0] != NO_FACE])))


def epsilon_error(errors: np.ndarray, sigma: np.ndarray) -> float | None:
    """ChaLearn's ε. With sigma 0, an answer counts 0 within half a year of the truth and 1 otherwise."""
    if np.isnan(sigma).any():
        return None
    gaussian = 1 - np.exp(-0.5 * (errors / np.where(sigma > 0, sigma, 1)) ** 2)
    return float(np.where(sigma > 0, gaussian, errors > 0.5).mean())


def _summary(ages: np.ndarray, targets: np.ndarray) -> Metrics:
    signed, decades = signed_errors(ages, targets), (targets[:, 0] // 10 * 10).astype(int)
    errors, ranges = abs(signed), ~np.isnan(targets[:, 2])
    return {
        "mae": float(errors.mean()),
        "bias": float(signed.mean()),
        "epsilon": epsilon_error(errors, targets[:, 1]),
        "count": len(errors),
        "within_5": float((errors <= 5).mean()),
        "in_range": float((errors[ranges] <= 0.5).mean()) if ranges.any() else None,
        "by_decade": {
            f"{decade}-{decade + 9}": {"mae": float(errors[rows].mean()), "count": int(rows.sum())}
            for decade in np.unique(decades)
            if (rows := decades == decade).any()
        },
    }


class Age(Task):
    runtime, summary = AGE, "Train the age estimator."
    activation, headline, higher_is_better = "softmax", "mae", False
    default_labels = tuple(str(int(age)) for age in AGES)
    frozen_stages = 1
    defaults: ClassVar = {
        "backbone": "mobilenetv2",
        "size": 112,
        "epochs": 32,
        "learning_rate": 1.2e-3,
        "dropout": 0.2,
    }

    def parser(self, table: Table, wanted: Labels | None, fallback: Labels) -> tuple[Labels, RowParser]:
        return self.default_labels, age_tables.age_parser(table)

    def header(self, labels: Labels) -> Sequence[str]:
        return age_tables.HEADER

    def cells(self, target: np.ndarray) -> Sequence[object]:
        return age_tables.cells(target)

    def unknown_target(self, labels: Labels) -> np.ndarray:
        return np.full(3, np.nan)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, :1] // 10 == np.arange(-1, 13)

    def augment(self, picture: Picture, frame: Frame | None, size: int, random: np.random.Generator) -> Image.Image:
        face = augment.flip(augment.jittered_face(picture, frame, size, random), random)
        face = augment.relight(augment.cover(face, random), random)
        return augment.degrade(augment.recolour(face, random, 0.15), random)

    def initial_bias(self, targets: np.ndarray) -> np.ndarray:
        return np.log(soft_labels(targets[~np.isnan(targets[:, 0])][:10_000]).mean(axis=0) + 1e-4)

    def loss(self, logits: Any, targets: np.ndarray) -> Any:
        return _loss(logits, targets, _WIDEST_MARGIN)

    def fit_loss(self, logits: Any, targets: np.ndarray) -> Any:
        """With no margin: L-BFGS stalls at its kinks, with probability still far outside the range."""
        return _loss(logits, targets, 0)

    def imitation_loss(self, logits: Any, teacher_logits: Any) -> Any:
        (log_probabilities, expectation), (log_wanted, wanted_age) = map(_distribution, (logits, teacher_logits))
        cross_entropy = -(log_wanted.exp() * log_probabilities).sum(axis=1)
        return (cross_entropy + _EXPECTATION_WEIGHT * (expectation - wanted_age).abs()).mean()

    def answers(self, probabilities: np.ndarray) -> np.ndarray:
        return expected_age(probabilities)[:, None]

    def decisions(self, answers: np.ndarray, thresholds: Thresholds) -> np.ndarray:
        return np.c_[answers.round(1), np.full((len(answers), 2), np.nan)]

    def filled(self, targets: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(targets[:, :1]), decisions, targets)

    def metrics(self, answers: np.ndarray, targets: np.ndarray, labels: Labels, thresholds: Thresholds) -> Metrics:
        if not (faces := targets[:, 0] != NO_FACE).any():
            raise ListError("there is no age to measure on: every row says none")
        answers, targets, constant = answers[faces], targets[faces], best_constant(targets)
        baseline = {"answer": constant, **_summary(np.full(len(targets), constant), targets)}
        return {**_summary(answers[:, 0], targets), "baseline": baseline}

    def describe(self, metrics: Metrics) -> str:
        both = (metrics, metrics["baseline"])
        rows = [
            ("", "images", "model", f"always {metrics['baseline']['answer']:g}"),
            ("MAE", metrics["count"], *(f"{one['mae']:.4f}" for one in both)),
            ("ε-error", "", *("no sigma" if one["epsilon"] is None else f"{one['epsilon']:.6f}" for one in both)),
            ("within 5 years", "", *(f"{one['within_5']:.1%}" for one in both)),
        ]
        for key, title, form in (("bias", "too old by", "+.2f"), ("in_range", "inside the range", ".1%")):
            if metrics.get(key) is not None:
                rows.append((title, "", *(format(one[key], form) for one in both)))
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


def _loss(logits: Any, targets: np.ndarray, widest_margin: float) -> Any:
    """For a range: the log of the probability inside it, and the expectation's distance from its middle part."""
    import paddle

    known, is_range = ~np.isnan(targets[:, 0]), ~np.isnan(targets[:, 2])
    filled = np.c_[np.nan_to_num(targets[:, 0]), targets[:, 1:]]
    low, high = (bound.clip(max=AGES[-1]) for bound in bounds(filled))
    inside = (np.floor(low)[:, None] <= AGES) & (np.ceil(high)[:, None] >= AGES) | ~is_range[:, None]
    margin = np.minimum((high - low) * _MARGIN_SHARE, widest_margin)
    low, high = low + margin, high - margin
    wanted, outside, youngest, oldest, exact, ranged, is_face = (
        paddle.to_tensor(array.astype(np.float32))
        for array in (soft_labels(filled), ~inside, low, high, known & ~is_range, is_range, known & (low >= 0))
    )
    log_probabilities, expectation = _distribution(logits)
    return (
        -exact * (wanted * log_probabilities).sum(axis=1)
        - ranged * paddle.logsumexp(log_probabilities - 1e4 * outside, axis=1)
        + is_face * _EXPECTATION_WEIGHT * ((youngest - expectation).clip(0) + (expectation - oldest).clip(0))
    ).mean()


def _distribution(logits: Any) -> tuple[Any, Any]:
    """Log-probabilities, and the expected age."""
    import paddle

    log_probabilities = paddle.nn.functional.log_softmax(logits)
    return log_probabilities, (log_probabilities.exp() * paddle.to_tensor(AGES)).sum(axis=1)
