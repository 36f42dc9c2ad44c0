import contextlib
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_train.data.labels import read_described, read_labels
from edge_train.data.lists import write_list
from edge_train.data.samples import Sample
from edge_train.data.sources import read_source
from edge_train.data.tables import ListError, Problems
from edge_train.evaluation import score
from edge_train.tasks import TASKS
from edge_train.tasks.age import epsilon_error, soft_labels
from edge_train.tasks.album import DEFAULT_LABELS
from support.commands import json_lines, run


@pytest.fixture
def write(tmp_path):
    def writer(text, name="list.txt"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return writer


def read(path, task, labels=None):
    samples, labels = read_source(path, TASKS[task], problems := Problems(), labels)
    problems.raise_any()
    return {sample.name: [value for value in sample.target.tolist() if value == value] for sample in samples}


@pytest.mark.parametrize(
    "text",
    [
        "a b.jpg\t1,0\nc.JPG\t-1,1\n",
        '"a b.jpg\t1","0"\n"c.JPG\t-1","1"\n',
        '"a b.jpg\t1"\t0\n"c.JPG\t-1"\t1\n',
        '"a b.jpg" "1" "0"\n"c.JPG" "-1" "1"\n',
        "a b.jpg 1, 0\r\n\r\nc.JPG   -1, 1",
        "\ufeffMy photos\n\nimage,Sky,Sea\na b.jpg,1,0\n,,\nc.JPG,-1,1\n",
        'sep=;\nSEA;file;sky;\n0;"a b.jpg";TRUE;\n1,0;c.JPG;-1;\n',
        ",name,Sky,Other,Sea\n0,a b.jpg,1,1,0\n1,c.JPG,-1,1,1\n",
        "# comment\nname\tlabels\na b.jpg\t1,0\n# old.jpg\t0,0\nc.JPG\t-1,1\n",
        "Sea,Sky\na b.jpg,0,1\nc.JPG,1,-1\n",
        '"Sea" "Sky"\n"a b.jpg" 0 1\n"c.JPG" 1 -1\n',
        "My photos\na b.jpg 1 0\nc.JPG -1 1\n",
        "id,note,image,Sea,Sky\n7,,a b.jpg,0,1\n8,blurred,c.JPG,1,-1\n",
    ],
)
def test_album_layouts(write, text):
    assert read(write(text), "album", ("Sky", "Sea")) == {"a b.jpg": [1, 0], "c.JPG": [-1, 1]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\\a.jpg 31.5\n", [31.5]),
        ("Ages 2024\nx/a.jpg;31,5;4,25\n", [31.5, 4.25]),
        ("image,mean,stdv\nx/a.jpg,31.5,4.25\n", [31.5, 4.25]),
        ("Sigma\tFile\tAge\n4.25\tx/a.jpg\t31.5\n", [31.5, 4.25]),
        ("file_name,num_ratings,apparent_age_avg,apparent_age_std,real_age\nx/a.jpg,9,31.5,0,30\n", [31.5, 0]),
        ("name,image,age,gender\n,x/a.jpg,40,0\n", [40]),
        (",image,age,real_age\n0,x/a.jpg,31,\n", [31]),
        ("Exported,2024\nimage,age\nx/a.jpg,31\n", [31]),
        ("Faces and age\nx/a.jpg 31\n", [31]),
        ("image;Age max;Age min\nx/a.jpg;29;20\n", [20, 29]),
        ("file,age,gender\nx/a.jpg,20-29,Male\n", [20, 29]),
        ("file,age\nx/a.jpg,None\n", [-1]),
    ],
)
def test_age_layouts(write, text, expected):
    assert read(write(text), "age") == {"x/a.jpg": expected}


@pytest.mark.parametrize(
    ("text", "task", "message"),
    [
        ("a.jpg,3,31,4\n", "age", "which column"),
        ("file,gender,years\na.jpg,1,31\n", "age", "which column"),
        ("a.jgp 30\nb.jpg 31\n", "age", ":1: expected an image"),
        ("a.jpg\nb.jpg 31\n", "age", ":1: a value is empty"),
        ("a.jpg 30\na.jpg 31\n", "age", "other values on line 1"),
        ("a.jpg nan\n", "age", "not a number"),
        ("a.jpg 30\n".encode("utf-16"), "age", "UTF-8"),
        ("", "age", "no line"),
        ("1,a.jpg,31\n2,b.jpg,40\n", "age", "Add a header"),
        ("DSC0001 31\na.jpg 20\n", "age", ":1: expected an image"),
        ("image,Sky,Sea\nDSC0001,1,0\na.jpg,1,0\n", "album", ":2: expected an image"),
        ("image,Sky,Sea\nTotal,12,7\na.jpg,1,0\n", "album", ":2: expected an image"),
        ("image,tags\nDSC0001,sky\na.jpg,sea\n", "album", ":2: expected an image"),
        ("image,tags\na.jpg,sky sea\nb.jpg,sky\n", "album", "one tag or several"),
        ("image,age\na.jpg,31,5\n", "age", ":2: 2 values where 1"),
        ("image,age_min,age_max\na.jpg,31,5\n", "age", "ends before it starts"),
        ("image,age_min\na.jpg,31\n", "age", "both columns"),
        ("a.jpg 1\nb.jpg 0\n", "age", "only 0 and 1"),
        ("a.jpg 20\n", "album", "from 0 to 19"),
        ("a.jpg\t1,0\n", "album", "--labels"),
        ("name,A,B\na.jpg,,1\n", "album", ":2: '' is not 1"),
        ("name,A,a\na.jpg,0,1\n", "album", "twice"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(write, text, task, message):
    with pytest.raises(ListError, match=message):
        read(write(text), task)


@given(
    st.dictionaries(
        st.from_regex(r"[a-z海][a-z0-9_ ]{0,5}\.jpg", fullmatch=True), st.integers(0, 100), min_size=1
    ).filter(lambda ages: max(ages.values()) > 1),
    st.sampled_from(["\t", ";", ",", " ", ", ", "|"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["", "My faces\n", "name{}AGE\n"]),
)
def test_any_way_of_saving_gives_the_same_rows(tmp_path, ages, separator, end, top):
    text = top.format(separator) + end.join(f"{name}{separator}{age}" for name, age in ages.items())
    (tmp_path / "list").write_bytes(text.encode())
    assert read(tmp_path / "list", "age") == {name: [age] for name, age in ages.items()}


@given(
    st.lists(st.sampled_from(["a.jpg", "b.png", "age", "1", "-1", "1e999", "\0", *'\t;, "\n#.'])),
    st.sampled_from(list(TASKS)),
)
def test_any_text_gives_finite_targets_or_a_list_error(tmp_path, pieces, task):
    (tmp_path / "list").write_text("".join(pieces))
    with contextlib.suppress(ListError):
        assert all(np.isfinite(values).all() and values for values in read(tmp_path / "list", task).values())


@pytest.mark.parametrize("text", ["Sky\r\n\r\nBank card \r\n", "0 Sky\n1 Bank card\n", "Sky, Bank card"])
def test_label_files(write, text):
    assert read_labels(write(text)) == ("Sky", "Bank card")


def test_descriptions_follow_a_name(write):
    described = read_described(write("Pet: a dog; a cat, asleep\nSky\nRatio 16:9:\n"))
    assert described == {"Pet": ("a dog", "a cat, asleep"), "Sky": (), "Ratio 16:9": ()}


@pytest.mark.parametrize("header", ["{}\n", '"{}"\n'])
def test_a_header_without_the_file_column_still_names_the_default_labels(write, header):
    mark, names = ("," if header == "{}\n" else " "), sorted(DEFAULT_LABELS)
    text = header.format((mark if mark == "," else '" "').join(names))
    text += mark.join(['"sky.jpg"', *(str(int(name == "Sky")) for name in names)])
    assert read(write(text), "album") == {"sky.jpg": [int(name == "Sky") for name in DEFAULT_LABELS]}


@pytest.mark.parametrize(
    "text",
    [
        "image,tags\na.jpg,sky;Bank card\nb.jpg,\nc.jpg,Sky\n",
        'Keywords,File\n"bank card, sky",a.jpg\n,b.jpg\nsky,c.jpg\n',
        "image,tags\nb.jpg\na.jpg,sky,bank card\nc.jpg,sky\n",
        "image,label\na.jpg,sky\na.jpg,bank card\nb.jpg,\nc.jpg,sky\n",
        "image\tlabels\na.jpg\t['sky', 'bank card']\nb.jpg\t[]\nc.jpg\t['sky']\n",
        "image,tags\na.jpg,sky bank_card\nb.jpg,\nc.jpg,sky\n",
    ],
)
def test_tag_columns(write, text):
    assert read(write(text), "album", ("Sky", "BankCard")) == {"a.jpg": [1, 1], "b.jpg": [0, 0], "c.jpg": [1, 0]}


@pytest.mark.parametrize("text", ["a.jpg 2\nb.jpg 0\n", "image,label\na.jpg,2\nb.jpg,0\n"])
def test_a_label_by_its_index(write, text):
    assert read(write(text), "album", ("A", "B", "C")) == {"a.jpg": [0, 0, 1], "b.jpg": [1, 0, 0]}


@given(st.data(), st.sampled_from("\t;,|"), st.sampled_from(["age", "album"]), st.integers(1, 6))
def test_empty_cells_extra_columns_and_column_order_change_no_value(tmp_path, data, separator, task, count):
    def column(cells):
        return data.draw(st.lists(cells, min_size=count, max_size=count))

    wanted = (
        {"age": st.integers(0, 99), "sigma": st.integers(0, 9)}
        if task == "age"
        else dict.fromkeys(("Sky", "Sea"), st.integers(-1, 1))
    )
    values, names = {key: column(cells) for key, cells in wanted.items()}, [f"{row}.jpg" for row in range(count)]
    extras = data.draw(st.lists(st.sampled_from(["", "id", "name", "gender", "note", "real_age"]), unique=True))
    columns = [(key, column(st.sampled_from(["", "", "0", "1", "47", "Ann"]))) for key in extras]
    columns = data.draw(
        st.permutations([*columns, *values.items(), (data.draw(st.sampled_from(["image", "scan"])), names)])
    )
    rows = zip(*([key, *map(str, cells)] for key, cells in columns), strict=True)
    (tmp_path / "list").write_text("\n".join(map(separator.join, rows)))
    found = read(tmp_path / "list", task, tuple(wanted) if task == "album" else None)
    assert found == {name: [cells[row] for cells in values.values()] for row, name in enumerate(names)}


def test_a_written_list_reads_back_and_holds_no_formula(tmp_path):
    labels, names = ("=1+1", "Sea, calm"), ["=cmd.jpg", "# a; b.jpg"]
    samples = [Sample(name, tmp_path, tmp_path, target=np.int8([flag, -1])) for flag, name in enumerate(names)]
    write_list(tmp_path / "list.csv", TASKS["album"], samples, labels)
    assert not re.search(r"(?m)(^|,)=", (tmp_path / "list.csv").read_text())
    found, named = read_source(tmp_path / "list.csv", TASKS["album"], Problems())
    assert (named, [(one.path, one.target.tolist()) for one in found]) == (
        labels,
        [(one.path, one.target.tolist()) for one in samples],
    )


def test_a_list_of_one_label_is_not_scored_as_ages(write):
    predictions = write("a.jpg;0.9\nb.jpg;0.2\n", "predictions.txt")
    assert score(predictions, write("image,Sky\na.jpg,1\nb.jpg,0\n"))[1]["mAP"] == 1
    assert score(predictions, write("a.jpg 1\nb.jpg 0\n"), ("Sky",))[1]["mAP"] == 1
    with pytest.raises(ListError, match="--task"):
        score(predictions, write("a.jpg 7\nb.jpg 3\n"))
    assert score(predictions, write("a.jpg 7\nb.jpg 3\n"), None, "age")[1]["mae"] == pytest.approx(4.45)


def test_epsilon_and_soft_labels():
    assert epsilon_error(np.array([2.0, 0.4, 0.6]), np.array([2.0, 0, 0])) == pytest.approx((2 - np.exp(-0.5)) / 3)
    wide, unknown, exact, old = soft_labels(np.array([[50, 6], [50, np.nan], [50, 0], [116, 0]]))
    assert [np.sqrt(row @ (np.arange(101) - 50) ** 2) for row in (wide, unknown)] == pytest.approx([6, 2.5], abs=0.01)
    assert (exact.argmax(), old.argmax()) == (50, 100)


def test_album_metrics_leave_out_unknowns_and_untrained_labels():
    targets, scores = np.array([[1, 0], [0, 0], [1, 0], [-1, 0]]), np.array([[0.9, 1], [0.6, 1], [0.3, 1], [0.99, 1]])
    assert TASKS["album"].choose_thresholds(scores, targets, targets)[1] is None
    metrics = TASKS["album"].metrics(scores, targets, ("A", "B"), (0.5, None))
    assert (metrics["mAP"], metrics["hamming_loss"]) == pytest.approx((5 / 6, 2 / 3))
    assert (metrics["labels"]["A"]["confusion"], metrics["untrained"]) == ({"tp": 1, "fp": 1, "fn": 1, "tn": 0}, ["B"])


def test_predictions_are_matched_by_file_name(write):
    truth = write("x/a.jpg;30;2\ny/b.jpg;40;2\n", "truth.csv")
    for text in ("b.jpg;44\nother/a.jpg;32\nextra.jpg;1\n", "x/a.jpg 30 32\ny/b.jpg 40 44\n"):
        assert score(write(text), truth)[1]["mae"] == 3
    for text, message in (
        ("a.jpg;30\n", "truth.csv:2: y/b.jpg has no prediction"),
        ("a.jpg;31;3\nb.jpg;4;3\n", "truth"),
    ):
        with pytest.raises(ListError, match=message):
            score(write(text), truth)
    with pytest.raises(ListError, match="of its own"):
        score(write("a.jpg;30\n"), write("x/a.jpg 30\ny/a.jpg 40\n", "twins.txt"))


def test_all_problems_come_together_before_training(write, tmp_path):
    lists = ["--train", write("gone.jpg 3\ntext.jpg 4\nb.jpg 200\n", "t.txt"), "--valid", write("c.jpg old\n", "v.txt")]
    write("hello", "text.jpg")
    message = run("edge-train", "age", *lists, "--out", tmp_path / "out", status=1).stderr
    assert all(place in message for place in ("t.txt:1: gone.jpg", "t.txt:2: text.jpg", "t.txt:3: the age", "v.txt:1:"))
    assert not (tmp_path / "out").exists()


def test_the_published_lists(real_data, write):
    assert all(len(row) == 2 for path in (real_data / "age-lists").iterdir() for row in read(path, "age").values())
    truth = real_data / "age-lists/lap2015_Reference.csv"
    constant = write("".join(f"{name};28\n" for name in read(truth, "age")))
    (metrics,) = json_lines("edge-train", "score", constant, "--truth", truth)
    assert (round(metrics["mae"], 4), round(metrics["epsilon"], 6), metrics["count"]) == (9.3204, 0.634872, 1136)
