"""Each part of the int8 rewrite, on a tiny graph."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_export.convert.float_graph import fold_into_convs
from edge_export.convert.graphs import array, serialize
from edge_export.convert.model_io import NORMALISED, ModelIO
from edge_export.gate.kernels import count_kernels
from edge_export.int8.calibration import Calibrated
from edge_export.int8.plan import Plan
from edge_export.int8.rewrite import layers_of, rewrite
from edge_export.int8.statistics import input_means
from edge_export.int8.tuning import range_factors
from edge_export.int8.weights import quantize_conv
from edge_runtime.sessions import Session
from edge_train.tasks import TASKS
from support.graphs import operators, output, tiny

PIXELS = np.random.default_rng(1).integers(0, 256, (4, 8, 8, 3), np.uint8)
RANGES = {name: (-top, top) for name, top in {NORMALISED: 2.5, "a": 3.0, "b": 3.0, "c": 3.3, "d": 5.1}.items()}
RESIDUAL = "a = Conv(x, first) b = Relu(a) c = Conv(b, second) d = Add(b, c)"


def wrapped(body, io=None):
    ends = "p = GlobalAveragePool(d) f = Flatten(p) y = MatMul(f, matrix)"
    bounds = {"zero": np.float32(0), "one": np.float32(1), "yes": True}
    inner = tiny(
        f"{body} {ends}",
        "n, 3, 8, 8",
        first=(4, 3, 1, 1),
        second=(4, 4, 1, 1),
        wide=(4, 3, 3, 3),
        many=(16, 3, 1, 1),
        few=(4, 16, 1, 1),
        each=(4, 1, 1, 1),
        matrix=(4, 2),
        **bounds,
    )
    return (io or ModelIO()).wrap(fold_into_convs(inner), TASKS["album"])


def rewritten(body, io=None, float_layers=()):
    """The int8 graph and its kernels, once it has given the float graph's answers."""
    model = wrapped(body, io)
    int8 = rewrite(model, RANGES, io or ModelIO(), float_layers)
    before, after = (serialize(one, ("n", 8, 8), "AB", ()) for one in (model, int8))
    assert 0 < abs(Session(before).run(PIXELS)[0] - Session(after).run(PIXELS)[0]).max() < 0.004
    return int8, count_kernels(after)


def test_pixels_go_in_as_they_are_and_a_quantizer_does_the_rectifying():
    int8, kernels = rewritten(RESIDUAL)
    assert kernels == (2, 0)
    assert not {"Relu", "Sub"} & set(operators(int8))


@pytest.mark.parametrize("bgr", [False, True])
def test_another_normalisation_goes_into_the_first_convolution_and_its_padding(bgr):
    body = "a = Conv <pads = [1, 2, 0, 1]> (x, wide) b = Relu(a) d = Conv(b, second)"
    io = ModelIO((10, 110, 220), (200, 240, 300), bgr)
    int8, kernels = rewritten(body, io)
    assert kernels == (2, 0)
    assert "Sub" not in operators(int8)


def test_a_normalisation_that_other_steps_read_is_computed_first():
    int8, kernels = rewritten(
        "e = Neg(x) a = Conv(x, first) g = Conv(e, first) c = Relu(g) d = Add(a, c)", ModelIO(bgr=True)
    )
    assert "Sub" in operators(int8)
    assert kernels == (1, 1)


def test_hard_swish_runs_on_the_integers():
    int8, kernels = rewritten("a = Conv(x, first) b = HardSwish(a) d = Conv(b, second)")
    assert kernels == (2, 0)
    assert "HardSwish" not in operators(int8)


def test_depthwise_channels_are_padded_to_sixteen():
    int8, kernels = rewritten("a = Conv(x, first) b = Conv <group = 4> (a, each) c = Relu(b) d = Conv(c, second)")
    assert kernels == (3, 0)
    assert [node.attributes.get_int("group", 1) for node in int8.graph if node.op_type == "Conv"] == [1, 16, 1]


@pytest.mark.parametrize(
    ("options", "is_convolution"),
    [
        ("pads = [1, 1, 1, 1], count_include_pad = 1", True),
        ("strides = [2, 2]", True),
        ("pads = [1, 1, 1, 1]", False),
        ("strides = [2, 2], ceil_mode = 1", False),
    ],
)
def test_an_average_pool_becomes_a_convolution_if_it_always_divides_by_the_same(options, is_convolution):
    body = f"a = Conv(x, many) b = AveragePool <kernel_shape = [3, 3], {options}> (a) d = Conv(b, few)"
    int8, kernels = rewritten(body)
    assert kernels == (2 + is_convolution, 0)
    assert ("AveragePool" not in operators(int8)) == is_convolution


def test_a_layer_chosen_for_float_keeps_its_exact_weights():
    int8, kernels = rewritten(RESIDUAL, float_layers=["second"])
    assert kernels == (1, 1)
    assert array(int8.graph.initializers["second"]).dtype == np.float32


def test_a_clip_sets_the_grid_and_max_pooling_keeps_it():
    body = "a = Conv(x, first) b = Clip(a, zero, one) c = MaxPool <kernel_shape = [2, 2]> (b) d = Conv(c, second)"
    grids = {value.name: grid for value, grid in Plan(wrapped(body).graph, RANGES, ()).grids.items()}
    assert (grids["b"].scale, grids["b"].zero) == (np.float32(1 / 255), 0)
    assert grids["c"] == grids["b"]
    assert rewritten(body)[1] == (2, 0)


def test_the_terms_of_a_sum_are_short_binary_fractions_of_it():
    grids = {value.name: grid for value, grid in Plan(wrapped(RESIDUAL).graph, RANGES, ()).grids.items()}
    for term in "bc":
        assert (np.frexp(grids[term].scale / grids["d"].scale)[0] * 32).is_integer()


def test_a_subgraph_still_reads_its_input():
    branch = "then_branch = t () => (float[] u) { u = Relu(c) }, else_branch = e () => (float[] v) { v = Neg(b) }"
    assert "If" in operators(
        rewritten(f"a = Conv(x, first) b = Relu(a) c = Conv(b, second) d = If <{branch}> (yes)")[0]
    )


def test_ranges_are_lifted_off_the_quantizers_and_weights_come_from_the_float_graph():
    body = """
        q = QuantizeLinear(x, small) r = DequantizeLinear(q, small) s = QuantizeLinear(w, small)
        t = DequantizeLinear(s, small) a = Conv(r, t) u = QuantizeLinear(a, large) y = DequantizeLinear(u, large)
    """
    converted = tiny(body, w=np.zeros((4, 4, 1, 1), "f"), small=np.float32(0.5), large=np.float32(2))
    original = tiny("y = Conv(x, w, bias)", w=(4, 4, 1, 1), bias=(4,))
    lifted = Calibrated.lift(converted, original)
    assert lifted.ranges == {NORMALISED: (-63.5, 63.5), "a": (-254, 254)}
    assert (layers_of(lifted.model), operators(lifted.model)) == (["w"], ["Conv"])
    for ours, theirs in zip(lifted.model.graph[0].inputs[1:], original.graph[0].inputs[1:], strict=True):
        assert (array(ours) == array(theirs)).all()


@given(st.integers(0, 1000), st.sampled_from([(3, 3), (16, 1), (8, 3)]), st.floats(-1, 1))
def test_no_two_neighbouring_weights_can_saturate_16_bits(seed, shape, offset):
    channels, size = shape
    weight = np.random.default_rng(seed).normal(offset, 0.3, (4, channels, size, size)).astype(np.float32)
    weight[0] *= 1e-12
    rounded, scale, bias = quantize_conv(weight, np.ones(4, np.float32), np.float32(0.02), limit_pairs=True)
    rows = rounded.transpose(0, 2, 3, 1).reshape(4, -1).astype(int)
    pairs = rows[:, : rows.shape[1] // 2 * 2].reshape(4, -1, 2)
    assert 255 * max(pairs.clip(0).sum(axis=2).max(), (-pairs).clip(0).sum(axis=2).max()) < 2**15
    assert (abs(rounded * scale[:, None, None, None] - weight) <= scale[:, None, None, None]).all()
    assert bias * scale * 0.02 == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("groups", [1, 2, 8])
def test_the_bias_makes_up_for_the_rounding_of_the_weights(groups):
    model = fold_into_convs(tiny(f"y = Conv <group = {groups}> (x, w)", "n, 8, 6, 6", w=(8, 8 // groups, 1, 1)))
    images = np.random.default_rng(0).uniform(0, np.arange(1, 9)[:, None, None], (5, 8, 6, 6)).astype(np.float32)
    weight, expected = array(model.graph.initializers["w"]), output(model, images).mean(axis=(0, 2, 3))
    rounded, scale, bias = quantize_conv(weight, np.zeros(8), np.float32(1e-3), True, input_means(model, images)["w"])
    parameters = {"w": rounded * scale[:, None, None, None], "b": (bias * scale * 1e-3).astype(np.float32)}
    found = output(tiny(f"y = Conv <group = {groups}> (x, w, b)", "n, 8, 6, 6", **parameters), images)
    np.testing.assert_allclose(found.mean(axis=(0, 2, 3)), expected, atol=1e-5)


def test_tuning_widens_a_range_that_clips_and_narrows_one_that_wastes_its_levels():
    inner = tiny(
        "a = Conv(x, first) b = Relu(a) c = Conv(b, second) y = GlobalAveragePool(c)",
        "n, 3, 8, 8",
        first=(4, 3, 1, 1),
        second=(4, 4, 1, 1),
    )
    ranges = {"x": (-3.0, 3.0), "b": (-0.05, 0.05), "c": (-100.0, 100.0)}
    factors = range_factors(Calibrated(fold_into_convs(inner), ranges), ModelIO().inputs(PIXELS))
    assert factors["c"] < 1 < factors["b"]
