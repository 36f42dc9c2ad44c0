from dataclasses import replace

import numpy as np
import pytest

from edge_export.gate.samples import sample_picture
from edge_runtime.errors import EdgeError
from edge_train.checkpoint import Checkpoint
from edge_train.data.folders import read_folder
from edge_train.data.images import pixel_batches
from edge_train.models.network import Network
from edge_train.models.registry import Architecture
from edge_train.twins import joined


@pytest.fixture(scope="module")
def first(trained):
    return Checkpoint.load(trained["age"] / "checkpoint")


def test_twins_give_the_mean_of_their_logits(first, trained, tmp_path):
    narrow = Network(Architecture("mobilenetv2", len(first.labels), {"blocks.4.expand": 16}))
    weights = {
        name: 0.97 * first.weights[name][tuple(map(slice, array.shape))] for name, array in narrow.arrays().items()
    }
    second = replace(first, architecture=narrow.architecture, weights=weights)
    joined(first, second).save(tmp_path)
    pixels = next(pixel_batches(read_folder(trained["age"] / "img")[:4], first.preprocessing, "Loading"))
    one, other, both = (model.network().logits(pixels) for model in (first, second, Checkpoint.load(tmp_path)))
    assert abs(one - other).max() > 0.1
    np.testing.assert_allclose(both, (one + other) / 2, atol=1e-4)


def test_a_mirrored_model_gives_the_mean_for_a_picture_and_its_mirror_image(first):
    pixels = np.stack([first.preprocessing(sample_picture(name).image) for name in ("chelsea.png", "coffee.png")])
    one, other = (first.network().logits(pixels[:, :, ::step]) for step in (1, -1))
    mirrored = replace(first, architecture=replace(first.architecture, mirrored=True)).network()
    assert abs(one - other).max() > 0.01
    np.testing.assert_allclose(mirrored.logits(pixels), (one + other) / 2, atol=1e-4)


def test_only_two_alike_can_be_twins(first):
    with pytest.raises(EdgeError, match="same backbone, labels"):
        joined(first, Checkpoint.load("starter:album"))
    with pytest.raises(EdgeError, match="pair of twins"):
        joined(joined(first, first), first)
