import pytest

from edge_runtime.parity.limits import Limits, in_words


@pytest.mark.parametrize(
    ("changes", "when_pruned"),
    [
        ({}, 0.15),
        ({"tag_flips": 0.02}, 0.02),
        ({"tag_flips": 0.06}, 0.06),
        ({"tag_flips": 0.1}, 0.1),
        ({"tag_flips": 0.5}, 0.15),
        ({"tag_flips": 0.02, "pruned_tag_flips": 0.2}, 0.2),
        ({"tag_flips": 0.06, "pruned_tag_flips": 0.2}, 0.2),
    ],
)
def test_pruning_never_widens_a_limit_that_was_given(changes, when_pruned):
    limits = Limits().with_changes(changes).for_pruning()
    assert (limits.tag_flips, limits.log_odds_shift) == (when_pruned, 1.5)


def test_changed_limits_are_named_with_their_defaults():
    limits = Limits().with_changes({"map_drop": 0.01, "mae_rise": 1})
    assert in_words(limits.changed) == "mae_rise=1 (default 0.2)"
