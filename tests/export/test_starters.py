import numpy as np
import pytest
from PIL import ImageOps

from edge_export.starters import FOLDER, starters
from edge_runtime import Analyzer
from edge_runtime.pictures.decoding import decode
from edge_train.data.lists import read_list, targets_of
from edge_train.data.tables import Problems
from edge_train.tasks import TASKS
from edge_train.tasks.album import DEFAULT_LABELS, average_precisions
from support.commands import json_lines


def test_the_starters_are_small_and_carry_what_they_need():
    for model in starters():
        assert sum(path.stat().st_size for path in (FOLDER / model.task.name).iterdir()) <= 6e6
        assert model.activation_ranges
        assert model.lists is None
        assert "Non-commercial" in model.terms


def through_edge_run(real_data, starter_bundle, task, *command):
    samples, _ = read_list(real_data / task / "test.txt", TASKS[task], Problems())
    paths = [sample.path for sample in samples]
    return json_lines("edge-run", *command, *paths, "--bundle", starter_bundle, "--precision", "int8"), targets_of(
        samples
    )


@pytest.fixture(scope="module")
def precisions(real_data, starter_bundle):
    """Of the labels that have positives in the test split."""
    rows, targets = through_edge_run(real_data, starter_bundle, "album", "tag")
    scores = np.array([[row["scores"][label] for label in DEFAULT_LABELS] for row in rows])
    measured = zip(DEFAULT_LABELS, average_precisions(scores, targets), strict=True)
    return {label: precision for label, precision in measured if not np.isnan(precision)}


def test_album_map_on_the_test_split(precisions):
    assert np.mean(list(precisions.values())) >= 0.93


def test_album_map_on_the_labels_other_than_child(precisions):
    assert len(precisions) == 18
    assert np.mean([precision for label, precision in precisions.items() if label != "Child"]) >= 0.93


def test_age_mae_on_the_test_split(real_data, starter_bundle):
    rows, targets = through_edge_run(real_data, starter_bundle, "age", "age", "--crops")
    error = abs(np.array([row["faces"][0]["age"] for row in rows]) - targets[:, 0]).mean()
    print(f"MAE {error:.3f}")
    assert error <= 5.6


@pytest.mark.parametrize("margin", [(0, 0), (200, 100)], ids=["crops", "on a grey field"])
def test_child_tells_children_from_adults(real_data, starter_bundle, margin):
    samples, _ = read_list(real_data / "age/test.txt", TASKS["age"], Problems())
    pictures = (ImageOps.expand(decode(sample.path).image, margin, "grey") for sample in samples)
    results = Analyzer(starter_bundle, precision="int8").stream(pictures)
    child, ages = np.array(["Child" in result.tags.tags for result in results]), targets_of(samples)[:, 0]
    assert child[ages >= 18].mean() <= 0.05
    assert child[ages < 10].mean() >= 0.8
