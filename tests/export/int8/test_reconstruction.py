"""Fitting and rounding a layer's weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_export.convert.float_graph import fold_into_convs
from edge_export.int8.quantize import QuantConfig, quantize
from edge_export.int8.weights import finest_scales, round_spreading_errors
from edge_export.int8.windows import as_columns, from_columns, sampled_windows
from support.graphs import output, tiny
from support.int8_graphs import error, float_graph, logits

PIXELS = np.random.default_rng(1).integers(0, 256, (64, 8, 8, 3), np.uint8)
POOLED = "p = GlobalAveragePool(d) y = Flatten(p)"


def correlated(random, count):
    """The covariance of inputs that move together, as neighbouring pixels and channels do."""
    mixing = random.normal(size=(count, 3))
    return (mixing @ mixing.T + 0.01 * np.eye(count))[None]


@given(st.integers(0, 1000), st.sampled_from([(3, 3), (16, 1), (8, 3), (6, 1)]), st.floats(-1, 1))
def test_no_two_neighbouring_weights_can_saturate_16_bits(seed, shape, offset):
    (channels, size), random = shape, np.random.default_rng(seed)
    rows = random.normal(offset, 0.3, (4, channels * size * size)).astype(np.float32)
    rows[0] *= 1e-12
    exact = (rows / finest_scales(rows, channels)[:, None]).T[None]
    levels = round_spreading_errors(exact, correlated(random, rows.shape[1]), channels)[0].T.astype(int)
    for start in range(1 + bool(channels % 4)):
        pairs = np.lib.stride_tricks.sliding_window_view(levels, 2, axis=1)[:, start::2]
        assert 255 * max(pairs.clip(0).sum(axis=2).max(), (-pairs).clip(0).sum(axis=2).max()) < 2**15


@pytest.mark.parametrize("count", [20, 300])
def test_rounding_errors_cancel_in_the_output(count):
    random = np.random.default_rng(0)
    exact, covariance = random.uniform(-60, 60, (1, count, 8)), correlated(random, count)
    spread, nearest = (
        np.einsum("gio,gij,gjo->", levels - exact, covariance, levels - exact)
        for levels in (round_spreading_errors(exact, covariance, None), exact.round())
    )
    assert spread < nearest / 10


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ("pads = [1, 2, 0, 1], strides = [2, 1]", (6, 4, 3, 2)),
        ("group = 2, dilations = [2, 2]", (6, 2, 3, 3)),
        ('group = 4, auto_pad = "SAME_UPPER", strides = [2, 2]', (4, 1, 3, 3)),
        ('auto_pad = "SAME_LOWER"', (2, 4, 2, 2)),
    ],
)
def test_windows_times_weights_are_the_convolutions_output(options, shape):
    model = fold_into_convs(tiny(f"y = Conv <{options}> (x, w)", w=shape))
    conv, x = model.graph[0], np.random.default_rng(0).normal(size=(1, 4, 8, 8)).astype(np.float32)
    found = as_columns(conv).swapaxes(1, 2) @ sampled_windows(conv, [x], 1000)
    np.testing.assert_allclose(found.ravel(), output(model, x).ravel(), atol=1e-5)
    assert (from_columns(as_columns(conv), conv) == conv.inputs[1].const_value.numpy()).all()


@pytest.mark.parametrize("groups", [1, 2, 8])
def test_the_bias_makes_up_for_the_mean_error(groups):
    body = f"a = Conv(x, first) b = Relu(a) d = Conv <group = {groups}> (b, w) {POOLED}"
    graph = float_graph(tiny(body, "n, 3, 8, 8", first=(8, 3, 1, 1), w=(8, 8 // groups, 3, 3)))
    candidate = quantize(graph, PIXELS, QuantConfig(graph.layers))
    errors = logits(candidate.model, PIXELS) - logits(graph.model, PIXELS)
    assert abs(errors.mean(axis=0)).max() < 1e-5 < abs(errors).max()


def test_a_dead_channel_keeps_its_bias():
    weight = np.random.default_rng(0).normal(size=(4, 3, 1, 1)).astype(np.float32)
    weight[0] *= 1e-12
    body = f"d = Conv(x, w, bias) {POOLED}"
    graph = float_graph(tiny(body, "n, 3, 8, 8", w=weight, bias=np.ones(4, np.float32)))
    candidate = quantize(graph, PIXELS, QuantConfig())
    assert logits(candidate.model, PIXELS)[:, 0] == pytest.approx(1, abs=0.03)
    assert error(candidate, PIXELS) < 0.02


def test_a_float_layer_keeps_the_small_weights_that_read_a_large_channel():
    random, sizes = np.random.default_rng(0), np.array([10_000, 1, 1, 1])
    first = (random.normal(size=(4, 3, 1, 1)) * sizes.reshape(4, 1, 1, 1)).astype(np.float32)
    second = (random.normal(0, 0.2, (4, 4, 3, 3)) / sizes.reshape(1, 4, 1, 1)).astype(np.float32)
    body = f"a = Conv(x, first) b = Relu(a) d = Conv(b, second) {POOLED}"
    graph = float_graph(tiny(body, "n, 3, 8, 8", first=first, second=second))
    candidate = quantize(graph, PIXELS, QuantConfig(graph.layers))
    assert error(candidate, PIXELS) < 0.02 * logits(graph.model, PIXELS).std(axis=0).mean()
