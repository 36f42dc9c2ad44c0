"""MobileNetV2's training speed on the CPU, against one plain Paddle process: python benchmarks/training.py AGE_LIST

All train every layer at 112 pixels in batches of 32. Plain Paddle gets its pixels for free; ours loads and augments.
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import edge_train  # noqa: F401 - Before Paddle.

# isort: split
import paddle

from edge_train.data.samples import targets_of
from edge_train.data.sources import read_source
from edge_train.data.tables import Problems
from edge_train.models.network import Network
from edge_train.models.registry import Architecture
from edge_train.tasks import TASKS
from edge_train.training.distributed import Processes, run_locally
from edge_train.training.inputs import AugmentedPictures
from edge_train.training.loop import Loop
from edge_train.training.settings import Settings
from timing import print_ratios

BATCH, SIZE = 32, 112


def seconds_a_step(steps: Iterator[float], count: int) -> float:
    list(islice(steps, 2))
    start = time.perf_counter()
    list(islice(steps, count))
    return (time.perf_counter() - start) / count


def plain() -> float:
    network = paddle.vision.models.mobilenet_v2(num_classes=101)
    optimizer = paddle.optimizer.AdamW(parameters=network.parameters())
    pixels, ages = paddle.randn([BATCH, 3, SIZE, SIZE]), paddle.randint(0, 101, [BATCH])

    def steps() -> Iterator[float]:
        while True:
            (loss := paddle.nn.functional.cross_entropy(network(pixels), ages)).backward()
            optimizer.step()
            optimizer.clear_grad()
            yield float(loss)

    return seconds_a_step(steps(), 4)


def ours(path: Path, result: Path, group: Processes) -> None:
    task = TASKS["age"]
    samples, settings = (
        read_source(path, task, Problems())[0],
        Settings(SIZE, 1e-3, "mobilenetv2", 100, batch_size=BATCH),
    )
    network, targets = Network(Architecture("mobilenetv2", 101)), targets_of(samples)
    feed, loop = AugmentedPictures(network, samples, task, settings), Loop(network, len(samples), settings, group)
    steps = loop.run(feed, lambda pixels, rows: task.loss(network.classifier(feed.features(pixels)), targets[rows]))
    seconds = seconds_a_step(steps, 30)
    if group.leads:
        result.write_text(str(seconds))
    group.meet()


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        times = {"plain Paddle": pool.submit(plain).result()}
    with tempfile.NamedTemporaryFile() as file:
        for processes in (1, 2):
            run_locally(partial(ours, Path(sys.argv[1]), Path(file.name)), processes)
            times[f"edge-train --processes {processes}"] = float(Path(file.name).read_text())
    print_ratios(times, BATCH, "plain Paddle")
