"""What the gate makes of a foreign model's preprocessing, and of class folders."""

import logging

import numpy as np
import onnx_ir as ir
import pytest
from PIL import Image

from edge_export import export, imported
from support.graphs import tiny

HALF = {"task": "class", "mean": [0.5] * 3, "std": [0.5] * 3}


def dark_or_light(folder, colours):
    """A model that tells dark from light by those shares of the colours, and bluish pictures of each in folders."""
    matrix = np.outer(colours, [-1, 1]).astype("f")
    model = tiny("b = GlobalAveragePool(x) c = Flatten(b) y = MatMul(c, matrix)", "n, 3, 32, 32", matrix=matrix)
    model.graph.outputs[0].shape = ir.Shape(["n", 2])
    ir.save(model, folder / "model.onnx")
    random = np.random.default_rng(0)
    for name, colour in (("dark", (100, 60, 30)), ("light", (155, 195, 225))):
        (folder / "photos" / name).mkdir(parents=True)
        for number in range(30):
            pixels = (colour + random.normal(0, 10, (8, 8, 3))).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).resize((32, 32)).save(folder / f"photos/{name}/{number}.png")
    return folder / "model.onnx"


@pytest.mark.parametrize(("colours", "passes"), [((3, 3, 2.9), True), ((2, 0, -1), False)])
def test_another_colour_order_is_clearly_better_only_if_it_saves_much(tmp_path, colours, passes):
    model = imported(dark_or_light(tmp_path, colours), labels=["dark", "light"], **HALF)
    (verdict,) = export(model, data=tmp_path / "photos", out=tmp_path / "out").verdicts
    assert [check.passed for check in verdict.checks if check.comparison == "preprocessing"] == [passes]


@pytest.mark.parametrize(("labels", "named"), [(None, "dark, light"), (["dark", "bright"], "light")])
def test_folders_that_are_no_labels_are_named_but_not_in_the_bundle(tmp_path, caplog, monkeypatch, labels, named):
    monkeypatch.setattr(logging.getLogger("edge_export"), "propagate", True)
    model = imported(dark_or_light(tmp_path, (3, 3, 3)), labels=labels, **HALF)
    with caplog.at_level(logging.WARNING):
        (verdict,) = export(model, data=tmp_path / "photos", out=tmp_path / "out").verdicts
    assert f"The folders {named} are not among the class model's labels" in caplog.text
    (note,) = (note for note in verdict.notes if "folders" in note)
    assert "light" not in note
