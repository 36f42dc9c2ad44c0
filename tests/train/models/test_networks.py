import numpy as np
import paddle
import pytest
from safetensors.numpy import load_file

from edge_export.convert.model_io import ModelIO
from edge_export.gate.samples import sample_picture
from edge_runtime.errors import EdgeError
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_train.models.cpu.conv_norm import conv_norm
from edge_train.models.hub import download
from edge_train.models.layers import ConvNorm
from edge_train.models.network import Network
from edge_train.models.pretrained import load_pretrained
from edge_train.models.registry import BACKBONES, Architecture

pytestmark = pytest.mark.filterwarnings("ignore:When training")
CATS, CUPS = range(281, 286), (967, 968)


@pytest.mark.parametrize("backbone", [name for name, backbone in BACKBONES.items() if not backbone.is_transformer])
def test_imagenet_weights_recognise_a_cat_and_a_coffee(backbone):
    load_pretrained(network := Network(Architecture(backbone, 2)), None)
    network.eval()
    view = Preprocessing.standard(224, "crop")
    pixels = np.stack([view(sample_picture(name).image) for name in ("chelsea.png", "coffee.png")])
    timm = load_file(download(BACKBONES[backbone].repository, "model.safetensors", ""))
    head = "classifier" if "classifier.weight" in timm else "fc"
    cat, cup = (network.features(pixels).numpy() @ timm[f"{head}.weight"].T + timm[f"{head}.bias"]).argmax(axis=1)
    assert cat in CATS
    assert cup in CUPS
    plain = network(paddle.to_tensor(ModelIO().inputs(pixels))).numpy()
    np.testing.assert_allclose(network.logits(pixels), plain, atol=1e-5)


def test_another_backbones_weights_are_refused():
    with pytest.raises(EdgeError, match="not the weights of timm/resnet50"):
        load_pretrained(
            Network(Architecture("resnet50", 2)), download(BACKBONES["resnet18"].repository, "model.safetensors", "")
        )


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("size", "stride", "groups", "activation"),
    [(1, 1, 1, ""), (3, 2, 8, "relu6"), (5, 1, 8, "relu"), (3, 2, 1, "relu6"), (3, 1, 1, "relu"), (1, 2, 1, "")],
)
def test_the_cpu_kernels_compute_what_paddle_does(size, stride, groups, activation, training):
    results, is_stem = [], activation == "relu6" and groups == 1
    for fast in (False, True):
        paddle.seed(1)
        unit, x = ConvNorm(8, 8, size, stride, activation, groups), paddle.randn([3, 8, 9, 12]) * 2 + 1
        unit.norm.weight.set_value(paddle.rand([8]) * 5)
        unit.train() if training else unit.eval()
        x.stop_gradient = is_stem
        y = (
            conv_norm(x.transpose([0, 2, 3, 1]), unit.conv, unit.norm, activation).transpose([0, 3, 1, 2])
            if fast
            else unit(x)
        )
        (y * paddle.randn(y.shape)).sum().backward()
        gradients = [unit.conv.weight.grad, unit.norm.weight.grad, unit.norm.bias.grad, *([] if is_stem else [x.grad])]
        results.append([tensor.numpy() for tensor in (y, unit.norm._mean, unit.norm._variance, *gradients)])
    for plain, quick in zip(*results, strict=True):
        np.testing.assert_allclose(quick, plain, rtol=1e-3, atol=1e-3)
