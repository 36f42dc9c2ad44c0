"""One process's part of a training run: steps, validation, checkpoints and the state to resume from."""

import hashlib
import logging
import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from tqdm import tqdm

from edge_runtime.errors import EdgeError
from edge_train.checkpoint import Checkpoint
from edge_train.data.images import pixel_batches
from edge_train.data.lists import targets_of
from edge_train.data.splits import Splits
from edge_train.models.devices import use_device
from edge_train.models.network import Network
from edge_train.models.pretrained import load_pretrained
from edge_train.models.registry import BACKBONES, Architecture
from edge_train.tasks.base import Task
from edge_train.training import resume
from edge_train.training.curves import draw_curves
from edge_train.training.distributed import Processes
from edge_train.training.inputs import AugmentedPictures, CachedFeatures
from edge_train.training.loop import Loop
from edge_train.training.settings import Settings

log = logging.getLogger(__name__)
_DROPOUT = 0.2
_AVERAGED_FROM = 0.6
_SAVE_SECONDS, _SAVE_CHECK_STEPS = 120, 25


@dataclass(frozen=True)
class Job:
    task: Task
    data: Splits
    out: Path
    settings: Settings
    pretrained: Path | None = None
    from_scratch: bool = False
    device: str = "auto"
    teacher_logits: np.ndarray | None = field(default=None, repr=False)
    """A teacher's logits for each training picture."""
    teacher_terms: str = ""

    def run(self) -> None:
        group = Processes.launched()
        group.connect(use_device(self.device, group.size))
        paddle.seed(self.settings.seed)
        loop = Loop(
            Network(Architecture(self.settings.backbone, len(self.data.labels))),
            len(self.data.train),
            self.settings,
            group,
        )
        progress = self._start(loop)
        if group.sum(np.array([loop.step], np.float64)) != group.size * loop.step:
            raise EdgeError(f"{self.out}: must be the same folder, on a shared disk, for every process")
        if len(progress.history) < self.settings.epochs:
            _Run(self, loop, progress).finish()

    def _start(self, loop: Loop) -> resume.Progress:
        teacher = (
            None if self.teacher_logits is None else hashlib.sha256(self.teacher_logits.tobytes()).hexdigest()[:16]
        )
        run = {"task": self.task.name, **asdict(self.settings), "data": self.data.digest(), "teacher": teacher}
        if (self.out / resume.FILE).exists():
            progress = resume.restore(self.out, loop, run)
            log.info("Resuming after step %d of %d", loop.step, loop.total_steps)
            return progress
        if not self.from_scratch:
            load_pretrained(loop.network, self.pretrained)
        loop.network.classifier.bias.set_value(self.task.initial_bias(targets_of(self.data.train)).astype(np.float32))
        return resume.Progress(run)

    @property
    def terms(self) -> str:
        start = "" if self.from_scratch else f"Fine-tuned from {BACKBONES[self.settings.backbone]}."
        return f"{start} Its teacher: {self.teacher_terms}".strip() if self.teacher_terms else start


class _Run:
    def __init__(self, job: Job, loop: Loop, progress: resume.Progress) -> None:
        self.job, self.loop, self.progress = job, loop, progress
        self.network, self.group, self.targets = loop.network, loop.group, targets_of(job.data.train)
        self.saved = 0.0
        self.feed: CachedFeatures | AugmentedPictures
        if job.settings.freeze_trunk:
            self.feed = CachedFeatures(self.network, job.data.train + job.data.valid, job.settings)
        else:
            self.feed = AugmentedPictures(self.network, job.data.train, job.task, job.settings)

    def finish(self) -> None:
        loop, hidden = self.loop, None if self.group.leads else True
        self._close_epoch_if_due()
        with tqdm(total=loop.total_steps, initial=loop.step, unit="step", leave=False, disable=hidden) as bar:
            for loss in loop.run(self.feed, self._objective):
                self.progress.losses.append(loss)
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update()
                # The first step is saved too, so that a checkpoint never exists without a state to resume from.
                if loop.step == 1 or loop.step % _SAVE_CHECK_STEPS == 0:
                    self._save(loop.step == 1 or time.monotonic() - self.saved > _SAVE_SECONDS)
                self._close_epoch_if_due()

    def _save(self, due: bool) -> None:
        if due and self.group.leads:
            resume.save(self.job.out, self.loop, self.progress)
            self.saved = time.monotonic()
        self.group.meet()

    def _objective(self, inputs: np.ndarray, indices: np.ndarray) -> Any:
        job, features = self.job, self.feed.features(inputs).astype("float32")
        # Dropout by picture, so that it does not depend on which process has the picture.
        randoms = (np.random.default_rng([job.settings.seed, self.loop.step, index, 1]) for index in indices)
        kept = np.stack([random.random(features.shape[1]) >= _DROPOUT for random in randoms]) / (1 - _DROPOUT)
        with paddle.amp.auto_cast(enable=False):
            logits = self.network.classifier(features * paddle.to_tensor(kept, "float32"))
            loss = job.task.loss(logits, self.targets[indices])
            return (
                loss
                if job.teacher_logits is None
                else loss + job.task.teaching_loss(logits, job.teacher_logits[indices])
            )

    def _candidate(self, epoch: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Weights for the checkpoint, and their validation logits. Late in a run they are the last epochs' mean."""
        data, network = self.job.data, self.network
        if isinstance(self.feed, CachedFeatures):
            weight, bias = network.classifier.weight.numpy(), network.classifier.bias.numpy()
            features = (self.feed.load(len(data.train) + row) for row in range(len(data.valid)))
            return network.arrays(), np.stack([row @ weight + bias for row in features])
        self._adopt_leaders_statistics()
        latest, average = network.arrays(), self.progress.average
        if (count := epoch + 1 - math.ceil(_AVERAGED_FROM * self.job.settings.epochs)) > 0:
            for name, array in latest.items():
                average[name] = array + (average.get(name, array) - array) * np.float32(1 - 1 / count)
        network.load_arrays(average or latest)
        logits = self._validation_logits()
        network.load_arrays(latest)
        return average or latest, logits

    def _validation_logits(self) -> np.ndarray:
        data, network = self.job.data, self.network
        logits = np.zeros((len(data.valid), len(data.labels)), np.float32)
        if len(rows := self.group.share(np.arange(len(logits)))):
            batches = pixel_batches([data.valid[row] for row in rows], self.job.settings.preprocessing, "Validating")
            logits[rows] = np.concatenate(list(map(network.logits, batches)))
        return self.group.sum(logits)

    def _adopt_leaders_statistics(self) -> None:
        """Batch norm's running statistics are each process's own, and the leader's go into the checkpoint."""
        tensors = [value for name, value in self.network.state_dict().items() if name.endswith(("_mean", "_variance"))]
        shared = self.group.leaders(np.concatenate([tensor.numpy() for tensor in tensors]))
        for tensor, values in zip(tensors, np.split(shared, np.cumsum([len(t) for t in tensors])), strict=False):
            tensor.set_value(values)

    def _close_epoch_if_due(self) -> None:
        job, task, history = self.job, self.job.task, self.progress.history
        if self.loop.step < (len(history) + 1) * self.loop.steps_per_epoch:
            return
        weights, logits = self._candidate(len(history) + 1)
        valid, answers = targets_of(job.data.valid), task.answers(task.probabilities(logits))
        thresholds = task.choose_thresholds(answers, valid, self.targets, job.teacher_logits)
        metrics = task.metrics(answers, valid, job.data.labels, thresholds)
        score, sign = metrics[task.headline] or 0.0, 1 if task.higher_is_better else -1
        is_best = all(sign * score >= sign * epoch["score"] for epoch in history)
        history.append({"loss": float(np.mean(self.progress.losses)), "score": score})
        self.progress.losses.clear()
        if self.group.leads:
            if is_best:
                model = (task, self.network.architecture, job.data.labels, thresholds, job.settings.preprocessing)
                Checkpoint(*model, weights, metrics, job.data.lists, job.terms).save(job.out)
            draw_curves(history, task.headline, job.out / "curves.png")
        self._save(due=True)
        with tqdm.external_write_mode():
            message = "Epoch %d/%d: loss %.4f, validation %s %.4f"
            log.info(message, len(history), job.settings.epochs, history[-1]["loss"], task.headline, score)
