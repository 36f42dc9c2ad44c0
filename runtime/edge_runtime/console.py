"""What all the commands share: messages on standard error, tables, and errors without tracebacks."""

import contextlib
import errno
import functools
import importlib.util
import io
import logging
import math
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import click

from edge_runtime.errors import CallError, EdgeError

T = TypeVar("T")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line.")


class FiniteRange(click.FloatRange):
    """A FloatRange that refuses `nan`, which passes every comparison with a bound, and `inf`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{number} is not a finite number.", param, ctx)
        return number


class Command(click.Command):
    """A program's top command. It makes click's own errors printable, since they can repeat a file's name."""

    def make_context(self, *arguments: Any, **keywords: Any) -> click.Context:
        with _printable_errors():
            return super().make_context(*arguments, **keywords)

    def invoke(self, ctx: click.Context) -> Any:
        with _printable_errors():
            return super().invoke(ctx)


class Group(Command, click.Group):
    """The same for a program that has subcommands."""


@contextlib.contextmanager
def _printable_errors() -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        if not isinstance(error.__cause__, EdgeError):  # Ours are printable already, and can have several lines.
            error.message = printable(error.message)  # type: ignore[misc]
        raise


class _PrintableFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def log_to_stderr(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    for package in ("edge_runtime", "edge_train", "edge_export"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)
    warnings.filterwarnings("ignore", module=r"PIL\.")


@contextlib.contextmanager
def user_errors() -> Iterator[None]:
    """Wraps a command: logs to standard error, and turns what a user can mend into a message and exit status 1."""
    log_to_stderr(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # File names need not be UTF-8.
    with _printable_errors():
        try:
            yield
        except EdgeError as error:
            kind = click.UsageError if isinstance(error, CallError) else click.ClickException
            raise kind("\n".join(printable(str(line)) for line in error.args)) from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(message) from error


def options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several click options as one decorator."""
    return lambda command: functools.reduce(lambda wrapped, add: add(wrapped), reversed(decorators), command)


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise EdgeError(
            f"this command needs the '{extra}' extra ({missing[0]} is not installed). "
            f'In a clone of edge-album, run: pip install ".[{extra}]"'
        )


def progress_bar(items: Iterable[T], total: int, wanted: bool) -> Iterable[T]:
    """Shown only on a terminal."""
    if not (wanted and total and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(items, total=total, unit="photo", leave=False)


def printable(text: str) -> str:
    """Users' text for a terminal: control characters and bytes that are not UTF-8 are shown, not obeyed."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
