"""Each part of the int8 rewrite, on a tiny graph."""

import numpy as np
import pytest

from edge_export.convert.graphs import array, session_of
from edge_export.convert.model_io import NORMALISED, ModelIO
from edge_export.int8.layers import layers_of
from edge_export.int8.quantize import QuantConfig, planned, quantize
from edge_export.int8.ranges import restore_weights, without_quantizers
from support.graphs import operators, tiny
from support.int8_graphs import float_graph, kernels

PIXELS = np.random.default_rng(1).integers(0, 256, (16, 8, 8, 3), np.uint8)
RESIDUAL = "a = Conv(x, first) b = Relu(a) c = Conv(b, second) d = Add(b, c)"


def graph_of(body, io=None):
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
    return float_graph(inner, io)


def rewritten(body, io=None, float_layers=()):
    """The int8 graph and its kernels, once it has given the float graph's answers."""
    candidate = quantize(graph_of(body, io), PIXELS, QuantConfig(frozenset(float_layers)))
    before, after = (session_of(one).run(PIXELS)[0] for one in (candidate.graph.model, candidate.model))
    assert 0 < abs(before - after).max() < 0.004
    return candidate.model, kernels(candidate)


def grids_of(body):
    """For each operator, the grids of its results, in the graph's order."""
    candidate, grids = quantize(graph_of(body), PIXELS, QuantConfig()), {}
    model, plan = planned(candidate.graph, candidate.scales, candidate.config)
    for node in model.graph:
        if node.outputs[0] in plan.grids:
            grids.setdefault(node.op_type, []).append(plan.grids[node.outputs[0]])
    return grids


def test_pixels_go_in_as_they_are_and_a_quantizer_does_the_rectifying():
    int8, counts = rewritten(RESIDUAL)
    assert counts == (2, 0)
    assert not {"Relu", "Sub"} & set(operators(int8))


@pytest.mark.parametrize("bgr", [False, True])
def test_another_normalisation_goes_into_the_first_convolution_and_its_padding(bgr):
    body = "a = Conv <pads = [1, 2, 0, 1]> (x, wide) b = Relu(a) d = Conv(b, second)"
    io = ModelIO((10, 110, 220), (200, 240, 300), bgr)
    int8, counts = rewritten(body, io)
    assert counts == (2, 0)
    assert "Sub" not in operators(int8)


def test_a_normalisation_that_other_steps_read_is_computed_first():
    int8, counts = rewritten(
        "e = Neg(x) a = Conv(x, first) g = Conv(e, first) c = Relu(g) d = Add(a, c)", ModelIO(bgr=True)
    )
    assert "Sub" in operators(int8)
    assert counts == (2, 0)


def test_hard_swish_runs_on_the_integers():
    int8, counts = rewritten("a = Conv(x, first) b = HardSwish(a) d = Conv(b, second)")
    assert counts == (2, 0)
    assert "HardSwish" not in operators(int8)


def test_depthwise_channels_are_padded_to_sixteen():
    int8, counts = rewritten("a = Conv(x, first) b = Conv <group = 4> (a, each) c = Relu(b) d = Conv(c, second)")
    assert counts == (3, 0)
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
    int8, counts = rewritten(body)
    assert counts == (2 + is_convolution, 0)
    assert ("AveragePool" not in operators(int8)) == is_convolution


@pytest.mark.parametrize(("layers", "expected"), [(["second"], (1, 1)), (["first", "second", "matrix"], (0, 2))])
def test_a_layer_that_computes_in_float_stores_its_weights_as_int8(layers, expected):
    int8, counts = rewritten(RESIDUAL, float_layers=layers)
    assert counts == expected
    weights = [one for one in map(array, int8.graph.initializers.values()) if sum(side > 1 for side in one.shape) > 1]
    assert [one.dtype for one in weights] == [np.int8] * 3


def test_a_clip_bounds_the_grid_and_max_pooling_keeps_it():
    body = "a = Conv(x, first) b = Clip(a, zero, one) c = MaxPool <kernel_shape = [2, 2]> (b) d = Conv(c, second)"
    grids = grids_of(body)
    assert [(grid.scale, grid.zero) for grid in grids["Clip"]] == [(np.float32(1 / 255), 0)]
    assert grids["MaxPool"] == grids["Clip"]
    assert rewritten(body)[1] == (2, 0)


def test_the_terms_of_a_sum_are_short_binary_fractions_of_it():
    grids = grids_of(RESIDUAL)
    for term in (grids["Relu"][0], grids["Conv"][0]):
        assert (np.frexp(term.scale / grids["Add"][0].scale)[0] * 32).is_integer()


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
    assert without_quantizers(converted) == {NORMALISED: 63.5, "a": 254}
    restore_weights(converted, original)
    assert (list(layers_of(converted.graph)), operators(converted)) == (["w"], ["Conv"])
    for ours, theirs in zip(converted.graph[0].inputs[1:], original.graph[0].inputs[1:], strict=True):
        assert (array(ours) == array(theirs)).all()
