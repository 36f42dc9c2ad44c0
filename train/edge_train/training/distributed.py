"""Splits-parallel training: processes that each take a share of every batch, joined by paddle.distributed."""

import contextlib
import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients
from tqdm import tqdm

from edge_runtime.console import log_to_stderr
from edge_runtime.errors import EdgeError


@dataclass
class Processes:
    rank: int = 0
    size: int = 1
    _meetings: int = 0
    _warm: bool = False

    @classmethod
    def launched(cls) -> "Processes":
        """As Paddle's launcher, or `run_locally`, has set this process up."""
        return cls(paddle.distributed.get_rank(), paddle.distributed.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def connect(self, device: str) -> None:
        if self.size > 1:
            os.environ["PADDLE_DISTRI_BACKEND"] = "nccl" if device == "cuda" else "gloo"
            paddle.distributed.init_parallel_env()
            if os.environ.get("GLOO_SOCKET_IFNAME") == "lo":
                _listen_on_loopback_only()

    def share(self, items: np.ndarray) -> np.ndarray:
        return items[self.rank :: self.size]

    def meet(self) -> None:
        """Wait for the others after uneven work. Gloo gives up within seconds, Paddle's store in 15 minutes."""
        if self.size == 1:
            return
        self._meetings += 1
        store, key = paddle.base.core.create_or_get_global_tcp_store(), f"edge/{self._meetings}"
        if store.add(key, 1) == self.size:
            store.set(f"{key}/all", "1")
        store.wait(f"{key}/all")

    def sum(self, array: np.ndarray) -> np.ndarray:
        if self.size == 1:
            return array
        self.meet()
        paddle.distributed.all_reduce(tensor := paddle.to_tensor(array))
        return tensor.numpy()

    def leaders(self, array: np.ndarray) -> np.ndarray:
        """The leader's array, in every process."""
        return self.sum(array if self.leads else np.zeros_like(array))

    def average_gradients(self, parameters: Sequence[Any]) -> None:
        # Not paddle.DataParallel: its hooks do not support the PyLayer that the CPU kernels need.
        if self.size > 1:
            if not self._warm:  # The first step compiles kernels.
                self.meet()
                self._warm = True
            fused_allreduce_gradients(parameters, None)


def _listen_on_loopback_only() -> None:
    """Paddle's meeting point listens on every interface, whatever address it is given, and has no password."""
    for handle in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError), socket.fromfd(int(handle.name), socket.AF_INET, socket.SOCK_STREAM) as one:
            if one.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                one.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


def run_locally(work: Callable[[], None], processes: int) -> None:
    """Call `work` in that many new processes, each set up as a member of one group."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        members = [pool.submit(_member, work, rank, processes, port) for rank in range(processes)]
        try:
            for done in as_completed(members):
                done.result()
        except BrokenProcessPool:
            raise EdgeError("a training process was killed, perhaps for memory. --resume continues the run") from None
        except RuntimeError as error:
            if "gloo" not in str(error):
                raise
            raise EdgeError(f"the training processes lost contact ({error}). --resume continues the run") from None
        finally:
            if not all(member.done() for member in members):  # They would wait for the one that failed.
                for child in set(multiprocessing.active_children()) - others:
                    child.kill()


def _member(work: Callable[[], None], rank: int, size: int, port: int) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # Its default lock is a semaphore, which a killed process leaks.
    log_to_stderr(logging.WARNING if rank else logging.INFO)
    os.environ.update(
        PADDLE_TRAINER_ID=str(rank),
        PADDLE_TRAINERS_NUM=str(size),
        PADDLE_LOCAL_SIZE=str(size),
        PADDLE_MASTER=f"127.0.0.1:{port}",
        PADDLE_CURRENT_ENDPOINT=f"127.0.0.1:{port + rank}",
        PADDLE_TRAINER_ENDPOINTS=",".join(f"127.0.0.1:{port + other}" for other in range(size)),
        FLAGS_selected_gpus=str(rank),
        GLOO_SOCKET_IFNAME="lo",
        NCCL_SOCKET_IFNAME="lo",
    )
    work()
