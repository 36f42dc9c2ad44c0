import numpy as np

from edge_export.starters import FOLDER, starters
from edge_train.lists import read_list, targets_of
from edge_train.tables import Problems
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


def test_album_map_on_the_test_split(real_data, starter_bundle):
    rows, targets = through_edge_run(real_data, starter_bundle, "album", "tag")
    columns = [DEFAULT_LABELS.index(label) for label in rows[0]["scores"]]
    precisions = average_precisions(np.array([list(row["scores"].values()) for row in rows]), targets[:, columns])
    print(f"mAP {precisions.mean():.4f}")
    assert len(columns) == 18
    assert precisions.mean() >= 0.93


def test_age_mae_on_the_test_split(real_data, starter_bundle):
    rows, targets = through_edge_run(real_data, starter_bundle, "age", "age", "--crops")
    error = abs(np.array([row["faces"][0]["age"] for row in rows]) - targets[:, 0]).mean()
    print(f"MAE {error:.3f}")
    assert error <= 6.0
