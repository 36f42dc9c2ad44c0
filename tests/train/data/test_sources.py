"""The same 48 pictures and labels, as each kind of source."""

import contextlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from edge_export.gate.samples import write_demo
from edge_train import train
from edge_train.data.images import Framing, prepare
from edge_train.data.samples import Sample
from edge_train.data.sources import read_source
from edge_train.data.splits import split
from edge_train.data.tables import ListError, Problems
from edge_train.models.hub import DownloadError
from edge_train.tasks import TASKS
from support.toy_data import SIZE, save_texture

ALBUM = TASKS["album"]
TAGS = {f"p {number}.jpg": [(), ("blue",), ("red",), ("blue", "red")][number % 4] for number in range(48)}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("sources") / "images", np.random.default_rng(0)
    for name, tags in TAGS.items():
        save_texture(folder / name, (50 + 150 * ("red" in tags), 50, 50 + 150 * ("blue" in tags)), random)
    return folder


def class_folders(folder):
    for name, tags in TAGS.items():
        for tag in tags or ["Other"]:
            (folder / "sorted" / tag).mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / "images" / name, folder / "sorted" / tag / f"{tag}-{name}")
    return folder / "sorted"


def coco(folder):
    categories = {"blue": 3, "red": 18}
    record = {
        "images": [{"id": key, "file_name": name} for key, name in enumerate(TAGS)],
        "categories": [{"id": key, "name": name} for name, key in categories.items()],
        "annotations": [
            {"image_id": key, "category_id": categories[tag]} for key, tags in enumerate(TAGS.values()) for tag in tags
        ],
    }
    (folder / "annotations").mkdir()
    (path := folder / "annotations/instances.json").write_text(json.dumps(record))
    return path


def voc(folder):
    (folder / "images").rename(folder / "JPEGImages")
    (folder / "Annotations").mkdir()
    for name, tags in TAGS.items():
        objects = "".join(f"<object><name>{tag}</name><part><name>hand</name></part></object>" for tag in tags)
        (folder / "Annotations" / f"{name[:-4]}.xml").write_text(
            f"<annotation><filename>p 0.jpg</filename>{objects}</annotation>"
        )
    return folder


def label_studio(folder):
    tasks = [
        {
            "data": {"image": f"/data/upload/1/0a1b2c3d-{name.replace(' ', '%20')}"},
            "annotations": [{"result": [{"value": {"choices": tags}}]}],
        }
        for name, tags in TAGS.items()
    ]
    (path := folder / "export.json").write_text(
        json.dumps([*tasks, {"data": {"image": "not-done.jpg"}, "annotations": []}])
    )
    return path


def label_studio_min(folder):
    tasks = [
        {
            "image": f"/data/local-files/?d=images/{name}",
            "annotation_id": 1,
            "choice": tags[0] if len(tags) == 1 else {"choices": tags},
        }
        for name, tags in TAGS.items()
    ]
    (path := folder / "export.json").write_text(json.dumps(tasks))
    return path


def tag_column(folder):
    (path := folder / "tags.csv").write_text(
        "image,tags\n" + "".join(f"images/{name},{';'.join(tags)}\n" for name, tags in TAGS.items())
    )
    return path


@pytest.mark.parametrize("source", [class_folders, coco, voc, label_studio, label_studio_min, tag_column])
def test_each_source_gives_the_labels_and_trains_without_a_validation_list(pictures, tmp_path, source):
    shutil.copytree(pictures, tmp_path / "images")
    samples, labels = read_source(path := source(tmp_path), ALBUM, problems := Problems())
    problems.raise_any()
    expected = {(pictures / name).read_bytes(): [int(label in tags) for label in labels] for name, tags in TAGS.items()}
    assert (labels, len(samples)) == (("blue", "red"), len(TAGS))
    assert {sample.path.read_bytes(): sample.target.tolist() for sample in samples} == expected
    model = train("album", train=path, out=tmp_path / "out", size=SIZE, freeze_trunk=True)
    assert model.metrics["mAP"] > 0.9
    assert len(read_source(model.lists.valid, ALBUM, Problems())[0]) == model.metrics["count"] < len(TAGS) / 3


def test_a_list_of_indices_and_a_list_of_age_ranges_train(pictures, tmp_path):
    single = {name: tags[0] for name, tags in TAGS.items() if len(tags) == 1}
    (tmp_path / "indices").write_text("".join(f"{name} {int(tag == 'red')}\n" for name, tag in single.items()))
    ranges = "".join(f"{name},{'60,69' if tag == 'red' else '3,9'}\n" for name, tag in single.items())
    (tmp_path / "ranges").write_text(f"image,age_min,age_max\n{ranges}")
    options = {"images": pictures, "size": SIZE, "freeze_trunk": True}
    assert (
        train("album", train=tmp_path / "indices", labels=["b", "r"], out=tmp_path / "a", **options).metrics["mAP"] == 1
    )
    assert train("age", train=tmp_path / "ranges", crops=True, out=tmp_path / "b", **options).metrics["in_range"] > 0.8


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/dog/a.jpg", "val/dog/b.jpg"], "holds splits"),
        (["dog/a.jpg", "b.jpg"], "in no label's folder"),
        (["other/a.jpg"], "no folder"),
    ],
)
def test_a_folder_that_is_not_sorted_by_label_is_named(tmp_path, names, message):
    for name in names:
        save_texture(tmp_path / name, 0, np.random.default_rng(0))
    with pytest.raises(ListError, match=message):
        read_source(tmp_path, ALBUM, Problems())


KEYS = "images annotations categories id name file_name image_id category_id data result value choices annotation_id"
JSON = st.recursive(
    st.sampled_from([None, 1, "a.jpg", "dog", "http://["]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5),
)


@given(JSON)
def test_any_json_gives_samples_or_a_list_error(tmp_path, record):
    (tmp_path / "any.json").write_text(json.dumps(record))
    with contextlib.suppress(ListError):
        samples, labels = read_source(tmp_path / "any.json", ALBUM, Problems(), images=tmp_path)
        assert all(len(sample.target) == len(labels) for sample in samples)


@given(st.integers(0, 1000), st.integers(20, 300))
def test_a_split_goes_by_content_and_keeps_rare_labels_on_both_sides(tmp_path, seed, count):
    random = np.random.default_rng(seed)
    targets = np.c_[random.permutation(count) < 2, random.permutation(count) < 7, random.random(count) < 0.5]
    samples = [Sample(str(row), tmp_path, tmp_path, row, known_digest=random.bytes(8)) for row in range(count)]
    copies = [replace(sample, name="copy") for sample in samples[::-1]]
    training, valid = split(samples + copies, np.vstack([targets, targets[::-1]]))
    assert not {one.digest for one in training} & {one.digest for one in valid}
    assert all(targets[[one.line for one in side]].any(axis=0).all() for side in (training, valid))
    assert {one.digest for one in split(copies, targets[::-1])[1]} == {one.digest for one in valid}


def test_a_training_picture_is_never_validated_on(pictures, tmp_path):
    shutil.copytree(pictures, tmp_path / "images")
    rows = tag_column(tmp_path).read_text().splitlines()
    shutil.copy(pictures / "p 1.jpg", tmp_path / "copy.jpg")
    (tmp_path / "train.csv").write_text("\n".join(rows[:41]))
    (tmp_path / "valid.csv").write_text("\n".join([rows[0], "copy.jpg,blue", *rows[41:]]))
    lists = {"train": tmp_path / "train.csv", "valid": tmp_path / "valid.csv"}
    model = train("album", **lists, out=tmp_path / "out", size=SIZE, freeze_trunk=True)
    assert model.metrics["count"] == 8
    assert "copy.jpg" not in model.lists.valid.read_text()


@pytest.mark.parametrize("has_detector", [True, False])
def test_square_photos_with_a_wide_margin_are_not_taken_for_crops(tmp_path, has_detector, request, monkeypatch):
    write_demo(tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    ImageOps.expand(Image.open(tmp_path / "face.jpg"), 60, "grey").save(tmp_path / "wide.jpg")
    framing = Framing(detector=request.getfixturevalue("yunet") if has_detector else None)

    def frame(name):
        return prepare([Sample(name, tmp_path, tmp_path)], TASKS["age"], framing, 112, Problems())[0].frame

    assert frame("face.jpg") is None
    if has_detector:
        assert abs(frame("wide.jpg").edge) == pytest.approx(200, abs=20)
    else:
        with pytest.raises(DownloadError, match="need the face detector"):
            frame("wide.jpg")
