"""Data-parallel training: processes that each take a share of every batch, and add up their gradients."""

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
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from tqdm import tqdm

from edge_runtime.console import log_to_stderr
from edge_runtime.errors import EdgeError
from edge_train.models.devices import tune_process


@dataclass
class Processes:
    """One alone, unless it is a subclass."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def connect(self, device: str) -> None:
        pass

    def sum(self, array: np.ndarray) -> np.ndarray:
        """Over all the processes, and the same in each. It waits for the slowest."""
        return array

    def meet(self) -> None:
        self.sum(np.zeros(1, np.float32))

    def share(self, items: np.ndarray) -> np.ndarray:
        return items[self.rank :: self.size]

    def leaders(self, array: np.ndarray) -> np.ndarray:
        """The leader's array, in every process."""
        return self.sum(array if self.leads else np.zeros_like(array))

    def average_gradients(self, parameters: Sequence[Any]) -> None:
        # Not paddle.DataParallel: its hooks do not support the PyLayer that the CPU kernels need.
        if self.size > 1:
            gradients = [parameter.grad for parameter in parameters]
            mean = self.sum(np.concatenate([gradient.numpy().ravel() for gradient in gradients])) / self.size
            ends = np.cumsum([np.prod(gradient.shape) for gradient in gradients])
            for gradient, values in zip(gradients, np.split(mean, ends), strict=False):
                gradient.copy_(paddle.to_tensor(values.reshape(gradient.shape)), True)


@dataclass
class Local(Processes):
    """Joined as a binary tree, by pipes. Paddle's own meeting point would listen on every network interface."""

    parent: Connection | None = None
    children: Sequence[Connection] = ()

    def sum(self, array: np.ndarray) -> np.ndarray:
        total = array.ravel().copy()
        for child in self.children:
            total += _received(child, total)
        if self.parent:
            self.parent.send_bytes(total.data)
            total = _received(self.parent, total)
        for child in self.children:
            child.send_bytes(total.data)
        return total.reshape(array.shape)


def _received(pipe: Connection, like: np.ndarray) -> np.ndarray:
    return np.frombuffer(bytearray(pipe.recv_bytes()), like.dtype)


@dataclass
class Launched(Processes):
    """Started by Paddle's launcher, perhaps on several machines, and joined by paddle.distributed."""

    _meetings: int = 0

    def connect(self, device: str) -> None:
        os.environ["PADDLE_DISTRI_BACKEND"] = "nccl" if device == "cuda" else "gloo"
        paddle.distributed.init_parallel_env()
        if os.environ.get("GLOO_SOCKET_IFNAME") == "lo":
            _listen_on_loopback_only()

    def sum(self, array: np.ndarray) -> np.ndarray:
        # Gloo gives up on a slow process within seconds, and Paddle's store only after 15 minutes.
        self._meetings += 1
        store, key = paddle.base.core.create_or_get_global_tcp_store(), f"edge/{self._meetings}"
        if store.add(key, 1) == self.size:
            store.set(f"{key}/all", "1")
        store.wait(f"{key}/all")
        paddle.distributed.all_reduce(tensor := paddle.to_tensor(array))
        return tensor.numpy()


def launched() -> Processes:
    size = paddle.distributed.get_world_size()
    return Launched(paddle.distributed.get_rank(), size) if size > 1 else Processes()


def _listen_on_loopback_only() -> None:
    for handle in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError), socket.fromfd(int(handle.name), socket.AF_INET, socket.SOCK_STREAM) as one:
            if one.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                one.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


def run_locally(work: Callable[[Processes], None], count: int) -> None:
    """Call `work` in that many new processes."""
    others, pipes = set(multiprocessing.active_children()), [multiprocessing.Pipe() for _ in range(count)]
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        members = []
        for rank in range(count):
            children = [upper for upper, _ in pipes[2 * rank + 1 : 2 * rank + 3]]
            members.append(pool.submit(_member, work, Local(rank, count, pipes[rank][1] if rank else None, children)))
        try:
            for done in as_completed(members):
                done.result()
        except BrokenProcessPool:
            raise EdgeError("a training process was killed, perhaps for memory. --resume continues the run") from None
        finally:
            if not all(member.done() for member in members):  # They would wait for the one that failed.
                for child in set(multiprocessing.active_children()) - others:
                    child.kill()


def _member(work: Callable[[Processes], None], group: Local) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # Its default lock is a semaphore, which a killed process leaks.
    log_to_stderr(logging.INFO if group.leads else logging.WARNING)
    os.environ.update(FLAGS_selected_gpus=str(group.rank))
    tune_process(group.size)
    work(group)
