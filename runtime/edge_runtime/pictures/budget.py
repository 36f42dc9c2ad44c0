"""One budget of memory for all the threads that read and decode, so that large pictures wait their turn."""

import functools
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from edge_runtime.errors import ImageError, PassingFault
from edge_runtime.parallel import cgroup_limits

# What the interpreter, the models and their tensors take beside it.
_RESERVED = 150 << 20
# Several pictures together take no more than this share of the rest. One alone may take it all.
_SHARED = 0.5
# The shares for decoded pictures that are kept, in case more of their pixels are needed, and for several files.
_KEPT = _FILES = 0.125
MAX_PIXELS = 178_956_970
"""Where Pillow refuses a picture. The decoders that do not go through it are held to the same."""


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ImageError(f"the picture is too large: {width} × {height} exceeds {MAX_PIXELS:,} pixels")


def available_memory(root: Path = Path("/")) -> int:
    """The machine's, or less if a container or a systemd unit sets a limit."""
    limits = cgroup_limits(root, "memory", ["memory.limit_in_bytes"], ["memory.max"])
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 1 << 40
    return min([installed, *(limit for (limit,) in limits)])


class _Room:
    """Holds as many as fit, or one of any size."""

    def __init__(self, size: float) -> None:
        self._size, self._used, self._changed, self._door = size, 0, threading.Condition(), threading.Lock()

    @contextmanager
    def holding(self, cost: int) -> Iterator[None]:
        # Whoever waits holds the door, so that small pictures cannot keep a large one waiting for ever.
        with self._door, self._changed:
            self._changed.wait_for(lambda: not self._used or self._used + cost <= self._size)
            self._used += cost
        try:
            yield
        finally:
            with self._changed:
                self._used -= cost
                self._changed.notify_all()


class Budget:
    def __init__(self, total: int) -> None:
        self.total, self._pixels, self._files = total, _Room(_SHARED * total), _Room(_FILES * total)
        self._kept, self._lock = dict[int, int](), threading.Lock()

    def may_keep(self, thing: object, cost: int) -> bool:
        """If so, it counts until it is freed. Nobody waits for that."""
        with self._lock:
            if sum(self._kept.copy().values()) + cost > _KEPT * self.total:
                return False
            self._kept[id(thing)] = cost
        weakref.finalize(thing, self._kept.pop, id(thing), None)
        return True

    def holding(self, cost: int, file: int = 0) -> AbstractContextManager[None]:
        """Room to decode, beside a `file` of that many bytes."""
        self.check(cost + file)
        return self._pixels.holding(cost)

    def reading(self, path: str | os.PathLike[str]) -> AbstractContextManager[None]:
        """Room for a file's bytes: an uncompressed TIFF has as many as its pixels. Take it for one file at a time."""
        try:
            return self._files.holding(Path(path).stat().st_size)
        except (OSError, ValueError):
            return nullcontext()  # Reading it will say what is wrong.

    def check(self, cost: int) -> None:
        if cost > self.total:
            raise PassingFault(f"decoding it takes about {cost >> 20} MB, and this device can spare {self.total >> 20}")


@functools.cache
def decoding_budget() -> Budget:
    memory = available_memory()
    return Budget(max(memory // 4, memory - _RESERVED))
