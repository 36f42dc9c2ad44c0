"""Annotations and folders give each picture its own labels, or a message. Never "no label" by mistake."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_train.data.sources import read_source
from edge_train.data.tables import ListError, Problems
from edge_train.tasks import TASKS

ANIMALS = ("cat", "dog", "fox")
SHOWN = st.lists(st.sets(st.sampled_from(ANIMALS)), min_size=1, max_size=6).filter(any)
ID_TYPES = st.sampled_from([int, str, float])
# Label Studio overwrites a control that has one of these names.
RESERVED = ("image", "id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "was_cancelled")
CONTROLS = st.sampled_from(["choice", "animals", "data", "annotations", "agreement", "text"]) | st.text(min_size=1)


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def labels_in(path, task="album", **options):
    samples, labels = read_source(path, TASKS[task], problems := Problems(), **options)
    problems.raise_any()
    return {
        sample.name: {label for label, flag in zip(labels, sample.target, strict=True) if flag} for sample in samples
    }


def read(folder, record, **options):
    make(folder, *(f"{number}.jpg" for number in range(8)))
    (folder / "export.json").write_text(json.dumps(record))
    return labels_in(folder / "export.json", **options)


def flat(number, answers, columns=None, done=True, id_type=int):
    """A record of JSON-MIN, in the order in which Label Studio writes it."""
    task = {"image": f"/data/upload/1/0a1b2c3d-{number}.jpg", **(columns or {}), "id": id_type(number)}
    if not done:
        return task | {"annotator": "", "annotation_id": None, "created_at": None, "lead_time": None}
    notes = {"annotator": "a@example.org", "annotation_id": id_type(number), "created_at": "2024-05-01T10:00:00Z"}
    return task | answers | notes | {"lead_time": 2.5}


def coco(images, annotations, categories=((1, "cat"), (2, "dog"))):
    return {
        "images": [{"id": key, "file_name": name} for key, name in images],
        "categories": [{"id": key, "name": name} for key, name in categories],
        "annotations": [{"image_id": image, "category_id": category} for image, category in annotations],
    }


@given(SHOWN, CONTROLS.filter(lambda name: name not in RESERVED), ID_TYPES, st.booleans(), st.data())
def test_label_studio_ignores_a_controls_name_an_ids_type_and_order(tmp_path, shown, control, id_type, regions, data):
    short, full = [flat(7, {}, done=False)], [{"id": 7, "data": {"image": "7.jpg"}, "annotations": []}]
    for number, labels in enumerate(map(sorted, shown)):
        values = [{"x": 1, "rectanglelabels": [label]} for label in labels] if regions else [{"choices": labels}]
        value = values if regions else labels[0] if len(labels) == 1 else values[0]
        record = flat(number, {control: value} if labels else {}, id_type=id_type)
        short.append(dict(data.draw(st.permutations(list(record.items())))))
        result = [{"from_name": control, "value": one} for one in values if labels]
        full.append({"id": id_type(number), "data": {"image": f"{number}.jpg"}, "annotations": [{"result": result}]})
    expected = {f"{number}.jpg": labels for number, labels in enumerate(shown)}
    for tasks in (short, full):
        assert read(tmp_path, data.draw(st.permutations(tasks))) == expected


@given(SHOWN, st.data())
def test_coco_ignores_an_ids_type_and_order(tmp_path, shown, data):
    def typed(key):
        return data.draw(ID_TYPES)(key)

    images = [(typed(number), f"{number}.jpg") for number in range(len(shown))]
    objects = [(typed(at), typed(ANIMALS.index(label))) for at, labels in enumerate(shown) for label in sorted(labels)]
    categories = [(typed(key), name) for key, name in enumerate(ANIMALS)]
    record = coco(*(data.draw(st.permutations(part)) for part in (images, objects, categories)))
    assert read(tmp_path, record) == {f"{number}.jpg": labels for number, labels in enumerate(shown)}


def test_imported_columns_are_no_labels_and_every_control_is_read(tmp_path):
    answers = [{"animal": "cat", "sky": "sun"}, {"animal": "cat"}, {"sky": "sun"}, {}]
    records = [flat(number, one, {"source": "zoo", "width": 640}) for number, one in enumerate(answers)]
    expected = {f"{number}.jpg": set(one.values()) for number, one in enumerate(answers)}
    assert read(tmp_path, records) == expected
    records.append(flat(5, {}, {"source": "zoo", "width": 640}, done=False))
    assert read(tmp_path, [dict(sorted(record.items())) for record in records]) == expected


def test_text_that_may_be_a_note_needs_the_labels(tmp_path):
    records = [flat(0, {"animal": "cat", "remark": "out of focus"}), flat(1, {"animal": "cat"}), flat(2, {})]
    with pytest.raises(ListError, match="'out of focus' in the field 'remark' a label or a note"):
        read(tmp_path, records)
    assert read(tmp_path, records, labels=("cat",)) == {"0.jpg": {"cat"}, "1.jpg": {"cat"}, "2.jpg": set()}


def test_an_annotation_that_is_not_understood_is_no_negative(tmp_path):
    values = [{"choices": ["cat"]}, {"rating": 4}, {"x": 1, "y": 2}]
    full = [
        {"data": {"image": f"{number}.jpg"}, "annotations": [{"result": [{"value": value}]}]}
        for number, value in enumerate(values)
    ]
    assert read(tmp_path, full) == {"0.jpg": {"cat"}}
    assert read(tmp_path, [flat(0, {"choice": "cat"}), flat(1, {"stars": [{"rating": 4}]})]) == {"0.jpg": {"cat"}}
    with pytest.raises(ListError, match="the field 'choice' holds labels, and also 3"):
        read(tmp_path, [flat(0, {"choice": "cat"}), flat(1, {"choice": 3})])


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (coco([(1, "1.jpg"), ("1", "2.jpg")], [(1, 1)]), "1.jpg and 2.jpg both have the id 1"),
        (coco([(1, "1.jpg")], [(1, 1)], [(1, "cat"), (1, "dog")]), "cat and dog both have the id 1"),
        (coco([(1, "1.jpg")], [("1.jpg", 1)]), "image_id 1.jpg, and none of the images"),
        (coco([(1, "1.jpg")], [(1, 9)]), "category_id 9"),
        (coco([(1, "1.jpg"), (2, "1.jpg")], [(1, 1)]), "both lead to"),
        (coco([(1, "day/1.jpg"), (2, "night/1.jpg")], [(1, 1), (2, 2)]), "both lead to"),
    ],
)
def test_coco_that_contradicts_itself_is_named(tmp_path, record, message):
    with pytest.raises(ListError, match=message):
        read(tmp_path, record)


def test_pictures_of_one_name_in_two_splits_stay_apart(tmp_path):
    make(tmp_path, "train2017/1.jpg", "val2017/1.jpg", "annotations/instances_train2017.json")
    record = coco([(1, "train2017/1.jpg"), (2, "val2017/1.jpg")], [(1, 1), (2, 2)])
    (path := tmp_path / "annotations/instances_train2017.json").write_text(json.dumps(record))
    assert labels_in(path) == {"train2017/1.jpg": {"cat"}, "val2017/1.jpg": {"dog"}}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('<?xml version="1.0" encoding="UTF-16"?><annotation><object><name>{}</name></object></annotation>', "utf-16"),
        ("<annotation><object><name>{}</name></object></annotation>", "utf-16"),
        ('<annotation xmlns="urn:voc"><object><name>{}</name></object></annotation>', "utf-8"),
        ("<Annotation><Objects><Object><Name>{}</Name></Object></Objects></Annotation>", "utf-8-sig"),
    ],
)
def test_voc_as_other_tools_write_it(tmp_path, text, encoding):
    make(tmp_path, "JPEGImages/cat.jpg", "JPEGImages/dog.jpg", "Annotations/cat.xml")
    for name in ("cat", "dog"):
        (tmp_path / f"Annotations/{name}.xml").write_text(text.format(name), encoding)
    assert labels_in(tmp_path) == {"cat.jpg": {"cat"}, "dog.jpg": {"dog"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [("<doc><item>dog</item></doc>", "not Pascal VOC"), ("<annotation><object/></annotation>", "with no <name>")],
)
def test_xml_that_is_not_understood_is_no_negative(tmp_path, text, message):
    make(tmp_path, "a.jpg", "b.jpg")
    (tmp_path / "a.xml").write_text("<annotation><object><name>cat</name></object></annotation>")
    (tmp_path / "b.xml").write_text(text)
    with pytest.raises(ListError, match=rf"b\.xml: .*{message}"):
        labels_in(tmp_path)


@pytest.mark.parametrize(
    "names", [("train2017", "val2017"), ("seg_train", "seg_test"), ("Training Set", "TestSet", "extra"), ("val2017",)]
)
def test_splits_are_not_labels(tmp_path, names):
    make(tmp_path, *(f"{name}/1.jpg" for name in names))
    with pytest.raises(ListError, match="holds splits"):
        labels_in(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ("A", "A-", "A+"),
        ("-1", "1"),
        ("1-12", "11-2"),
        ("turn_90", "turn_-90"),
        ("train", "bus", "test tube", "valley"),
    ],
)
def test_names_that_differ_are_different_labels(tmp_path, names):
    make(tmp_path, *(f"sorted/{name}/1.jpg" for name in names))
    expected = {f"{name}/1.jpg": {name} for name in names}
    assert labels_in(tmp_path / "sorted", "class") == expected
    (tmp_path / "list.csv").write_text("image,label\n" + "".join(f"./{name}/1.jpg,{name}\n" for name in names))
    assert list(labels_in(tmp_path / "list.csv", "class").values()) == list(expected.values())


def test_folders_that_differ_only_in_spelling_are_not_joined_in_silence(tmp_path):
    make(tmp_path, "A/1.jpg", "A_/1.jpg", "B/1.jpg")
    with pytest.raises(ListError, match="are 'A' and 'A_' one label or two"):
        labels_in(tmp_path, "class")
