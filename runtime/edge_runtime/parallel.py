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
    quotas = cgroup_limits(root, "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return min([cpus, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def cgroup_limits(root: Path, controller: str, old_files: list[str], files: list[str]) -> Iterator[list[int]]:
    """The numbers in those files, for this process's group and each above it. Version 1 has the `old_files`."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / (controller if controllers else "") / level
            try:
                text = " ".join((folder / file).read_text() for file in (old_files if controllers else files))
                yield list(map(int, text.split()))
            except (OSError, ValueError):
                continue  # No such level inside a container, or a limit of "max".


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
