"""Models that PaddleSlim has already quantized, after training or with it."""

import json

import numpy as np
import onnx_ir as ir
import paddle
import pytest
from paddle import nn
from PIL import Image

from edge_export import export, imported, parity
from edge_export.convert.dequantizing import dequantized
from edge_export.convert.graphs import array, inputs
from edge_export.convert.static import StaticModel
from edge_runtime import EdgeError
from edge_runtime.parity.limits import Limits
from support import slim_models as slim
from support import small_networks as small
from support.commands import run
from support.onnx_classifiers import classifier

USE = {"task": "class", "mean": 0.5, "std": 0.25}
NOISE = np.random.default_rng(0).uniform(-1, 1, (8, 3, 32, 32)).astype(np.float32)
WAYS = [slim.by_qat, slim.by_quant_aware, slim.by_quant_post_static]


class Pooled(nn.Layer):
    """Its convolutions read what a MaxPool, a ReLU and a Concat give."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.mix = small.conv(24, 16, 3), small.conv(16, 16, 3, groups=16), small.conv(32, 24)
        self.third = small.conv(16, 16)

    def forward(self, x):
        x = self.first(nn.functional.max_pool2d(x, 2))
        return self.mix(paddle.concat([self.second(x), self.third(x)], axis=1))


@pytest.fixture(scope="module")
def images(photos):
    pixels = np.stack([Image.open(photos / f"{number}.jpg").resize((32, 32)) for number in range(32)])
    return np.ascontiguousarray((pixels.transpose(0, 3, 1, 2) / 255 - 0.5) / 0.25, np.float32)


def layer_weights(folder):
    with StaticModel(folder).loaded() as (_, program, _feeds, _fetches):
        layers = [op for op in program.global_block().ops if op.type in ("conv2d", "matmul_v2")]
        names = [op.input("Filter" if op.type == "conv2d" else "Y")[0] for op in layers]
        return [np.array(paddle.static.global_scope().find_var(name).get_tensor()) for name in names]


def ranges_in_the_file(folder):
    """Of each convolution's input, in order."""
    with StaticModel(folder / "inference").loaded() as (_, program, _feeds, _fetches):
        operators = program.global_block().ops
        makers = {name: op for op in operators for name in op.output_arg_names}
        quantizers = [makers[op.input("Input")[0]] for op in operators if op.type.endswith("conv2d")]
        names = [op.input("InScale" if "InScale" in op.input_names else "Scale")[0] for op in quantizers]
        return [np.array(paddle.static.global_scope().find_var(name).get_tensor()).item() for name in names]


@pytest.mark.parametrize("scales", ["channel_wise_abs_max", "abs_max"])
@pytest.mark.parametrize("onnx_format", [True, False])
@pytest.mark.parametrize("quantize", WAYS)
def test_the_weights_are_the_levels_times_their_scales(tmp_path, quantize, onnx_format, scales):
    network = small.network()
    conv, matrix = network[0][0].weight.numpy(), network[-1].weight.numpy()
    expected = network(paddle.to_tensor(NOISE)).numpy()
    folder = quantize(network, NOISE, tmp_path / "model", onnx_format=onnx_format, weight_quantize_type=scales)
    static, peaks = dequantized(StaticModel(folder / "inference"), tmp_path / "float")

    assert not [operator for operator in static.signature()[1] if "quant" in operator]
    assert peaks["x"] == pytest.approx(1, abs=0.02)
    for found, weight, axes in zip(layer_weights(static.prefix), (conv, matrix), ((1, 2, 3), 0), strict=True):
        step = abs(weight).max(axis=None if scales == "abs_max" else axes, keepdims=True) / 127
        assert found / step == pytest.approx(np.round(weight / step), abs=1e-3)
    assert static.run(iter([NOISE])) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("quantize", "onnx_format"), [(slim.by_qat, True), (slim.by_quant_post_static, False)])
def test_it_passes_and_the_int8_model_has_its_ranges(photos, images, tmp_path, quantize, onnx_format):
    folder = quantize(small.network(Pooled), images, tmp_path / "model", onnx_format=onnx_format)
    options = ["--task", "class", "--mean", "0.5", "--std", "0.25", "--quantize", "int8", "--data", photos]
    (verdict,) = json.loads(run("edge-export", folder, *options, "--out", tmp_path / "out", "--json").stdout)["models"]
    assert (verdict["int8_layers"], verdict["float_layers"]) == (5, 0)

    tops = []
    for node in ir.load(tmp_path / "out/class.int8.onnx").graph:
        if node.op_type == "Conv":
            _, scale, zero = map(array, inputs(node)[0].producer().inputs)
            tops.append(float(scale) * (255 - int(zero)))
    # The first convolution reads the pixels themselves.
    assert sorted(tops[1:]) == pytest.approx(sorted(ranges_in_the_file(folder)[1:]), rel=1e-5)
    bundled = tmp_path / "out/paddle/class.int8/model.pdiparams"
    assert bundled.read_bytes() == (folder / "inference.pdiparams").read_bytes()


def test_the_quantized_file_is_the_original_under_the_ordinary_limits(photos, images, tmp_path):
    """Ranges from pictures of a tenth of the contrast clip the photos, which the float model does not."""
    model = imported(slim.by_qat(small.network(), images / 10, tmp_path / "model"), **USE)
    (verdict,) = export(model, out=tmp_path / "out", data=photos).verdicts
    failed = [check for check in verdict.checks if check.failed]
    assert {check.comparison for check in failed} == {"float against original"}
    assert Limits().log_odds_shift in [check.limit for check in failed]
    assert all("own rounding" in check.remedy for check in failed)
    assert [check.passed for check in verdict.checks if check.comparison == "float ONNX, batch 1"] == [True]


def test_the_gate_runs_again_on_one_that_takes_channels_last(photos, images, tmp_path):
    class ChannelsLast(nn.Layer):
        def __init__(self):
            super().__init__()
            self.network = small.network()

        def forward(self, x):
            return self.network(x.transpose([0, 3, 1, 2]))

    pixels = np.ascontiguousarray(images.transpose(0, 2, 3, 1))
    model = imported(slim.by_qat(ChannelsLast(), pixels, tmp_path / "model", onnx_format=False), **USE)
    assert export(model, out=tmp_path / "out", quantize="int8", data=photos).passed
    assert not (tmp_path / "out/paddle").exists()
    assert parity(tmp_path / "out", model, data=photos).passed


def test_another_quantization_gets_a_message(tmp_path):
    with pytest.raises(EdgeError, match=r"is quantized to 4 bits, not 8\. Start from the float model"):
        imported(slim.by_qat(small.network(), NOISE, tmp_path / "four", weight_bits=4, onnx_format=False), **USE)
    with pytest.raises(EdgeError, match="is from quant_post_dynamic"):
        imported(slim.by_quant_post_dynamic(small.network(), NOISE, tmp_path / "weights"), **USE)
    start = "q = QuantizeLinear(x, levels) p = DequantizeLinear(q, levels)"
    with pytest.raises(EdgeError, match=r"already quantized, with QuantizeLinear\. Start from the float model"):
        imported(classifier(tmp_path / "onnx", start=start), **USE)
