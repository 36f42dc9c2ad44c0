"""Labels as libraries publish them: in a list, or under their indices."""

from pathlib import Path
from typing import Any

from edge_train.data.labels import made_distinct
from edge_train.data.samples import Labels


def labels_in(names: Any, file: Path) -> Labels | None:
    """In the order of the outputs. None for the names that transformers gives unnamed outputs. Raises ValueError."""
    if isinstance(names, dict):
        by_index = {int(index): name for index, name in names.items()}
        if sorted(by_index) != list(range(len(names))):
            raise ValueError(f"its labels are not numbered from 0 to {len(names) - 1}")
        names = [by_index[index] for index in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str | int) for name in names):
        raise ValueError("its labels are not a list of names")
    if all(name == f"LABEL_{index}" for index, name in enumerate(names)):
        return None
    return made_distinct([" ".join(str(name).split()) for name in names], file)
