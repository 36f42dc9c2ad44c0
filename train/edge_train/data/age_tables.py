"""Tables of ages. A target is an age, its sigma and the end of its range, the last two NaN where there are none."""

import re

import numpy as np

from edge_train.data.tables import ListError, Row, RowParser, Table, number

NO_FACE = -1.0
"""In place of an age: the picture is no upright face. Lists write it as `none`."""
HEADER = ("age_min", "age_max", "sigma")
# In order of preference: this is a model of apparent age.
_AGE_COLUMNS = ("apparentageavg", "apparentage", "age", "mean", "label", "realage")
_SIGMA_COLUMNS = ("apparentagestd", "sigma", "stdv", "std", "stddev", "stdev")
_OLDEST = 125
_RANGE = re.compile(r"(\d+)\s*(?:[-–]\s*(\d+)|\+)")


def age_parser(table: Table) -> RowParser:
    age_at, sigma_at = table.column(*_AGE_COLUMNS), table.column(*_SIGMA_COLUMNS)
    low_at, high_at = table.column("agemin", "minage"), table.column("agemax", "maxage")
    if (low_at is None) != (high_at is None):
        raise ListError(f"{table.path}: a range needs both columns, age_min and age_max")
    if age_at is None and low_at is None:
        is_named = table.header is not None and table.separator != " "
        if table.width > 2 or (table.width == 2 and is_named and sigma_at != 1):
            raise ListError(f"{table.path}: cannot tell which column is the age. Add a header with age (and sigma)")
        if {cell for row in table.rows for cell in row.values} <= {"-1", "0", "1"}:
            raise ListError(f"{table.path}: has only 0 and 1, as a tagger's list has. If they are ages, add a header")
        age_at, sigma_at = 0, 1 if table.width == 2 else None

    def parse(row: Row) -> np.ndarray:
        age, low, high, sigma = (
            "" if at is None else table.checked(row)[at] for at in (age_at, low_at, high_at, sigma_at)
        )
        if span := _RANGE.fullmatch(age):
            low, high = span[1], span[2] or str(_OLDEST)
        elif age or low_at is None:
            low = high = age
        return _target(low, high, sigma)

    return parse


def _target(low: str, high: str, sigma: str) -> np.ndarray:
    if low.lower() == "none" and high.lower() in ("none", ""):
        return np.array([NO_FACE, np.nan, np.nan])
    youngest, oldest, spread = number(low), number(high), number(sigma) if sigma else np.nan
    for age in (youngest, oldest):
        if not 0 <= age <= _OLDEST:
            raise ValueError(f"the age {age:g} is outside 0 to {_OLDEST}")
    if oldest < youngest:
        raise ValueError(f"the range {youngest:g} to {oldest:g} ends before it starts")
    if spread < 0:
        raise ValueError(f"sigma {spread:g} is negative")
    return np.array([youngest, spread, oldest if oldest > youngest else np.nan])


def bounds(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The youngest and the oldest age that each target accepts."""
    return targets[..., 0], np.fmax(targets[..., 0], targets[..., 2])


def cells(target: np.ndarray) -> list[str]:
    """Under HEADER."""
    ages = ["none" if age == NO_FACE else f"{age:g}" for age in map(float, bounds(target))]
    return [*ages, "" if np.isnan(target[1]) else f"{target[1]:g}"]
