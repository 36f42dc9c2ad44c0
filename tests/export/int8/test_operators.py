"""The networks of paddle.vision with random weights. They show that the operators convert, and no more."""

from functools import partial

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.vision import models

from edge_export.convert.model_io import ModelIO
from edge_export.convert.static import StaticModel
from edge_export.gate.samples import generated_pixels
from edge_export.int8.quantize import QuantConfig, quantize
from edge_train.models.conversion import save_static
from support.int8_graphs import error, float_graph, kernels, logits

# Each with the size of its input.
NETWORKS = {
    "MobileNetV1": (partial(models.mobilenet_v1, scale=0.25), 64),
    "ShuffleNetV2": (models.shufflenet_v2_x0_25, 64),
    "SqueezeNet": (models.squeezenet1_1, 64),
    "InceptionV3": (models.inception_v3, 107),
}
NORMS = nn.BatchNorm2D | nn.BatchNorm


def standardise(layer, inputs, output):
    """Scales a layer's random weights, so that on these inputs each channel varies as a trained one does."""
    axis = 1 if output.ndim == 4 else output.ndim - 1
    values = np.moveaxis((inputs[0] if isinstance(layer, NORMS) else output).numpy(), axis, 0)
    mean, deviation = (measure(values.reshape(len(values), -1), axis=1) for measure in (np.mean, np.std))
    deviation += 0.1 * deviation.mean() + 1e-12
    if isinstance(layer, NORMS):
        layer._mean.set_value(mean)
        layer._variance.set_value(deviation**2)
        layer.bias.set_value(np.ones_like(mean))  # With half of each ReLU off, a deep random network is chaotic.
    elif layer.bias is not None:
        by_output = deviation.reshape(-1, 1, 1, 1) if output.ndim == 4 else deviation
        layer.weight.set_value(layer.weight.numpy() / by_output)
        layer.bias.set_value((layer.bias.numpy() - mean) / deviation + 1)
    return layer.forward(*inputs)


def lifelike(build, pixels):
    paddle.seed(0)
    network = build(num_classes=10)
    network.eval()
    layers = [one for one in network.sublayers() if isinstance(one, nn.Conv2D | NORMS | nn.Linear)]
    hooks = [layer.register_forward_post_hook(standardise) for layer in layers]
    with paddle.no_grad():
        network(paddle.to_tensor(ModelIO().inputs(pixels)))
    for hook in hooks:
        hook.remove()
    return network


@pytest.mark.parametrize("name", NETWORKS)
def test_every_convolution_runs_in_int8_and_the_answers_stay(name, tmp_path):
    build, size = NETWORKS[name]
    pixels = generated_pixels((size, size), 24)
    save_static(lifelike(build, pixels), size, tmp_path / "model")
    graph = float_graph(StaticModel.in_folder(tmp_path).to_onnx())
    candidate = quantize(graph, pixels, QuantConfig())
    assert kernels(candidate)[1] == 0
    assert error(candidate, pixels) < 0.15 * logits(graph.model, pixels).std(axis=0).mean()
