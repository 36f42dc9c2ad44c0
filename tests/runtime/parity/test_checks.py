import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from edge_runtime.parity.checks import mean, more_needed, rate
from edge_runtime.parity.limits import Limits
from edge_runtime.parity.variants import signature, weights_of
from edge_runtime.tasks.album import ALBUM
from edge_runtime.tasks.base import Pair


@pytest.mark.parametrize(
    ("hits", "trials", "limit", "result"),
    [
        (0, 0, 0.06, "UNSETTLED"),
        (0, 6, 0.06, "UNSETTLED"),
        (1, 6, 0.06, "UNSETTLED"),
        (0, 76, 0.06, "pass"),
        (20, 400, 0.06, "UNSETTLED"),
        (30, 400, 0.06, "FAIL"),
        (5, 5, 0.25, "FAIL"),
    ],
)
def test_a_rate_passes_only_on_enough_trials(hits, trials, limit, result):
    assert rate("", "", hits, trials, limit).result == result


@given(st.integers(1, 300), st.floats(0, 0.04))
def test_the_photos_that_are_asked_for_would_settle_it(trials, share):
    more = more_needed([rate("", "", share * trials, trials, 0.06)], trials)
    assert rate("", "", share * (trials + 1.06 * more), trials + 1.06 * more, 0.06).passed


def test_a_model_at_the_limit_seldom_passes():
    random = np.random.default_rng(0)
    assert np.mean([rate("", "", hits, 200, 0.06).passed for hits in random.binomial(200, 0.06, 500)]) <= 0.05
    assert np.mean([mean("", "", random.normal(1, 0.3, 10), np.ones(10), 1).passed for _ in range(500)]) <= 0.08


def test_variants_of_one_photo_count_as_one():
    one, other = (
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (16, 16, 3), "u1")).resize((300, 200))
        for seed in (0, 1)
    )
    pictures = [one, ImageOps.mirror(one), one.reduce(3).convert("L"), other, Image.new("RGB", (9, 9))]
    assert weights_of(map(signature, pictures)) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1, 1])


def results(before, after):
    pair = Pair(before, after, np.ones(len(before)), ("Common", "Rare"), (0.5, 0.5))
    return {check.measure: check.result for check in ALBUM.agreement("", pair, Limits())}


@pytest.mark.parametrize(
    ("rare", "factor", "result"), [(1e-3, 1.1, "pass"), (1e-3, 0.15, "FAIL"), (1e-5, 0, "FAIL"), (1e-9, 1, "UNSETTLED")]
)
def test_a_label_with_no_positives_is_judged_by_its_log_odds(rare, factor, result):
    before = np.c_[np.linspace(0.01, 0.99, 200), np.full(200, rare)]
    found = results(before, before * (1, factor))
    assert found.pop("log-odds shift, worst label") == result
    assert set(found.values()) == {"pass"}


def test_a_rare_label_that_loses_all_five_of_its_tags_fails():
    before = np.c_[np.linspace(0.01, 0.99, 200), np.where(np.arange(200) < 5, 0.6, 0.01)]
    assert results(before, before.clip(max=(1, 0.4)))["flipped tags, worst label"] == "FAIL"


@pytest.mark.parametrize("trials", range(1, 20))
def test_a_few_trials_fail_only_where_chance_would_seldom_give_their_hits(trials):
    for hits in range(trials + 1):
        chance = sum(math.comb(trials, k) * 0.25**k * 0.75 ** (trials - k) for k in range(hits, trials + 1))
        if hits <= 5 and not 0.03 < chance < 0.06:
            assert rate("", "", hits, trials, 0.25).failed == (chance < 0.05), hits


def test_a_rate_is_its_counts_however_few_they_are():
    check = rate("", "", 2, 3, 0.25).as_measured()
    assert (check.value, check.figure) == (2 / 3, "0.667 (2 of 3)")
    assert (check.passed, check.result, check.reason) == (True, "not judged", "too few to tell from chance")


def test_one_hit_that_chance_explains_asks_for_the_photos_that_would_outweigh_it():
    more = more_needed([rate("", "", 1, 10, 0.06)], 10)
    assert more < 100
    assert rate("", "", 1, 10 + more, 0.06).passed
