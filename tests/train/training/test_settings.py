"""Each task's recipe, for each backbone."""

import math

import paddle
import pytest

from edge_runtime.errors import CallError
from edge_train import train
from edge_train.checkpoint import CheckpointError
from edge_train.models.registry import BACKBONES
from edge_train.tasks import TASKS
from edge_train.training.settings import Settings
from support.commands import run
from support.toy_data import SIZE, make_lists, sources

# The blocks that album, class and age freeze, and how many there are.
BLOCKS = {
    "mobilenetv2": (7, 7, 3, 17),
    "mobilenetv3": (7, 7, 3, 15),
    "mobilenetv4": (4, 4, 2, 16),
    "resnet18": (4, 4, 2, 8),
    "resnet50": (7, 7, 3, 16),
}


@pytest.mark.parametrize("backbone", [name for name, record in BACKBONES.items() if not record.is_transformer])
def test_each_backbone_freezes_its_own_first_stages(backbone):
    frozen = [Settings.for_task(TASKS[task], backbone=backbone).frozen_blocks for task in ("album", "class", "age")]
    with paddle.utils.unique_name.guard():
        count = len(BACKBONES[backbone].trunk()({}, 224).blocks)
    assert (*frozen, count) == BLOCKS[backbone]
    assert Settings.for_task(TASKS["album"], backbone=backbone, from_scratch=True).frozen_blocks == 0


def test_a_run_resumes_with_the_blocks_that_it_froze(tmp_path):
    options = sources(make_lists(tmp_path, "album", (16, 8))) | {"out": tmp_path / "out", "size": SIZE, "epochs": 1}
    first = train("album", frozen_blocks=7, **options)
    assert train("album", resume=True, **options).metrics == first.metrics
    with pytest.raises(CheckpointError, match="frozen_blocks was 7, is 2"):
        train("album", resume=True, frozen_blocks=2, **options)


@pytest.mark.parametrize("name", ["learning_rate", "weight_decay", "dropout", "epochs"])
@pytest.mark.parametrize("number", [math.nan, math.inf])
def test_numbers_must_be_finite(name, number):
    with pytest.raises(CallError, match="finite"):
        Settings.for_task(TASKS["age"], **{name: number})


def test_the_command_refuses_nan_before_it_reads_a_picture(tmp_path):
    arguments = ("--train", tmp_path, "--out", tmp_path / "out", "--learning-rate", "nan")
    assert "finite" in run("edge-train", "album", *arguments, status=2).stderr
