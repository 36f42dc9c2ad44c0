"""The text of a label list, in any common layout, as rows of an image name and its values."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from edge_runtime.console import printable
from edge_runtime.errors import EdgeError
from edge_runtime.files import is_image_name
from edge_runtime.pictures.decoding import IMAGE_SUFFIXES

MAX_LIST_BYTES = 512 << 20
_MAX_LINE = 100_000
_SHOWN_PROBLEMS = 50
_SUFFIX = re.compile(rf"""\.(?:{"|".join(s[1:] for s in IMAGE_SUFFIXES)})"?(?=\s|$)""", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_LOOKS_LIKE_FILE = re.compile(r"[/\\_]\S|\.[a-zA-Z]")


class ListError(EdgeError):
    """A list cannot be used as it is."""


class Problems:
    """Collects what is wrong in some lists, so that the user can mend it all in one go."""

    def __init__(self) -> None:
        self._found: list[tuple[str, int, str]] = []

    def add(self, path: Path, line: int, message: str) -> None:
        self._found.append((str(path), line, message))

    def raise_any(self) -> None:
        if not self._found:
            return
        lines = [printable(f"{path}:{line}: {message}") for path, line, message in sorted(self._found)]
        more = [f"… and {len(lines) - _SHOWN_PROBLEMS} more"] if len(lines) > _SHOWN_PROBLEMS else []
        title = "1 problem:" if len(lines) == 1 else f"{len(lines)} problems:"
        raise ListError("\n".join([title, *lines[:_SHOWN_PROBLEMS], *more]))


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    name: str
    values: list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str] | None
    """The value columns' names."""
    rows: list[Row]
    separator: str


def read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_LIST_BYTES:
            raise ListError(f"{path}: larger than the limit of {MAX_LIST_BYTES >> 20} MB")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ListError(f"{path}: not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8)") from None
    except OSError as error:
        raise ListError(f"{path}: {error.strerror}") from None
    return text.split("\n")


def number(text: str) -> float:
    """A finite number, with a decimal point or a decimal comma. Raises ValueError."""
    plain = text.replace("−", "-")
    if not _NUMBER.fullmatch(plain) or abs(value := float(plain.replace(",", "."))) > 1e9:
        raise ValueError(f"{text!r} is not a number" if text else "a value is empty")
    return value


def column_key(name: str) -> str:
    """A column's or label's name without what typing varies."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def read_table(path: Path, problems: Problems) -> Table:
    lines = [(index, line) for index, line in enumerate(read_lines(path), 1) if line.strip(' \t\xa0,;|"\x1a')]
    if long := next((index for index, line in lines if len(line) > _MAX_LINE), None):
        raise ListError(f"{path}:{long}: the line is longer than {_MAX_LINE:,} characters")
    splitters = {separator: _splitter(separator) for separator in "\t;,| "}
    separator = max(splitters, key=lambda key: sum(_is_data(splitters[key](line)) for _, line in lines[:200]))
    parsed = [(index, splitters[separator](line)) for index, line in lines]
    first = next((position for position, (_, cells) in enumerate(parsed) if _is_data(cells)), None)
    if first is None:
        raise ListError(f"{path}: no line has an image's file name (such as a.jpg) and a value beside it")
    column = next(position for position, cell in enumerate(parsed[first][1]) if is_image_name(cell))

    header, rows = None, []
    for position, (index, cells) in enumerate(parsed):
        name = cells[column] if column < len(cells) else ""
        values = [cell for at, cell in enumerate(cells) if at > column or (at < column and cell)]
        if is_image_name(name) and position >= first and not name.startswith("# "):
            rows.append(Row(index, name.replace("\\", "/"), values))
        elif position < first and not _is_bad_row(name, values):
            header = values if len(cells) >= len(parsed[first][1]) else header  # Titles have fewer cells.
        elif not cells[0].startswith("#") and values != header:
            problems.add(path, index, f"expected an image's file name and its values, found {' '.join(cells)[:80]!r}")
    return _without_index(Table(path, header, rows, separator), sum(map(bool, parsed[first][1][:column])))


def _without_index(table: Table, leading: int) -> Table:
    """pandas and R write row numbers in a first column that has no name."""
    if table.header is None or leading != 1 or len(table.rows[0].values) != len(table.header) + 1:
        return table
    rows = [Row(row.line, row.name, row.values[1:]) for row in table.rows]
    return Table(table.path, table.header, rows, table.separator)


def _is_data(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1 and not cells[0].startswith("# ") and any(map(is_image_name, cells))


def _is_bad_row(name: str, values: list[str]) -> bool:
    """Above the first good row: a mistyped row, as opposed to a title or a header."""
    numeric = bool(values) and all(_NUMBER.fullmatch(part) for value in values for part in value.split(","))
    return not name.startswith("#") and (is_image_name(name) or (numeric and bool(_LOOKS_LIKE_FILE.search(name))))


def _splitter(separator: str) -> Callable[[str], list[str]]:
    def split(line: str) -> list[str]:
        if separator != " ":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        elif name := _SUFFIX.search(line):  # The name may have spaces in it.
            cells = [
                line[: name.end()].strip().strip('"'),
                *re.sub(r",\s+", ",", line[name.end() :].replace('"', "")).split(),
            ]
        else:
            cells = line.split()
        cells = [cell.strip() for cell in cells] or [""]
        while len(cells) > 1 and not cells[-1]:
            cells.pop()
        return cells

    return split
