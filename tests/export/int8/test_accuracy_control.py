"""The search for the quickest form that keeps the answers."""

import json
from dataclasses import replace

import numpy as np
import pytest

from edge_export import export
from edge_export.int8.accuracy_control import form_of, search
from edge_export.int8.quantize import QuantConfig, quantize
from edge_export.int8.sensitivity import Boundary
from edge_export.int8.trade_offs import trade_offs
from edge_runtime.parity.checks import Check, rate
from support.commands import run
from support.graphs import tiny
from support.int8_graphs import error, float_graph

PIXELS = np.random.default_rng(2).integers(0, 256, (32, 1, 1, 3), np.uint8).repeat(16, axis=1).repeat(16, axis=2)


@pytest.fixture(scope="module")
def first():
    """Between its first two layers one channel is far the largest. The Abs keeps channel scales away."""
    random, sizes = np.random.default_rng(0), np.array([300, 1, 1, 1], np.float32)
    body = """
        a = Conv(x, harmed) b = Abs(a) c = Conv(b, harming) d = Conv <pads = [1, 1, 1, 1]> (c, large) e = Relu(d)
        f = Conv <pads = [1, 1, 1, 1]> (e, larger) p = GlobalAveragePool(f) g = Flatten(p) y = MatMul(g, matrix)
    """
    shapes = {"harmed": (4, 3, 1, 1), "harming": (64, 4, 1, 1), "large": (128, 64, 3, 3), "larger": (128, 128, 3, 3)}
    weights = {key: random.normal(0, np.prod(one[1:]) ** -0.5, one).astype(np.float32) for key, one in shapes.items()}
    weights["harmed"] *= sizes.reshape(4, 1, 1, 1)
    weights["harming"] /= sizes.reshape(1, 4, 1, 1)
    return quantize(float_graph(tiny(body, "n, 3, 16, 16", matrix=(128, 4), **weights)), PIXELS, QuantConfig())


def within(limit):
    return lambda candidate: [Check("int8 against original", "shift", error(candidate, PIXELS), limit)]


def test_a_form_that_passes_is_kept(first):
    outcome = search(first, within(2 * error(first, PIXELS)))
    assert (outcome.candidate is first, outcome.rejected, form_of(first)) == (True, (), "every layer in int8")


def test_the_harmful_layers_go_to_float_and_the_costly_ones_stay_in_int8(first):
    outcome = search(first, within(limit := error(first, PIXELS) / 3))
    assert outcome.candidate.config.float_layers - {"matrix"} == {"harmed", "harming"}
    assert error(outcome.candidate, PIXELS) <= limit
    assert outcome.rejected[0].startswith("every layer in int8: shift ")


def test_the_last_form_only_stores_its_weights_as_int8(first):
    outcome = search(first, within(0))
    assert form_of(outcome.candidate) == "int8 weights, computed in float"
    assert error(outcome.candidate, PIXELS) < error(first, PIXELS) / 10


@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (1, 10), (1, 40)])
def test_a_lack_of_evidence_starts_no_search(first, hits, trials):
    check = rate("int8 against original", "flips", hits, trials, 0.06)
    assert check.result == "UNSETTLED"
    assert search(first, lambda _: [check]).candidate is first


def test_a_layer_between_two_in_float_joins_them_where_converting_would_cost_more():
    times = {key: np.array([[in_float, 100.0]]) for key, in_float in zip("abcd", (110, 200, 110, 9000), strict=True)}
    boundaries = [Boundary(frozenset(layers), 1000, 1) for layers in ("a", "c")]
    boundaries += [Boundary(frozenset(layers), size, 0) for layers, size in (("ab", 1000), ("bc", 1000), ("cd", 1))]
    chosen = next(one for one in trade_offs(times, boundaries) if one.error == 0)
    assert chosen.float_layers == set("abc")


def with_an_outlier_channel(checkpoint, factor):
    """The same function, with one channel between two layers that many times as large."""
    weights = {name: array.copy() for name, array in checkpoint.weights.items()}
    channel = weights["blocks.0.norm.bias"].argmax()
    for name in ("blocks.0.norm.weight", "blocks.0.norm.bias"):
        weights[name][channel] *= factor
    weights["blocks.1.conv.weight"][:, channel] /= factor
    return replace(checkpoint, weights=weights)


def test_channel_scales_mend_an_outlier_with_every_layer_in_int8(album, tmp_path):
    (verdict,) = export(with_an_outlier_channel(album, 200), out=tmp_path / "bundle", quantize="int8").verdicts
    assert (verdict.passed, verdict.provenance["int8"]["form"]) == (True, "every layer in int8")


def test_an_export_says_which_form_it_took_and_why(album, tmp_path):
    (verdict,) = export(with_an_outlier_channel(album, 64_000), out=tmp_path / "bundle", quantize="int8").verdicts
    recipe, sizes = verdict.provenance["int8"], {one.precision: one.size for one in verdict.variants}
    assert verdict.passed
    assert {"conv2d_1.w_0", "conv2d_2.w_0"} <= set(recipe["float_layers"])
    assert recipe["rejected"][0].startswith("every layer in int8: ")
    assert f"Form: {recipe['form']}. Not taken, every layer" in (tmp_path / "bundle/report/parity.html").read_text()
    assert sizes["int8"] <= 0.3 * sizes["float"]


def test_without_the_repair_the_first_form_is_the_last(album, tmp_path):
    with_an_outlier_channel(album, 64_000).save(tmp_path / "model")
    arguments = [tmp_path / "model", "--quantize", "int8", "--no-repair", "--out", tmp_path / "out", "--json"]
    (model,) = json.loads(run("edge-export", *arguments, status=1).stdout)["models"]
    recipe = model["provenance"]["int8"]
    assert (recipe["form"], recipe["float_layers"], recipe["rejected"]) == ("every layer in int8", [], [])
    assert not (tmp_path / "out").exists()
