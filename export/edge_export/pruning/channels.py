"""Which channels to remove, and how the rest can stand in for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_train.models.network import Network

# Vector kernels work on 16 channels at a time.
STEP = 16
_POSITIONS_PER_BATCH = 1500


@dataclass(frozen=True)
class Link:
    """The channels between a layer that makes them and the one layer that mixes them again."""

    producer: str
    consumer: str
    mean: np.ndarray
    covariance: np.ndarray
    order: np.ndarray
    """Channels, the most dispensable first."""
    losses: np.ndarray
    """losses[n] is the squared error in the consumer's output after the first n of them have gone."""

    def kept(self, width: int) -> np.ndarray:
        return np.sort(self.order[len(self.order) - width :])

    def loss(self, width: int) -> float:
        return float(self.losses[len(self.order) - width])

    def compensated(self, arrays: dict[str, np.ndarray], width: int) -> dict[str, np.ndarray]:
        """The consumer's parameters, with each dropped channel replaced by its least-squares estimate from the rest."""
        kept, dropped = self.kept(width), self.order[: len(self.order) - width]
        estimate = np.linalg.solve(self.covariance[np.ix_(kept, kept)], self.covariance[np.ix_(kept, dropped)]).T
        weight, mean = arrays[f"{self.consumer}.conv.weight"].copy(), arrays[f"{self.consumer}.norm._mean"]
        constant = weight[:, dropped].sum(axis=(2, 3)) @ (self.mean[dropped] - estimate @ self.mean[kept])
        weight[:, kept] += np.einsum("odhw,dk->okhw", weight[:, dropped], estimate, optimize=True)
        weight[:, dropped] = 0
        return {f"{self.consumer}.conv.weight": weight, f"{self.consumer}.norm._mean": (mean - constant).astype("f")}


def measure_links(network: Network, batches: list[np.ndarray]) -> list[Link]:
    layers, links, random = network.layers(), list(network.inner_links()), np.random.default_rng(0)
    sums: dict[str, list[Any]] = {consumer: [0, 0, 0] for _, consumer in links}

    def watch(consumer: str) -> Any:
        def hook(_layer: Any, inputs: tuple[Any, ...]) -> None:
            x = inputs[0].numpy() if network.runs_channels_last else inputs[0].numpy().transpose(0, 2, 3, 1)
            rows = x.reshape(-1, x.shape[-1])
            rows = rows[random.permutation(len(rows))[:_POSITIONS_PER_BATCH]].astype(np.float64)
            for index, value in enumerate((len(rows), rows.sum(axis=0), rows.T @ rows)):
                sums[consumer][index] += value

        return layers[consumer].register_forward_pre_hook(hook)

    hooks = [watch(consumer) for consumer in sums]
    for batch in batches:
        network.logits(batch)
    for hook in hooks:
        hook.remove()

    measured = []
    for producer, consumer in links:
        count, total, products = sums[consumer]
        mean = total / count
        covariance = products / count - np.outer(mean, mean)
        # The ridge keeps dead and duplicated channels solvable, and few pictures from being fitted too closely.
        covariance += np.eye(len(mean)) * (1e-3 * covariance.diagonal().mean() + 1e-9)
        unit = layers[consumer]
        gain = unit.norm.weight.numpy() / np.sqrt(unit.norm._variance.numpy() + unit.norm._epsilon)
        weight = (unit.conv.weight.numpy() * gain[:, None, None, None]).transpose(0, 2, 3, 1).reshape(-1, len(mean))
        measured.append(Link(producer, consumer, mean, covariance, *_eliminate(weight, covariance)))
    return measured


def _eliminate(weight: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Repeatedly drop the channel that costs least once the others have made up for it."""
    inverse, weight = np.linalg.inv(covariance), weight.astype(np.float64)
    left, order, losses = np.ones(len(inverse), bool), [], [0.0]
    while left.any():
        costs = np.where(left, (weight**2).sum(axis=0) / inverse.diagonal().clip(1e-30), np.inf)
        order.append(channel := int(costs.argmin()))
        losses.append(losses[-1] + costs[channel])
        left[channel] = False
        row = inverse[channel] / inverse[channel, channel]
        weight -= np.outer(weight[:, channel], row)
        inverse -= np.outer(inverse[:, channel], row)
    return np.array(order), np.array(losses)
