"""How many threads this process may use, and an ordered map over them."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def available_cpus(root: Path = Path("/")) -> int:
    """The CPUs that affinity allows, or fewer if a container or a systemd unit sets a quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cpus, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / level
            try:
                quota, period = map(int, " ".join((folder / file).read_text() for file in files).split())
            except (OSError, ValueError):
                continue  # No such level inside a container, or a quota of "max".
            if quota > 0:
                yield math.ceil(quota / period)


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int = 4, busy_caller: bool = False
) -> Generator[R, None, None]:
    """Like map, on `threads` threads, taking at most `ahead` items a thread before their results are used.

    With `busy_caller`, making the items is work too, and the calling thread counts as one of the threads.
    """
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads - busy_caller, thread_name_prefix="edge")
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) >= threads * ahead or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
