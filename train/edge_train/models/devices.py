"""Choosing Paddle's device, and setting up a process that is ours."""

import functools
import logging
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import paddle
from threadpoolctl import threadpool_limits

from edge_runtime.errors import DeviceError
from edge_runtime.memory import keep_freed_memory
from edge_runtime.parallel import available_cpus

log = logging.getLogger(__name__)
# A convolution needs cuDNN, and the sum a kernel of Paddle's own, which a build lacks for cards newer than itself.
_PROBE = """import sys, edge_train, paddle
paddle.set_device(sys.argv[1])
total = paddle.nn.functional.conv2d(paddle.ones([1, 2, 4, 4]), paddle.ones([2, 2, 3, 3])).sum()
assert float(total) == 144, f"a convolution gives {float(total)}, not 144"
"""


def _gpu() -> str:
    """This process's own, as Paddle's launcher and ours name it."""
    return f"gpu:{os.environ.get('FLAGS_selected_gpus', '0').split(',')[0]}"  # noqa: SIM112


def _gpu_fault() -> str:
    """Why there is no GPU to work on, if there is none."""
    if not paddle.is_compiled_with_cuda() or not paddle.device.cuda.device_count():
        return "Paddle finds no GPU: it needs paddlepaddle-gpu and a driver (docs/install.md)"
    if reason := fault_of(_gpu()):
        remedy = "A card after the RTX 30 series needs Paddle 3 from Paddle's own index (docs/install.md)"
        return f"Paddle {paddle.__version__} cannot compute on this GPU ({reason}). {remedy}"
    return ""


@functools.cache
def fault_of(place: str) -> str:
    """What goes wrong with one real operation there. It runs apart, since a missing kernel can abort the process."""
    done = subprocess.run([sys.executable, "-c", _PROBE, place], capture_output=True, text=True, errors="replace")
    return (" ".join(done.stderr.split())[-300:] or f"exit status {done.returncode}") if done.returncode else ""


@contextmanager
def on_device(device: str = "auto") -> Iterator[str]:
    """Works on `cpu` or `cuda` for a while, and says which."""
    fault, before = "" if device == "cpu" else _gpu_fault(), paddle.get_device()
    if fault and device == "cuda":
        raise DeviceError(fault)
    if fault and paddle.is_compiled_with_cuda():
        log.warning("%s. Running on the CPU", fault)
    chosen = "cpu" if fault or device == "cpu" else "cuda"
    paddle.set_device(_gpu() if chosen == "cuda" else "cpu")
    try:
        yield chosen
    finally:
        paddle.set_device(before)


def tune_process(processes: int = 1) -> None:
    """Makes training a good deal quicker, by settings of the whole process. `processes` like it share the CPUs."""
    # BLAS threads wait by spinning. With one for every CPU, any other busy process slows training several times over.
    threadpool_limits(max(1, available_cpus() // max(2, processes)), "blas")
    warnings.filterwarnings("ignore", message="When training, we now always track")
    keep_freed_memory(2047)


def check_processes(device: str, processes: int) -> None:
    if device == "cuda" and processes > (gpus := paddle.device.cuda.device_count()):
        raise DeviceError(f"each of {processes} processes needs a GPU, and there are {gpus}")
