"""The text of a label list, in any common layout, as rows of an image name and its values."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import mode

import numpy as np

from edge_runtime.console import printable
from edge_runtime.errors import EdgeError
from edge_runtime.files import is_image_name
from edge_runtime.pictures.decoding import IMAGE_SUFFIXES

# A line's number and its cells.
Line = tuple[int, list[str]]
FLAG_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0, "unknown": -1}
MAX_LIST_BYTES = 512 << 20
_MAX_LINE = 100_000
_SHOWN_PROBLEMS = 50
_SUFFIX = re.compile(rf"""\.(?:{"|".join(s[1:] for s in IMAGE_SUFFIXES)})"?(?=\s|$)""", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
# A minus sign, as in `A-` and `turn_-90`, or what keeps two numbers apart, as in `1-12` and `11-2`.
_MEANINGFUL_MARK = re.compile(r"^-|-$|(?<=[\s_])-(?=\d)|(?<=\d)[\s_-]+(?=\d)")
_FILE_COLUMN = re.compile(r"(image|img|file|photo|picture)s?(name|path|file|id)?|name|path|fname")


class ListError(EdgeError):
    """A list cannot be used as it is."""


class Problems:
    """Collects what is wrong in some lists, so that the user can mend it all in one go."""

    def __init__(self) -> None:
        self._found: list[tuple[str, int, str]] = []

    def add(self, path: Path, line: int, message: str) -> None:
        self._found.append((str(path), line, message))

    def __len__(self) -> int:
        return len(self._found)

    def raise_any(self) -> None:
        if not self._found:
            return
        lines = [
            printable(f"{path}{f':{line}' * bool(line)}: {message}") for path, line, message in sorted(self._found)
        ]
        more = [f"… and {len(lines) - _SHOWN_PROBLEMS} more"] if len(lines) > _SHOWN_PROBLEMS else []
        title = "1 problem:" if len(lines) == 1 else f"{len(lines)} problems:"
        raise ListError(title, *lines[:_SHOWN_PROBLEMS], *more)


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    name: str
    values: list[str]
    """One for each value column, empty ones too. Any beyond those are kept, for the task to refuse."""


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str] | None
    """The value columns' names."""
    rows: list[Row]
    separator: str
    width: int
    """The number of value columns."""

    def column(self, *keys: str) -> int | None:
        """The position of the first of these names that the header has."""
        names = [column_key(name) for name in self.header or ()]
        key = next((key for key in keys if key in names), None)
        if key and names.count(key) > 1:
            raise ListError(f"{self.path}: the header has {key} twice")
        return names.index(key) if key else None

    def checked(self, row: Row) -> list[str]:
        if len(row.values) > self.width:
            raise ValueError(f"{len(row.values)} values where {self.width} are expected")
        return row.values


# Turns a row into its target, or raises ValueError with the reason.
RowParser = Callable[[Row], np.ndarray]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_LIST_BYTES:
            raise ListError(f"{path}: larger than the limit of {MAX_LIST_BYTES >> 20} MB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ListError(f"{path}: not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8)") from None
    except OSError as error:
        raise ListError(f"{path}: {error.strerror}") from None


def number(text: str) -> float:
    """A finite number, with a decimal point or a decimal comma. Raises ValueError."""
    plain = text.replace("−", "-")
    if not _NUMBER.fullmatch(plain) or abs(value := float(plain.replace(",", "."))) > 1e9:
        raise ValueError(f"{text!r} is not a number" if text else "a value is empty")
    return value


def column_key(name: str) -> str:
    """A column's or label's name without what typing varies: case, and the spaces, `_` and `-` between words."""
    return re.sub(r"[\s_-]+", "", _MEANINGFUL_MARK.sub("−", name.strip())).casefold()


def read_table(path: Path, problems: Problems) -> Table:
    """A cell stays in its column. A line above the first picture is a title, the header or a problem."""
    separator, lines = _split(path)
    first = next((position for position, (_, cells) in enumerate(lines) if any(map(is_image_name, cells))), None)
    if first is None or not any(_is_data(cells) for _, cells in lines):
        raise ListError(f"{path}: no line has an image's file name (such as a.jpg) and a value beside it")
    column = next(position for position, cell in enumerate(lines[first][1]) if is_image_name(cell))
    named = [cells for _, cells in lines if is_image_name(_at(cells, column))]
    width = mode([_extent(cells) for cells in named if _extent(cells) > 1] or [1])
    header, strays = _header(lines[:first], column, width, mode(map(len, named)), separator)
    kept = _value_columns(path, header, named, column, width)
    end = max(len(header) if header else width, column + 1)

    rows = []
    for number, cells in lines[first:]:
        if is_image_name(name := _at(cells, column)):
            rows.append(
                Row(number, name.replace("\\", "/"), [_at(cells, at) for at in kept] + cells[end : _extent(cells)])
            )
        elif not cells[0].startswith("#") and _words(cells) != _words(header or []):
            strays.append((number, cells))
    for number, cells in strays:
        found = " ".join(cells)[:80]
        problems.add(path, number, f"expected an image's file name and its values, found {found!r} (# marks a comment)")
    return Table(path, header and [header[at] for at in kept], rows, separator, len(kept))


def _split(path: Path) -> tuple[str, list[Line]]:
    """The separator that most lines fit, and the cells of the lines that are neither empty nor comments."""
    numbered = enumerate(read_text(path).split("\n"), 1)
    lines = [(index, line) for index, line in numbered if line.strip(' \t\xa0,;|"\x1a') and not line.startswith("# ")]
    if long := next((index for index, line in lines if len(line) > _MAX_LINE), None):
        raise ListError(f"{path}:{long}: the line is longer than {_MAX_LINE:,} characters")
    separator = max("\t;,| ", key=lambda mark: sum(_is_data(_cells(line, mark)) for _, line in lines[:2000]))
    return separator, [(index, _cells(line, separator)) for index, line in lines]


def _header(
    above: list[Line], column: int, width: int, padded: int, separator: str
) -> tuple[list[str] | None, list[Line]]:
    """Among the lines above the first picture: the header, in line with the rows, and those that are bad rows.

    Most rows have `padded` cells, and `width` without the empty ones at their end.
    """
    above = [(number, cells) for number, cells in above if not _at(cells, column).startswith("#")]
    for position, (_, cells) in enumerate(above):
        fits = len(cells) == width if separator == " " else _extent(cells) > 1
        if fits and _FILE_COLUMN.fullmatch(column_key(_at(cells, column))):
            return cells, [line for line in above[position + 1 :] if _words(line[1]) != _words(cells)]
    strays = [(number, cells) for number, cells in above if _has_values(cells, column)]
    for _, cells in reversed([line for line in above if line not in strays]):
        # Spaces leave no cell empty, so a line with more words than the rows is a title.
        if (extent := _extent(cells)) == width or (extent > width and separator != " "):
            return cells, strays
        if extent == width - 1 > 1:  # The last column has no name, or R has left its row names' column out.
            return cells if len(cells) == padded else ["", *cells], strays
    return None, strays


def _value_columns(path: Path, header: list[str] | None, rows: list[list[str]], column: int, width: int) -> list[int]:
    if header:  # pandas and R write row numbers in a column that has no name.
        return [at for at, name in enumerate(header) if at != column and name and not name.startswith("Unnamed: ")]
    left = [at for at in range(column) if any(cells[at] for cells in rows)]
    if left and width > column + 1:
        raise ListError(f"{path}: has values on both sides of the file name. Add a header that names the columns")
    return [*left, *range(column + 1, width)]


def _at(cells: list[str], position: int) -> str:
    return cells[position] if position < len(cells) else ""


def _extent(cells: list[str]) -> int:
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1]), 0)


def _words(cells: list[str]) -> list[str]:
    return list(filter(None, cells))


def _is_data(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1 and any(map(is_image_name, cells))


def _has_values(cells: list[str], column: int) -> bool:
    """Whether it is a row without a proper file name, as opposed to a title or a header."""
    parts = [part for at, cell in enumerate(cells) if at != column and cell for part in cell.split(",")]
    numbers = sum(bool(_NUMBER.fullmatch(part)) or part.lower() in FLAG_WORDS for part in parts)
    return 2 * numbers > len(parts)


def _cells(line: str, separator: str) -> list[str]:
    if separator != " " or line.lstrip().startswith('"'):
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
        # A spreadsheet that opens `a.jpg<tab>1,0` by its commas keeps the first value in the name's cell.
        if len(cells) > 1 and is_image_name((first := cells[0].split("\t"))[0]):
            cells[:1] = first
    elif name := _SUFFIX.search(line):  # The name may have spaces in it.
        cells = [line[: name.end()], *re.sub(r",\s+", ",", line[name.end() :].replace('"', "")).split()]
    else:
        cells = line.split()
    return [cell.strip() for cell in cells] or [""]
