"""Setting this process up for Paddle."""

import ctypes
import logging
import platform
import warnings

import paddle
from threadpoolctl import threadpool_limits

from edge_runtime.errors import DeviceError
from edge_runtime.parallel import available_cpus

log = logging.getLogger(__name__)
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4


def use_device(device: str = "auto") -> str:
    """Select `cpu` or `cuda`, and return which."""
    has_gpu = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
    if device == "cuda" and not has_gpu:
        raise DeviceError("Paddle finds no GPU: it needs paddlepaddle-gpu and CUDA 11.8 (docs/install.md)")
    chosen = "cuda" if has_gpu and device != "cpu" else "cpu"
    paddle.set_device("gpu" if chosen == "cuda" else "cpu")
    # BLAS threads wait by spinning. With one for every CPU, any other busy process slows training several times over.
    threadpool_limits(max(1, available_cpus() // 2), "blas")
    warnings.filterwarnings("ignore", message="When training, we now always track")
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped and unmapped anew, and page faults take a third of a step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, -1)
    return chosen
