"""Label files, and targets that say of each label whether it is present (1), absent (0) or unknown (-1)."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from edge_train.data.samples import Labels
from edge_train.data.tables import ListError, column_key, read_text

MAX_LABELS = 30_000
# Each label's name, with any descriptions of its pictures.
Described = dict[str, tuple[str, ...]]


def read_described(path: Path, may_repeat: bool = False) -> Described:
    """A line is `Sky`, `0 Sky` as PaddleClas numbers them, or `Sky: clouds; a sunset`. Or all are on one line."""
    lines = [line.strip(" \t\xa0,;").strip('"') for line in read_text(path).split("\n")]
    lines = [line for line in lines if line and not line.startswith("#")]
    if len(lines) == 1 and ": " not in lines[0]:
        lines = re.split(r"[,;\t]", lines[0])
    for start in (0, 1):
        numbered = [re.fullmatch(rf"{index}[\s,;:.]+(.+)", line) for index, line in enumerate(lines, start)]
        if all(numbered) and len(lines) > start:
            lines = [match[1] for match in numbered if match]
            break
    entries = [[*re.split(r":\s|:$|\t", line, maxsplit=1), ""] for line in lines]
    names = (made_distinct if may_repeat else checked)([entry[0].strip().strip('"') for entry in entries], path)
    texts = (filter(None, map(str.strip, re.split(r"[;\t]", entry[1]))) for entry in entries)
    return dict(zip(names, map(tuple, texts), strict=True))


def read_labels(path: Path, may_repeat: bool = False) -> Labels:
    return tuple(read_described(path, may_repeat))


def made_distinct(names: Sequence[str], path: Path) -> Labels:
    """For another's model: ImageNet has two classes named crane. Each of those gets its index."""
    counts = Counter(map(column_key, names))
    return checked([f"{name} ({at})" if counts[column_key(name)] > 1 else name for at, name in enumerate(names)], path)


def checked(names: Sequence[str], path: Path) -> Labels:
    seen = set()
    for name in names:
        if not name or column_key(name) in seen:
            raise ListError(f"{path}: the label {name!r} is {'named twice' if name else 'empty'}")
        seen.add(column_key(name))
    if not 0 < len(names) <= MAX_LABELS:
        raise ListError(f"{path}: has {len(names):,} labels, and 1 to {MAX_LABELS:,} are possible")
    return tuple(names)


def distinct(names: Iterable[str]) -> Labels:
    """In order, and each in its first spelling."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(column_key(name), name)
    return tuple(first.values())


def positions(wanted: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Where each wanted label is, however it is spelt, or -1."""
    known = {column_key(label): position for position, label in enumerate(among)}
    return np.array([known.get(column_key(label), -1) for label in wanted], int)


class Flags:
    """Makes targets from the names of what a picture shows. Names that are not among the labels are passed over."""

    def __init__(self, labels: Labels) -> None:
        self._columns = {column_key(label): position for position, label in enumerate(labels)}

    def __call__(self, present: Iterable[str], unsure: Iterable[str] = ()) -> np.ndarray:
        target = np.zeros(len(self._columns), np.int8)
        for names, flag in ((unsure, -1), (present, 1)):
            target[[self._columns[key] for key in map(column_key, names) if key in self._columns]] = flag
        return target
