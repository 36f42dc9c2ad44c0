"""Channels of very different sizes, in each kind of block that has them."""

from dataclasses import replace

import numpy as np
import pytest

from edge_export.int8.quantize import QuantConfig, planned, quantize
from edge_export.int8.stored import restored, stored
from support.graphs import operators, tiny
from support.int8_graphs import as_bytes, error, float_graph, kernels, logits

RANDOM = np.random.default_rng(2)
# Flat pictures, so that the pooling cannot average the rounding out.
PIXELS = RANDOM.integers(0, 256, (128, 1, 1, 3), np.uint8).repeat(4, axis=1).repeat(4, axis=2)
SIZES = np.array([50, 1, 2, 1], np.float32)
EXCITED = "m = GlobalAveragePool(b) s = Conv(m, squeeze, shut) g = HardSigmoid(s) e = Mul(b, g)"
BLOCKS = {
    "ReLU": "b = Relu(a) d = Conv(b, second)",
    "bounded ReLU": "b = Clip(a, zero, top) d = Conv(b, second)",
    "SiLU": "g = Sigmoid(a) b = Mul(a, g) d = Conv(b, second)",
    "hard swish": "b = HardSwish(a) d = Conv(b, second)",
    "depthwise": "b = HardSwish(a) c = Conv <group = 4> (b, each) d = Conv(c, mix)",
    "groups": "b = Relu(a) d = Conv <group = 2> (b, halves)",
    "sum": "c = Conv(x, twin) b = Add(a, c) d = Conv(b, second)",
    "residual": "b = Relu(a) r = Conv(b, second) c = Conv(r, back) t = Add(b, c) d = Conv(t, second)",
    "sigmoid excitation": f"b = Relu(a) {EXCITED.replace('HardSigmoid', 'Sigmoid')} d = Conv(e, second)",
    "excitation": f"b = Relu(a) {EXCITED} d = Conv(e, second)",
    "timm's": f"b = Relu(a) {EXCITED.replace('GlobalAveragePool', 'ReduceMean <axes = [-1, 2]>')} d = Conv(e, second)",
}


def graph_of(block, sizes=SIZES):
    def weights(*shape):
        return np.random.default_rng(shape).uniform(-0.4, 0.5, (*shape, 1, 1)).astype(np.float32)

    written, read = sizes.reshape(4, 1, 1, 1), sizes.reshape(1, 4, 1, 1)
    model = tiny(
        f"a = Conv(x, first) {block} p = GlobalAveragePool(d) f = Flatten(p) y = MatMul(f, matrix)",
        "n, 3, 4, 4",
        first=3 * weights(4, 3) * written,
        twin=weights(4, 3)[::-1] * written,
        second=weights(4, 4) / read,
        squeeze=weights(4, 4) / read / 4,
        shut=np.array([-2, 0, 1, -1], np.float32),
        halves=weights(4, 2) / sizes.reshape(2, 2, 1, 1).repeat(2, axis=0),
        each=1 / written,
        mix=weights(4, 4),
        back=weights(4, 4) * written,
        zero=np.float32(0),
        top=np.float32(90),
        matrix=np.eye(4, dtype=np.float32),
    )
    return float_graph(model)


@pytest.mark.parametrize("block", BLOCKS)
def test_small_channels_get_their_levels_back_and_every_layer_stays_int8(block):
    graph = graph_of(BLOCKS[block])
    scaled, plain = (quantize(replace(graph, has_final_ranges=one), PIXELS, QuantConfig()) for one in (False, True))
    in_float, _ = planned(graph, scaled.scales, scaled.config)
    np.testing.assert_allclose(logits(in_float, PIXELS), logits(graph.model, PIXELS), atol=1e-4)
    assert not plain.scales.factors
    assert error(scaled, PIXELS) < error(plain, PIXELS) / 4
    assert kernels(scaled)[1] == 0
    assert "ReduceMean" not in operators(scaled.model)


@pytest.mark.parametrize(
    ("block", "sizes"),
    [
        (BLOCKS["hard swish"], np.ones(4, np.float32)),
        ("b = Tanh(a) d = Conv(b, second)", SIZES),
        ("m = ReduceMean <axes = [1]> (a) b = Add(a, m) d = Conv(b, second)", SIZES),
        ("b = Mul(a, a) d = Conv(b, second)", SIZES),
        ("b = Add(a, shut) d = Conv(b, second)", SIZES),
        ("b = Relu(a) c = Conv(b, second) d = Add(b, c)", SIZES),
    ],
)
def test_channels_keep_their_sizes_where_there_is_no_gain_or_another_step_would_notice(block, sizes):
    assert "first" not in quantize(graph_of(block, sizes), PIXELS, QuantConfig()).scales.factors


def test_a_hard_swish_after_a_float_layer_is_not_rounded_before_it():
    candidate = quantize(graph_of(BLOCKS["hard swish"]), PIXELS, QuantConfig(frozenset(["first"])))
    assert kernels(candidate) == (1, 1)
    assert "HardSwish" in operators(candidate.model)


@pytest.mark.parametrize("block", ["SiLU", "excitation", "depthwise"])
def test_quantizing_changes_no_argument_and_stored_parameters_give_the_same_model(block):
    graph, pixels = graph_of(BLOCKS[block]), PIXELS.copy()
    before, first = as_bytes(graph.model, PIXELS), quantize(graph, pixels, QuantConfig())
    assert as_bytes(graph.model, PIXELS) == before
    assert (pixels == PIXELS).all()
    for again in (quantize(graph, pixels, QuantConfig()), restored(graph_of(BLOCKS[block]), stored(first))):
        assert as_bytes(again.model, PIXELS) == as_bytes(first.model, PIXELS)
