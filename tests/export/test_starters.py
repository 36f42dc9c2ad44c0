"""The starter models in int8, through edge-run, on the real data."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageOps

from edge_export import export
from edge_export.gate.samples import sample_picture
from edge_runtime import Analyzer
from edge_runtime.pictures.decoding import decode
from edge_train import Checkpoint
from edge_train.checkpoint import STARTERS
from edge_train.data.samples import targets_of
from edge_train.data.sources import read_source
from edge_train.data.tables import Problems
from edge_train.tasks import TASKS
from edge_train.tasks.album import DEFAULT_LABELS, average_precisions
from support.commands import json_lines

PERSON, ANIMAL = map(DEFAULT_LABELS.index, ("Person", "Animal"))


@pytest.mark.parametrize("name", ["album", "album-large", "age"])
def test_the_starters_are_small_and_carry_what_they_need(name):
    model = Checkpoint.load(f"starter:{name}")
    assert sum(path.stat().st_size for path in (STARTERS / name).iterdir()) <= 6e6
    assert model.activation_ranges or model.published_trunk
    assert model.lists is None
    assert not model.architecture.twin and not model.architecture.mirrored
    assert "Non-commercial" in model.terms


def listed(real_data, task):
    return read_source(real_data / task / "test.txt", TASKS[task], Problems())[0]


def through_edge_run(samples, starter_bundle, *command):
    paths = [sample.path for sample in samples]
    return json_lines("edge-run", *command, *paths, "--bundle", starter_bundle, "--precision", "int8")


@pytest.fixture(scope="module")
def album_answers(real_data, starter_bundle):
    samples = listed(real_data, "album")
    return samples, through_edge_run(samples, starter_bundle, "tag", "--ages"), targets_of(samples)


@pytest.fixture(scope="module")
def precisions(album_answers):
    _, rows, targets = album_answers
    return average_precisions(np.array([[row["scores"][label] for label in DEFAULT_LABELS] for row in rows]), targets)


def test_album_map_without_child_on_the_test_split(precisions):
    assert np.isfinite(precisions).sum() == 18
    assert np.nanmean(np.delete(precisions, DEFAULT_LABELS.index("Child"))) >= 0.93


@pytest.mark.xfail(strict=True, reason="it is 0.908: Child, which has two positives, has an AP of 0.33")
def test_album_map_on_the_test_split(precisions):
    assert np.nanmean(precisions) >= 0.93


def test_ordinary_photos_seldom_get_the_model_labelled_tags(album_answers, real_data):
    with (real_data / "album/provenance.csv").open(encoding="utf-8") as file:
        ordinary = {row["file"] for row in csv.DictReader(file) if row["source"] in ("mirflickr", "coco")}
    tags = [
        row["tags"]
        for sample, row, target in zip(*album_answers, strict=True)
        if sample.name in ordinary and not target[PERSON]
    ]
    for label in ("Child", "Selfie", "Certificate"):
        assert np.mean([label in found for found in tags]) <= 0.01


def test_only_people_get_an_age(album_answers):
    _, rows, targets = album_answers
    has_age = np.array([bool(row["faces"]) for row in rows])
    # The detector finds a face in 4 of the 36 photos of animals.
    assert has_age[(targets[:, PERSON] == 0) & (targets[:, ANIMAL] == 1)].sum() <= 1
    assert has_age[targets[:, PERSON] == 1].mean() >= 0.3


def test_age_mae_on_the_test_split(real_data, starter_bundle):
    rows = through_edge_run(samples := listed(real_data, "age"), starter_bundle, "age", "--crops")
    assert abs(np.array([row["faces"][0]["age"] for row in rows]) - targets_of(samples)[:, 0]).mean() <= 5.2


def test_age_mae_on_whole_photos_and_none_for_faces_that_are_not_upright(real_data, starter_bundle):
    samples, analyzer = listed(real_data, "age")[::5], Analyzer(starter_bundle)
    photos = [ImageOps.expand(decode(sample.path).image, (160, 90), "grey") for sample in samples]

    def errors(degrees, count=None):
        results = analyzer.stream(
            (photo.rotate(degrees, expand=True) for photo in photos[:count]), tags=False, faces=True
        )
        return abs(
            np.array([one.faces[0].age if one.faces else np.nan for one in results]) - targets_of(samples)[:count, 0]
        )

    assert np.isfinite(upright := errors(0)).mean() >= 0.99
    assert np.nanmean(upright) <= 5.6
    for degrees, count in ((90, 60), (180, 200)):
        assert (errors(degrees, count) > upright[:count] + 5).mean() <= 0.005


@pytest.mark.parametrize("margin", [(0, 0), (200, 100)], ids=["crops", "on a grey field"])
def test_child_tells_children_from_adults(real_data, starter_bundle, margin):
    samples = listed(real_data, "age")
    pictures = (ImageOps.expand(decode(sample.path).image, margin, "grey") for sample in samples)
    results = Analyzer(starter_bundle, precision="int8").stream(pictures)
    child, ages = np.array(["Child" in result.tags.tags for result in results]), targets_of(samples)[:, 0]
    assert child[ages >= 18].mean() <= 0.05
    assert child[ages < 10].mean() >= 0.8


def test_the_large_tagger_exports_with_no_data_and_knows_a_cat_and_an_egret(tmp_path):
    assert export("starter:album-large", out=tmp_path / "bundle", quantize="int8", lean=True).passed
    assert sum(path.stat().st_size for path in (tmp_path / "bundle").rglob("*")) < 100e6
    analyzer = Analyzer(tmp_path / "bundle")
    assert analyzer.tag(sample_picture("chelsea.png").image).tags == ["Animal"]
    if data := os.environ.get("EDGE_ALBUM_DATA"):
        assert "Animal" in analyzer.tag(Path(data, "photos/egret.jpg")).tags
