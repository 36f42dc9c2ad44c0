"""Gradient descent on a cosine schedule. A step depends only on the seed, its number and the state before it."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle

from edge_runtime.errors import EdgeError
from edge_runtime.parallel import available_cpus, ordered_map
from edge_train.models.network import TWIN, Network
from edge_train.training.distributed import Processes
from edge_train.training.inputs import Inputs
from edge_train.training.settings import Settings

_WARM_UP_SHARE = 0.08
_CLASSIFIER_RATE = 10.0
# From a batch's inputs and its samples' indices to the loss.
Objective = Callable[[np.ndarray, np.ndarray], Any]


class Loop:
    def __init__(
        self,
        network: Network,
        count: int,
        settings: Settings,
        group: Processes | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        """`weights` says how often each picture is drawn, against the others."""
        self.network, self.settings, self.step, self.group = network, settings, 0, group or Processes()
        self.steps_per_epoch = settings.steps_per_epoch(count)
        self.epochs = settings.epochs_for(count)
        self.total_steps = self.epochs * self.steps_per_epoch
        self._count, self._weights = count, weights
        self._frozen = self._freeze()
        self._parameters = {name: value for name, value in network.tensors().items() if not value.stop_gradient}
        decayed = {value.name for value in self._parameters.values() if value.ndim > 1}
        for value in network.classifier.parameters():
            value.optimize_attr["learning_rate"] = _CLASSIFIER_RATE
        self._optimizer = paddle.optimizer.AdamW(
            settings.learning_rate,
            parameters=list(self._parameters.values()),
            weight_decay=float(settings.weight_decay),
            apply_decay_param_fun=decayed.__contains__,
        )

    def _freeze(self) -> list[paddle.nn.Layer]:
        """Returns the layers that keep their statistics."""
        network, blocks = self.network, self.settings.frozen_blocks
        if self.settings.freeze_trunk:
            frozen = [network.trunks]
        else:
            first = re.compile(rf"({TWIN})?(stem|blocks\.({'|'.join(map(str, range(blocks)))}))")
            frozen = [layer for name, layer in network.layers().items() if blocks and first.fullmatch(name)]
        for layer in frozen:
            for value in layer.parameters():
                value.stop_gradient = True
        norms = [layer for layer in network.sublayers() if isinstance(layer, paddle.nn.BatchNorm2D)]
        return frozen + norms * self.settings.frozen_norm

    def _learning_rate(self) -> float:
        progress = (self.step + 0.5) / self.total_steps
        return self.settings.learning_rate * min(1, progress / _WARM_UP_SHARE) * (1 + math.cos(math.pi * progress)) / 2

    def _batches(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each with its step's number."""
        (first_epoch, first_batch), steps = divmod(self.step, self.steps_per_epoch), itertools.count(self.step)
        for epoch in range(first_epoch, self.epochs):
            random = np.random.default_rng([self.settings.seed, epoch])
            order = random.permutation(self._count)
            if self._weights is not None:  # Evenly spaced draws: no picture is far from its expected count.
                ends = np.cumsum(self._weights[order], dtype=np.float64)
                drawn = np.searchsorted(ends, (np.arange(self._count) + random.random()) * ends[-1] / self._count)
                order = random.permutation(order[drawn.clip(max=self._count - 1)])
            # Batches of nearly equal size: a last one of one or two images would upset batch norm.
            for indices in np.array_split(order, self.steps_per_epoch)[first_batch if epoch == first_epoch else 0 :]:
                yield next(steps), indices

    def run(self, source: Inputs, objective: Objective) -> Iterator[float]:
        """Take the remaining steps, and yield the loss after each."""
        seed, group = self.settings.seed, self.group
        mixed = self.network.classifier.weight.place.is_gpu_place()
        scaler = paddle.amp.GradScaler(enable=mixed)

        def load(batch: tuple[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray, float]:
            step, indices = batch[0], group.share(batch[1])
            inputs = np.stack([source.load(i, np.random.default_rng([seed, step, i + 1])) for i in indices])
            return inputs, indices, group.size * len(indices) / len(batch[1])

        loaders = min(8, max(1, available_cpus() // group.size))
        for inputs, indices, weight in ordered_map(load, self._batches(), loaders, ahead=2):
            self.network.train()
            for layer in self._frozen:
                layer.eval()
            self._optimizer.set_lr(self._learning_rate())
            with paddle.amp.auto_cast(enable=mixed):
                loss = objective(inputs, indices)
            if not math.isfinite(float(loss)):
                raise EdgeError(f"the loss is {float(loss)} at step {self.step}: lower the learning rate")
            scaler.scale(loss * weight).backward()
            group.average_gradients(list(self._parameters.values()))
            scaler.step(self._optimizer)
            scaler.update()
            self._optimizer.clear_grad()
            self.step += 1
            yield float(loss)

    def optimizer_arrays(self) -> dict[str, np.ndarray]:
        """Under our parameter names. Paddle's own depend on how many layers the process has made."""
        names = {value.name: name for name, value in self._parameters.items()}
        return _renamed(self._optimizer.state_dict(), names) if self.step else {}

    def restore(self, step: int, arrays: dict[str, np.ndarray]) -> None:
        self.step = step
        if step:
            state = _renamed(arrays, {name: value.name for name, value in self._parameters.items()})
            self._optimizer.set_state_dict({name: paddle.to_tensor(array) for name, array in state.items()})


def _renamed(state: dict[str, Any], names: dict[str, str]) -> dict[str, np.ndarray]:
    slots = ("moment1_0", "moment2_0", "beta1_pow_acc_0", "beta2_pow_acc_0")
    return {f"{new}_{slot}": np.array(state[f"{old}_{slot}"]) for old, new in names.items() for slot in slots}
