"""Measuring contenders in turns, so that a drifting machine treats them all alike."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from edge_runtime.console import table

EDGE_RUN = str(Path(sys.executable).with_name("edge-run"))


def in_turns(contenders: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each one's median seconds. The first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, job in contenders.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def print_ratios(seconds: dict[str, float], items: int, baseline: str) -> None:
    rows = [(name, f"{1000 * s / items:.2f}", f"{seconds[baseline] / s:.2f}×") for name, s in seconds.items()]
    print(table([("", "ms each", f"against {baseline}"), *rows]), end="\n\n", flush=True)


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(*command: str | Path) -> Usage:
    """A process's wall time, CPU time and peak memory. Linux counts this process's memory at the start as its too."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
