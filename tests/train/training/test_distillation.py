import itertools
import shutil
from types import SimpleNamespace

import numpy as np
import paddle
import pytest

from edge_runtime.errors import CallError
from edge_train import train
from edge_train.checkpoint import Checkpoint, CheckpointError
from edge_train.models.network import Network
from edge_train.models.registry import Architecture
from edge_train.tasks import TASKS
from edge_train.tasks.base import Taught
from edge_train.training import resume
from edge_train.training.distillation import Projector
from edge_train.training.loop import Loop
from edge_train.training.settings import Settings
from support.commands import run
from support.toy_data import sources, training_arguments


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


def imitating(scale):
    """A loop, its projector, and its steps, with a teacher whose features follow from the student's."""
    random = np.random.default_rng(0)
    network = Network(Architecture("mobilenetv2", 2))
    hidden = random.normal(size=(64, 4))
    own = (scale * (5 + hidden @ random.normal(size=(4, network.trunks.width)))).astype(np.float32)
    projector = Projector(network.trunks.width, hidden.astype(np.float16))
    settings = Settings(64, 2e-5, "mobilenetv2", 20, freeze_trunk=True)
    loop = Loop(network, len(own), settings, helpers={"projector": projector.weight})
    inputs = SimpleNamespace(load=lambda index, _: own[index])

    def objective(features, rows):
        features = paddle.to_tensor(features)
        return projector.loss(features, rows) + 0 * network.classifier(features).sum()

    return loop, projector, loop.run(inputs, objective)


@pytest.mark.parametrize("scale", [0.01, 10])
def test_a_teachers_features_are_learnt_at_any_scale_and_across_a_resumption(scale, tmp_path):
    _, whole, steps = imitating(scale)
    losses = list(steps)
    assert losses[-1] < losses[0] / 10

    loop, _, steps = imitating(scale)
    assert list(itertools.islice(steps, 15)) == losses[:15]
    resume.save(tmp_path, loop, resume.Progress({}))
    loop, resumed, steps = imitating(scale)
    with pytest.raises(CheckpointError, match="feature_weight was 0, is 3"):
        resume.restore(tmp_path, loop, {"feature_weight": 3})
    resume.restore(tmp_path, loop, {"feature_weight": 0})
    assert list(steps) == losses[15:]
    np.testing.assert_array_equal(resumed.weight.numpy(), whole.weight.numpy())


@pytest.mark.parametrize(
    "options",
    [{}, {"teacher": "starter:album"}, {"teacher": "siglip", "freeze_trunk": True}],
    ids=["no teacher", "a small one", "a frozen trunk"],
)
def test_a_feature_weight_that_could_have_no_effect_is_refused(trained, tmp_path, options):
    with pytest.raises(CallError, match="--feature-weight needs"):
        train("album", **sources(trained["album"]), **options, feature_weight=3, out=tmp_path)
