"""Tables of labels: a column for each, all in one cell, a column of tags, or each picture's label by its index."""

import logging
import re
from collections import Counter, defaultdict

import numpy as np

from edge_train.data.labels import Flags, checked, distinct, positions
from edge_train.data.samples import Labels
from edge_train.data.tables import FLAG_WORDS, ListError, Row, RowParser, Table, column_key, number

log = logging.getLogger(__name__)
TAG_COLUMNS = ("tags", "tag", "labels", "label", "keywords", "classes", "class", "categories", "category")
_TAG_MARKS = re.compile(r"[;|,]")
_FLAGS = {"1": 1, "0": 0, "-1": -1} | FLAG_WORDS


def label_parser(table: Table, wanted: Labels | None, fallback: Labels) -> tuple[Labels, RowParser]:
    """The labels that the table speaks of, and its rows' parser. A table that names none has the `fallback` ones."""
    names, is_named = _column_names(table), table.header is not None
    column = table.column(*TAG_COLUMNS)
    if column is not None and not (wanted and (positions(wanted, names or ()) >= 0).any()):
        cells = [row.values[column] for row in table.rows]
        if any(not _is_number(part) for cell in cells if cell for part in re.split(r"[\s,;]+", cell.strip(",;"))):
            return _tags(table, column, wanted)
        if table.width == 1 or not all(_is_flag(cell) for cell in cells):
            return _by_position(table, wanted or fallback, column)
    # Among spaces, a title can have as many words as the rows have cells.
    is_title = wanted and table.separator == " " and is_named and (positions(wanted, names or ()) < 0).all()
    return _by_position(table, wanted or fallback) if names is None or is_title else _by_name(table, names, wanted)


def _unpacked(values: list[str]) -> list[str]:
    return [cell.strip() for cell in re.split("[,;]", values[0].rstrip(",;"))] if len(values) == 1 else values


def _column_names(table: Table) -> list[str] | None:
    header = table.header and _unpacked(table.header)
    if not header or len(header) < len(_unpacked(table.rows[0].values[: table.width])):
        return None
    return [re.sub(r"^'(?=[=+@-])", "", name) for name in header]  # As our own lists keep them from a spreadsheet.


def _is_number(cell: str) -> bool:
    try:
        number(cell)
    except ValueError:
        return False
    return True


def _is_flag(cell: str) -> bool:
    return cell.lower() in _FLAGS or (_is_number(cell) and number(cell) in (-1, 0, 1))


def _flag(cell: str, label: str) -> int:
    if (flag := _FLAGS.get(cell.lower())) is not None:
        return flag
    if not _is_flag(cell):
        raise ValueError(f"{cell!r} is not 1 (present), 0 (absent) or -1 (unknown), for the label {label}")
    return int(number(cell))


def _by_name(table: Table, names: list[str], wanted: Labels | None) -> tuple[Labels, RowParser]:
    def cells_of(row: Row) -> list[str]:
        cells = _unpacked(table.checked(row)) if len(names) > 1 else table.checked(row)
        if len(cells) != len(names):
            raise ValueError(f"{len(cells)} values where {len(names)} are expected")
        return cells

    def is_label(column: int) -> bool:
        if wanted:
            return column_key(names[column]) in keys
        cells = {row.values[column] for row in table.rows} if table.width == len(names) else {""}
        return cells == {""} or any(map(_is_flag, cells))

    keys = set(map(column_key, wanted or ()))
    columns = list(filter(is_label, range(len(names))))
    if not columns:
        missing = f"column for {', '.join(wanted)}" if wanted else "column of 1, 0 and -1, and none named tags"
        raise ListError(f"{table.path}: the header has no {missing}")
    if not wanted and (others := [name for column, name in enumerate(names) if column not in columns]):
        log.info("%s: these columns have no 1, 0 or -1, and are left out: %s", table.path, ", ".join(others))
    labels = checked([names[column] for column in columns], table.path)

    def parse(row: Row) -> np.ndarray:
        cells = cells_of(row)
        return np.array([_flag(cells[column], names[column]) for column in columns], np.int8)

    return labels, parse


def _by_position(table: Table, labels: Labels, column: int | None = None) -> tuple[Labels, RowParser]:
    def cells_of(row: Row) -> list[str]:
        cells = _unpacked(row.values if column is None else [table.checked(row)[column]])
        return cells[0].split() if len(cells) == 1 and " " in cells[0] else cells

    def flags(row: Row) -> np.ndarray:
        if len(cells := cells_of(row)) != len(labels):
            raise ValueError(f"{len(cells)} values where {len(labels)} are expected")
        return np.array(list(map(_flag, cells, labels)), np.int8)

    def index(row: Row) -> np.ndarray:
        if len(cells := cells_of(row)) != 1 or (value := number(cells[0])) not in range(len(labels)):
            raise ValueError(f"{' '.join(cells)!r} is not the index of a label, from 0 to {len(labels) - 1}")
        return (np.arange(len(labels)) == value).astype(np.int8)

    counts = Counter(len(cells_of(row)) for row in table.rows if len(row.values) <= table.width)
    if len(labels) in counts or not counts:
        return labels, flags
    if counts.most_common(1)[0][0] == 1:
        return labels, index
    found = counts.most_common(1)[0][0]
    raise ListError(f"{table.path}: rows have {found} values for {len(labels)} labels. Name yours with --labels")


def _tags(table: Table, column: int, wanted: Labels | None) -> tuple[Labels, RowParser]:
    """A picture can have several rows. As the last column, the tags can run on into further cells."""
    runs_on = column == table.width - 1
    cells = [
        ("," if table.separator != " " else " ").join(row.values[column:]) if runs_on else row.values[column]
        for row in table.rows
    ]
    cells = [re.sub(r"""^\[|\]$|(?<!\w)['"]|['"](?!\w)""", "", cell).strip() for cell in cells]  # A Python list.
    by_words = not any(map(_TAG_MARKS.search, cells)) and _spaces_separate(table, set(cells), wanted)
    tags: dict[str, list[str]] = defaultdict(list)
    for row, cell in zip(table.rows, cells, strict=True):
        tags[row.name] += cell.split() if by_words else filter(None, map(str.strip, _TAG_MARKS.split(cell)))
    labels = checked(sorted(distinct(tag for names in tags.values() for tag in names), key=column_key), table.path)
    flags = Flags(labels)

    def parse(row: Row) -> np.ndarray:
        if not runs_on:
            table.checked(row)
        return flags(tags[row.name])

    return labels, parse


def _spaces_separate(table: Table, cells: set[str], wanted: Labels | None) -> bool:
    """Whether `sky sea` is two tags, as `bank card` is not."""
    if not (phrases := [cell for cell in cells if " " in cell]):
        return False
    if wanted:
        return bool((positions(phrases, wanted) < 0).all())
    uses = Counter(word for cell in set(map(str.casefold, cells)) for word in set(cell.split()))
    if unclear := next((cell for cell in sorted(phrases) if any(uses[w] > 1 for w in cell.casefold().split())), None):
        raise ListError(f"{table.path}: is {unclear!r} one tag or several? Name the tags with --labels, or use ;")
    return False
