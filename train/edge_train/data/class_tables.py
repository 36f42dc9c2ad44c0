"""Tables that give each picture one label: by its name, by its index, or with a column for each."""

import re

import numpy as np

from edge_train.data.label_tables import TAG_COLUMNS, label_parser
from edge_train.data.labels import Flags, checked, distinct, positions
from edge_train.data.samples import Labels
from edge_train.data.tables import ListError, Row, RowParser, Table, column_key

_INDEX = re.compile(r"(\d{1,6})([.,]0+)?")  # A spreadsheet may have given it decimals.
_FLAGS = re.compile(r"(-?[01][,;])+-?[01]")


def class_parser(table: Table, wanted: Labels | None, fallback: Labels) -> tuple[Labels, RowParser]:
    """The labels that the table speaks of, and its rows' parser. Indices are into the `wanted` or `fallback` ones."""
    column, known = table.column(*TAG_COLUMNS), wanted or fallback
    are_flags = all(_FLAGS.fullmatch(",".join(row.values)) for row in table.rows if row.values)
    # Among spaces, a name can be several words.
    is_phrase = table.separator == " " and not any(_INDEX.fullmatch(row.values[-1]) for row in table.rows if row.values)
    if are_flags or (column is None and table.width > 1 and not is_phrase):
        return label_parser(table, wanted, fallback)

    def cell_of(row: Row) -> str:
        cell = " ".join(row.values).strip() if is_phrase and column is None else table.checked(row)[column or 0]
        if not cell:
            raise ValueError(f"{row.name} has no label")
        return str(int(match[1])) if (match := _INDEX.fullmatch(cell)) and cell not in known else cell

    cells = []
    for row in table.rows:
        try:
            cells.append(cell_of(row))
        except ValueError:
            continue  # Reported by the parser.
    names = distinct(cells)
    if known and names and all(name.isdecimal() for name in names) and _are_indices(table, names, known):
        return known, lambda row: _at_index(int(cell_of(row)), len(known))
    order = sorted(names, key=lambda name: (int(name), "") if name.isdecimal() else (np.inf, column_key(name)))
    flags = Flags(labels := checked(order, table.path))
    return labels, lambda row: flags([cell_of(row)])


def _are_indices(table: Table, numbers: Labels, labels: Labels) -> bool:
    """Labels can be numbers too, as 0 and 180 are."""
    as_names, as_indices = positions(numbers, labels), np.array(numbers, int)
    if (as_names < 0).any():
        return True
    if as_indices.max() < len(labels) and (as_names != as_indices).any():
        raise ListError(
            f"{table.path}: its numbers could be labels' names or indices. Give each label a column or a folder"
        )
    return False


def _at_index(index: int, count: int) -> np.ndarray:
    if index >= count:
        raise ValueError(f"{index} is not the index of a label, from 0 to {count - 1}")
    return (np.arange(count) == index).astype(np.int8)
