"""From lists to a checkpoint."""

import hashlib
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from tqdm import tqdm

from edge_runtime.errors import EdgeError
from edge_runtime.files import exclusive
from edge_train import checkpoint, resume
from edge_train.architecture import BACKBONES, Architecture
from edge_train.checkpoint import Checkpoint, Lists
from edge_train.curves import draw_curves
from edge_train.feeds import CachedFeed, PictureFeed
from edge_train.images import Framing, pixel_batches, prepare
from edge_train.lists import Sample, read_list, targets_of
from edge_train.loop import Loop
from edge_train.machine import use_device
from edge_train.networks import Network
from edge_train.pretrained import load_imagenet
from edge_train.settings import Settings
from edge_train.tables import ListError, Problems
from edge_train.tasks.base import Labels, Task

log = logging.getLogger(__name__)
_DROPOUT = 0.2
_SAVE_SECONDS = 120


@dataclass(frozen=True)
class Data:
    lists: Lists
    labels: Labels
    train: list[Sample]
    valid: list[Sample]

    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.labels).encode())
        for sample in (*self.train, *self.valid):
            digest.update(os.fsencode(sample.name) + np.asarray(sample.target).tobytes())
        return digest.hexdigest()[:16]


def load_data(task: Task, lists: Lists, labels: Labels | None, framing: Framing, size: int) -> Data:
    """Read both lists and every image. Raises ListError with all that is wrong."""
    problems = Problems()
    train, labels = read_list(lists.train, task, problems, labels, lists.images)
    valid = [] if lists.valid == lists.train else read_list(lists.valid, task, problems, labels, lists.images)[0]
    samples = prepare(train + valid, task, framing, size, problems)
    train, valid = ([s for s in samples if s.origin == origin] for origin in (lists.train, lists.valid))
    if len(train) < 2 or not valid:
        raise ListError("training needs at least two images, and validation one")
    if shared := len({sample.path for sample in train} & {sample.path for sample in valid}):
        log.warning("%d validation images are in the training list too, so the figures will flatter", shared)
    return Data(replace(lists, crops=train[0].frame is None), labels, train, valid)


def train(
    task: Task,
    data: Data,
    out: Path,
    settings: Settings,
    *,
    pretrained: Path | None = None,
    from_scratch: bool = False,
    resuming: bool = False,
    device: str = "auto",
) -> Checkpoint:
    """Train, and keep in `out` the epoch that validates best."""
    log.info("Training on %s: %d images, %d for validation", use_device(device), len(data.train), len(data.valid))
    paddle.seed(settings.seed)
    network = Network(Architecture(settings.backbone, len(data.labels)))
    loop = Loop(network, len(data.train), settings)
    run = {"task": task.name, **asdict(settings), "data": data.digest()}
    with _claim(out, resuming):
        if (out / resume.FILE).exists():
            progress = resume.restore(out, loop, run)
            log.info("Resuming after step %d of %d", loop.step, loop.total_steps)
        else:
            progress = resume.Progress(run)
            if not from_scratch:
                load_imagenet(network, pretrained)
            network.classifier.bias.set_value(task.initial_bias(targets_of(data.train)).astype(np.float32))
        if len(progress.history) < settings.epochs:
            terms = "" if from_scratch else f"Fine-tuned from {BACKBONES[settings.backbone]}, trained on ImageNet."
            _Run(task, data, out, loop, progress, terms).finish()
    return Checkpoint.load(out)


@contextmanager
def _claim(out: Path, resuming: bool) -> Iterator[None]:
    """Hold `out` for this run, which must not overwrite another's work."""
    out.mkdir(parents=True, exist_ok=True)
    with exclusive(out, f"{out}: another training is writing here"):
        has_state, has_model = (out / resume.FILE).exists(), (out / checkpoint.FILE).exists()
        if has_model and not has_state:
            raise EdgeError(f"{out}: holds a checkpoint with nothing to resume from. Choose another --out")
        if has_state and not resuming:
            raise EdgeError(f"{out}: holds an earlier run. Pass --resume to continue it, or choose another --out")
        for leftover in out.glob(".*.part"):
            leftover.unlink()
        yield


class _Run:
    def __init__(self, task: Task, data: Data, out: Path, loop: Loop, progress: resume.Progress, terms: str) -> None:
        self.task, self.data, self.out, self.loop, self.progress, self.terms = task, data, out, loop, progress, terms
        self.network, self.settings, self.targets = loop.network, loop.settings, targets_of(data.train)
        self.feed: CachedFeed | PictureFeed
        if self.settings.freeze_trunk:
            self.feed = CachedFeed(self.network, data.train + data.valid, self.settings)
        else:
            self.feed = PictureFeed(self.network, data.train, task, self.settings)

    def finish(self) -> None:
        loop, saved = self.loop, 0.0
        self._close_epoch_if_due()
        with tqdm(total=loop.total_steps, initial=loop.step, unit="step", leave=False, disable=None) as bar:
            for loss in loop.run(self.feed, self._objective):
                self.progress.losses.append(loss)
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update()
                # The first step is saved too, so that a checkpoint never exists without a state to resume from.
                if not saved or time.monotonic() - saved > _SAVE_SECONDS:
                    resume.save(self.out, loop, self.progress)
                    saved = time.monotonic()
                self._close_epoch_if_due()

    def _objective(self, inputs: np.ndarray, indices: np.ndarray) -> Any:
        features = paddle.nn.functional.dropout(self.feed.features(inputs), _DROPOUT)
        return self.task.loss(self.network.classifier(features), self.targets[indices])

    def _validation_logits(self) -> Iterator[np.ndarray]:
        if isinstance(self.feed, CachedFeed):
            weight, bias = self.network.classifier.weight.numpy(), self.network.classifier.bias.numpy()
            first = len(self.data.train)
            return (self.feed.load(first + index)[None] @ weight + bias for index in range(len(self.data.valid)))
        return map(self.network.logits, pixel_batches(self.data.valid, self.settings.preprocessing, "Validating"))

    def _close_epoch_if_due(self) -> None:
        task, history = self.task, self.progress.history
        if self.loop.step < (len(history) + 1) * self.loop.steps_per_epoch:
            return
        valid = targets_of(self.data.valid)
        answers = task.answers(task.probabilities(np.concatenate(list(self._validation_logits()))))
        thresholds = task.choose_thresholds(answers, valid, self.targets)
        metrics = task.metrics(answers, valid, self.data.labels, thresholds)
        score, sign = metrics[task.headline] or 0.0, 1 if task.higher_is_better else -1
        if all(sign * score >= sign * epoch["score"] for epoch in history):
            Checkpoint(
                task,
                self.network.architecture,
                self.data.labels,
                thresholds,
                self.settings.preprocessing,
                self.network.arrays(),
                metrics,
                self.data.lists,
                self.terms,
            ).save(self.out)
        history.append({"loss": float(np.mean(self.progress.losses)), "score": score})
        self.progress.losses.clear()
        draw_curves(history, task.headline, self.out / "curves.png")
        resume.save(self.out, self.loop, self.progress)
        with tqdm.external_write_mode():
            message = "Epoch %d/%d: loss %.4f, validation %s %.4f"
            log.info(message, len(history), self.settings.epochs, history[-1]["loss"], task.headline, score)
