"""The best classifier for fixed features: a task's loss with a ridge penalty, minimised by L-BFGS."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from scipy.optimize import minimize

# From some rows' logits, as a tensor, to their mean loss.
Loss = Callable[[Any, slice], Any]
# For features that are centred and of unit length. Validation chooses among them.
_PENALTIES = 4.0 ** np.arange(3, -4, -1)
_HINT_SCALE = 0.1
_CHUNK, _ITERATIONS = 4096, 100


@dataclass(frozen=True)
class Linear:
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight + self.bias


def fit_classifier(
    features: np.ndarray,
    loss: Loss,
    validation_loss: Callable[[Linear], float],
    start: Linear,
    free: np.ndarray,
    hints: np.ndarray | None = None,
) -> Linear:
    """The weights are drawn towards `start`'s, and the labels that are not `free` keep those exactly.

    `hints` has, for each label, weights that may be nearly right already. Any multiple of them costs next to nothing.
    """
    count, (width, labels) = len(features), start.weight.shape
    mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    length = np.sqrt(sum(((features[rows] - mean) ** 2).sum() for rows in _chunks(count)) / count + 1e-12)
    hinted = np.zeros_like(start.weight) if hints is None else _HINT_SCALE * hints

    def linear(flat: np.ndarray) -> Linear:
        parameters = flat.reshape(width + 2, labels) * free
        change = parameters[:-2] / length + parameters[-2] * hinted
        return Linear(
            np.asarray(start.weight + change, "f"), np.asarray(start.bias + parameters[-1] - mean @ change, "f")
        )

    def objective(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        model, total, d_weight, d_bias = linear(flat), 0.0, np.zeros((width, labels)), np.zeros(labels)
        for rows in _chunks(count):
            logits = paddle.to_tensor(model(features[rows]), stop_gradient=False)
            value = loss(logits, rows) * float(labels * len(logits))
            d_logits = paddle.grad(value, logits)[0].numpy()
            total += float(value)
            d_weight += features[rows].T @ d_logits
            d_bias += d_logits.sum(axis=0)
        d_weight -= np.outer(mean, d_bias)
        gradient = np.vstack([d_weight / length, (d_weight * hinted).sum(axis=0), d_bias]) * free
        penalised = np.r_[flat[:-labels], np.zeros(labels)]
        return total + penalty * (penalised**2).sum() / 2, gradient.ravel() + penalty * penalised

    flat, best, least = np.zeros((width + 2) * labels), start, np.inf
    for penalty in _PENALTIES:
        options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
        flat = minimize(objective, flat, args=(penalty,), jac=True, method="L-BFGS-B", options=options).x
        if (found := validation_loss(linear(flat))) > least:
            break
        best, least = linear(flat), found
    return best


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, count, _CHUNK))
