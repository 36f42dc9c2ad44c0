import csv
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from edge_export import export, parity
from edge_runtime.errors import EdgeError
from edge_train.data.lists import write_list
from edge_train.data.sources import read_source
from edge_train.data.tables import Problems
from support.commands import run


@pytest.fixture(scope="module")
def release(album, tmp_path_factory):
    """Bundles with the labels in another order, and with these thresholds."""

    def make(thresholds):
        weights = album.weights | {
            name: album.weights[name][..., ::-1] for name in ("classifier.weight", "classifier.bias")
        }
        model = replace(album, labels=album.labels[::-1], thresholds=thresholds[::-1], weights=weights)
        out = tmp_path_factory.mktemp("release") / "bundle"
        # Its lists have no header, and give the labels in the old order.
        assert export(replace(model, lists=None), out=out, data=album.lists.valid.parent / "img").passed
        return out

    return make


def test_the_same_accuracy_passes_by_label_name(album, release, exported, tmp_path):
    new, named = release(album.thresholds), tmp_path / "named.csv"
    write_list(named, album.task, read_source(album.lists.valid, album.task, Problems(), album.labels)[0], album.labels)
    assert parity(exported, baseline=new, data=named).passed
    lost = parity(new, baseline=exported, data=album.lists.valid).verdicts[1]
    assert [check.measure for check in lost.checks if check.failed] == ["models lost"]
    with pytest.raises(EdgeError, match="needs more labelled pictures"):
        parity(exported, baseline=new, data=album.lists.valid.parent / "img")


def test_a_label_that_got_worse_or_went_fails_and_the_changes_are_listed(album, release, exported, tmp_path):
    new = release((1.1, None, *album.thresholds[2:]))
    done = run("edge-parity", new, "--baseline", exported, "--data", album.lists.valid, "--report", tmp_path, status=1)
    failed = [line for line in done.stdout.splitlines() if "FAIL" in line]
    assert any("F1 drop of Red" in line for line in failed)
    assert any("labels lost" in line and "Green" in line for line in failed)
    assert not any("Blue" in line for line in failed)
    changes = list(csv.DictReader((tmp_path / "changes.csv").read_text().splitlines()))
    assert sum("loses Red" in row["change"] for row in changes) > 20
    assert "loses Red" in (tmp_path / "disagreements.html").read_text()
    case = ElementTree.parse(tmp_path / "parity.xml").find(".//testcase[@name='new against baseline: F1 drop of Red']")
    assert float(case.find("properties/property[@name='value']").get("value")) > 0.9
