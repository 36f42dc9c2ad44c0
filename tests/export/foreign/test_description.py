"""Reading PaddleClas's inference.yml."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge_export.foreign.description import Description
from edge_export.foreign.published.formats import described_beside
from edge_runtime import EdgeError
from edge_runtime.pictures.preprocessing import Preprocessing

TEXT = """Global:
  model_name: mine
PreProcess:
  transform_ops:
    - ResizeImage:
        resize_short: 256
    - CropImage:
        size: 224
    - NormalizeImage:
        scale: 1./255
        mean: [0.5, 0.4, 0.3]
        std: [0.2, 0.2, 0.2]
    - ToCHWImage:
PostProcess:
  main_indicator: MultiLabelThreshOutput
  MultiLabelThreshOutput:
    threshold: 0.4
    class_id_map_file: ../utils/names.txt
"""


def read(folder, text, **given):
    (folder / "inference.yml").write_bytes(text.encode())
    return described_beside(folder / "inference.pdmodel", Description(**given))


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_deployment_file(tmp_path, saved):
    (tmp_path / "names.txt").write_text("0 sky\n1 sea, ocean\n")
    steps = ((224, 224), 256, "crop", "bilinear-aliased", 1 / 255, (0.5, 0.4, 0.3), (0.2, 0.2, 0.2), False)
    assert read(tmp_path, saved(TEXT)) == Description("album", ("sky", "sea, ocean"), *steps, 0.4)


def test_options_override_it(tmp_path):
    said = Description(size=(48, 192), threshold=0.0).over(read(tmp_path, TEXT))
    assert (said.size, said.resize, said.view, said.threshold, said.mean) == ((48, 192), None, None, 0, (0.5, 0.4, 0.3))


def test_a_step_that_we_lack_is_named(tmp_path):
    with pytest.raises(EdgeError, match="Padv2"):
        read(tmp_path, text := TEXT.replace("CropImage", "Padv2"))
    assert read(tmp_path, text, size=(8, 8), mean=(0, 0, 0), std=(1, 1, 1)) == Description("album", threshold=0.4)


@pytest.mark.parametrize(
    ("old", "new", "step", "remedy"),
    [
        ("resize_short: 256", "{resize_short: 256, keep_ratio: true}", "ResizeImage with keep_ratio", None),
        ("threshold: 0.4", "threshold: [0.4, 0.6]", "several thresholds.*--threshold", {"threshold": 0.5}),
        ("MultiLabelThreshOutput", "Binarize", "Binarize.*--task", {"task": "album"}),
    ],
)
def test_no_option_and_no_step_after_the_model_is_skipped(tmp_path, old, new, step, remedy):
    with pytest.raises(EdgeError, match=step):
        read(tmp_path, TEXT.replace(old, new))
    if remedy:
        assert read(tmp_path, TEXT.replace(old, new), **remedy).resize == 256


@given(st.integers(0, len(TEXT)), st.integers(0, 30), st.text(":-[]{}&*!|/ \n0.ax", max_size=6))
def test_any_damage_gives_a_description_or_a_message(tmp_path, start, length, filler):
    with contextlib.suppress(EdgeError):
        assert isinstance(read(tmp_path, TEXT[:start] + filler + TEXT[start + length :]), Description)


def test_aliased_resampling_reads_only_the_nearest_pixels():
    pixels = np.random.default_rng(0).integers(0, 256, (96, 192, 3), np.uint8)
    aliased = Preprocessing(32, width=64, resampling="bilinear-aliased")
    assert abs(aliased(Image.fromarray(pixels)).astype(int) - pixels[1::3, 1::3]).max() <= 1
    assert aliased.need(6000, 4000) == 1
