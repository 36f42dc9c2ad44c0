"""Progress of the long steps of training and export."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 15


def progress(items: Iterable[T], title: str, total: int, unit: str = "picture") -> Iterable[T]:
    """The items, with a bar and the time left on a terminal. A log file gets a line now and then instead."""
    if sys.stderr.isatty():
        return tqdm(items, title, total, leave=False, unit=unit)
    return _logged(items, title, total)


def _logged(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - last > _SECONDS_BETWEEN_LINES and done < total:
            log.info("%s: %d of %d, about %.0f s left", title, done, total, (now - start) * (total - done) / done)
            last = now
