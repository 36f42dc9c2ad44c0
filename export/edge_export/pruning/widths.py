"""Spreading a cut in FLOPs over the layers, by their sensitivity."""

from typing import Any

import numpy as np
import paddle

from edge_export.pruning.channels import STEP, Link
from edge_runtime.errors import EdgeError
from edge_train.models.layers import ConvNorm
from edge_train.models.network import Network
from edge_train.progress import progress

# Writing and requantizing one activation takes about as long as this many multiply-adds.
_ACTIVATION_COST = 40


class Costs:
    """What a network's convolutions would cost with narrower links."""

    def __init__(self, network: Network, size: int) -> None:
        self._units: dict[str, tuple[int, int]] = {}
        self._links = list(network.inner_links())

        def watch(name: str, unit: ConvNorm) -> Any:
            def hook(_layer: Any, _inputs: Any, output: Any) -> None:
                activations = int(np.prod(output.shape))
                self._units[name] = activations, activations * int(np.prod(unit.conv.weight.shape[1:]))

            return unit.register_forward_post_hook(hook)

        hooks = [watch(name, layer) for name, layer in network.layers().items() if isinstance(layer, ConvNorm)]
        network.logits(np.zeros((1, size, size, 3), np.uint8))
        for hook in hooks:
            hook.remove()

    def __call__(self, shares: dict[str, float]) -> tuple[float, float]:
        """Multiply-adds and estimated time, when each producer keeps that share of its channels."""
        outputs, inputs = {}, {}
        for producer, consumer in self._links:
            share = shares.get(producer, 1)
            outputs[producer] = outputs[producer.replace("expand", "depthwise")] = inputs[consumer] = share
        flops = sum(macs * outputs.get(name, 1) * inputs.get(name, 1) for name, (_, macs) in self._units.items())
        activations = sum(count * outputs.get(name, 1) for name, (count, _) in self._units.items())
        return flops, flops + _ACTIVATION_COST * activations


def sensitivities(network: Network, links: list[Link], pixels: np.ndarray) -> list[float]:
    """For each link: the error in the final features for each unit of its own error, measured at half its width."""
    arrays, state, results = network.arrays(), network.tensors(), []
    with paddle.no_grad():
        expected = network.features(pixels).numpy()
        for link in progress(links, "Measuring sensitivity", len(links), "layer"):
            half = len(link.order) // 2
            changed = link.compensated(arrays, half)
            for name, value in changed.items():
                state[name].set_value(value)
            error = ((network.features(pixels).numpy() - expected) ** 2).mean()
            results.append(float(error) / max(link.loss(half), 1e-12))
            for name in changed:
                state[name].set_value(arrays[name])
    return results


def choose_widths(links: list[Link], sensitivity: list[float], costs: Costs, ratio: float) -> dict[str, int]:
    """Narrow, step by step, the link that loses least for the time that it saves, until `ratio` of FLOPs is gone."""
    full = {link.producer: len(link.order) for link in links}
    widths, whole = dict(full), costs({})[0]

    def cost(chosen: dict[str, int]) -> tuple[float, float]:
        return costs({name: width / full[name] for name, width in chosen.items()})

    while (now := cost(widths))[0] > (1 - ratio) * whole:
        steps = []
        for link, factor in zip(links, sensitivity, strict=True):
            width = widths[link.producer]
            if (narrower := (width - 1) // STEP * STEP) >= STEP:
                saved = now[1] - cost(widths | {link.producer: narrower})[1]
                steps.append((factor * (link.loss(narrower) - link.loss(width)) / saved, link.producer, narrower))
        if not steps:
            raise EdgeError(f"at most {1 - now[0] / whole:.0%} of this model's FLOPs can be pruned")
        _, producer, widths[producer] = min(steps)
    return widths
