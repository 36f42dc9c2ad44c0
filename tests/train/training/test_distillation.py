import shutil

import numpy as np
import paddle
import pytest

from edge_train.checkpoint import Checkpoint
from edge_train.tasks import TASKS
from edge_train.tasks.base import Taught
from support.commands import run
from support.toy_data import training_arguments


def test_a_teacher_fills_in_unknown_entries_and_labels_a_folder(trained, tmp_path):
    """The list says nothing of Blue, and names only 8 of the pictures."""
    folder = shutil.copytree(trained["album"], tmp_path / "data")
    rows = (folder / "train.txt").read_text().splitlines()[:8]
    (folder / "train.txt").write_text("".join(f"{row[:-3]}-1,0\n" for row in rows))
    arguments = ["edge-train", *training_arguments(folder, "album", 10), "--freeze-trunk", "--out", tmp_path / "out"]
    arguments += ["--unlabelled", folder / "img"]
    assert "--teacher" in run(*arguments, status=2).stderr
    assert "cannot teach" in run(*arguments, "--teacher", trained["age"] / "checkpoint", status=1).stderr
    assert "120 pictures that no list names" in run(*arguments, "--teacher", folder / "checkpoint").stderr
    metrics = Checkpoint.load(tmp_path / "out").metrics
    assert metrics["untrained"] == ["Never"]
    assert metrics["labels"]["Blue"]["ap"] > 0.9


def test_a_label_that_is_only_taught_gets_the_teachers_decisions():
    scores, unknown = np.array([[0.05], [0.1], [0.12], [0.3], [0.35], [0.4]]), np.full((6, 1), -1)
    decisions = np.array([[0], [0], [0], [1], [1], [1]])
    (threshold,) = TASKS["album"].choose_thresholds(
        scores, unknown, unknown, Taught(scores, decisions, decisions, (0.8,), "")
    )
    assert 0.12 < threshold <= 0.3


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_an_unlabelled_picture_moves_only_towards_the_teacher(task):
    count = len(labels := task.default_labels or tuple("abcde"))
    logits, teacher_logits = paddle.to_tensor(np.zeros((1, count), "f"), stop_gradient=False), np.zeros((1, count), "f")
    teacher_logits[0, 3] = 8
    (gradient,) = paddle.grad(task.loss(logits, task.unknown_target(labels)[None]), logits)
    assert not gradient.numpy().any()
    (gradient,) = paddle.grad(task.distillation_loss(logits, teacher_logits), logits)
    assert gradient.numpy().argmin() == 3
