"""How far a candidate's answers are from the float model's."""

import numpy as np

from edge_runtime.parallel import available_cpus, ordered_map
from edge_runtime.parity.checks import log_odds
from edge_runtime.sessions import Session


def probabilities_of(model: bytes, pixels: np.ndarray) -> np.ndarray:
    return np.stack(list(ordered_map(Session(model).predict, pixels, available_cpus())))


def squared_error(found: np.ndarray, expected: np.ndarray) -> float:
    """In log-odds, over the first pictures, as many as were tried."""
    return float(np.mean((log_odds(found) - log_odds(expected[: len(found)])) ** 2))
