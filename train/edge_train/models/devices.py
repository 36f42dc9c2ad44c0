"""Choosing Paddle's device, and setting up a process that is ours."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import paddle
from threadpoolctl import threadpool_limits

from edge_runtime.errors import DeviceError
from edge_runtime.memory import keep_freed_memory
from edge_runtime.parallel import available_cpus


@contextmanager
def on_device(device: str = "auto") -> Iterator[str]:
    """Works on `cpu` or `cuda` for a while, and says which."""
    has_gpu = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
    if device == "cuda" and not has_gpu:
        raise DeviceError("Paddle finds no GPU: it needs paddlepaddle-gpu and CUDA 11.8 (docs/install.md)")
    chosen, before = "cuda" if has_gpu and device != "cpu" else "cpu", paddle.get_device()
    paddle.set_device(f"gpu:{paddle.distributed.ParallelEnv().device_id}" if chosen == "cuda" else "cpu")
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
