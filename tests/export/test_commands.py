"""What edge-export and edge-parity print, and what their options leave in a bundle."""

import json
import shutil

import pytest

from edge_export.gate.samples import write_demo
from edge_runtime.bundle import Bundle
from support.commands import run

CHANGED = "tag_flips=0.5 (default 0.06)"


@pytest.fixture(scope="module")
def release(trained, tmp_path_factory):
    """The bundle of a float export with ten more photos and every option that leaves a trace, and the command."""
    folder = tmp_path_factory.mktemp("release")
    (folder / "more").mkdir()
    for number in range(10):
        shutil.copy(trained["age"] / f"img/train {number}.jpg", folder / "more")
    options = ["--release", "spring <1>", "--terms", "Ours alone.", "--limit", "tag_flips=0.5", "--verbose"]
    done = run("edge-export", trained["album"] / "checkpoint", "--data", "more", *options, cwd=folder)
    return folder / "bundle", done


def verdict_of(bundle):
    (verdict,) = json.loads((bundle / "report/parity.json").read_text())["models"]
    return verdict


def test_a_changed_limit_is_in_the_manifest_the_verdict_and_the_report(release):
    bundle, done = release
    assert Bundle.open(bundle).model("album").changed_limits == {"tag_flips": 0.5}
    assert done.stderr.splitlines()[-1] == f"The gate passed, with changed limits: {CHANGED}. Published bundle."
    assert verdict_of(bundle)["changed_limits"] == {"tag_flips": 0.5}
    assert CHANGED in (bundle / "report/parity.html").read_text().partition('class="cards"')[0]


def test_the_release_and_the_terms_reach_the_device_and_the_report(release, album):
    bundle, _ = release
    assert run("edge-run", "check", "--bundle", bundle).stdout.splitlines()[2:] == [
        "album, release: spring <1>",
        f"album, terms: {album.terms} Ours alone.",
        f"album, changed limits: {CHANGED}",
    ]
    page = (bundle / "report/parity.html").read_text()
    assert "spring &lt;1&gt;" in page
    assert "Ours alone." in page


def test_verbose_prints_every_check(release):
    bundle, done = release
    rows = [line for line in done.stdout.splitlines() if "≤" in line or "≥" in line]
    for check, row in zip(verdict_of(bundle)["checks"], rows, strict=True):
        assert all(check[key] in row for key in ("comparison", "measure", "figure", "measured_on", "result"))


def test_unlabelled_data_keeps_the_accuracy_check(release):
    verdict = verdict_of(release[0])
    on = {check["measure"]: check["measured_on"] for check in verdict["checks"]}
    photos = verdict["photos"]  # A few toy textures are so alike that they count as one photo.
    assert verdict["pictures"] == 74
    assert (on["flipped tags"], on["mAP drop"]) == (f"{photos} photos", f"{photos - 10} labelled photos")


def test_a_failure_prints_only_what_failed_and_ends_with_what_to_do(trained, exported, tmp_path):
    data = ["--data", trained["album"] / "valid.txt", "--data", trained["age"] / "valid.txt"]
    limits = ["--limit", "mae_under_constant=2", "--limit", "tag_flips=0.5"]
    done = run("edge-parity", exported, *data, *limits, "--report", tmp_path, status=1)
    assert done.stdout.splitlines()[:2] == ["album: passed", "age: FAILED"]
    rows = [line for line in done.stdout.splitlines() if "≤" in line or "≥" in line]
    assert len(rows) == 3
    assert all("share of MAE saved" in row and "FAIL" in row for row in rows)
    *_, headline, advice = done.stderr.splitlines()
    assert headline.startswith("The gate FAILED, with changed limits")
    assert advice.startswith("The model hardly tells these photos apart. Check that")
    page = (tmp_path / "parity.html").read_text()
    assert "do not ship" in page
    assert "can be shipped" not in page


def test_the_demo_prints_at_most_40_lines(starters_export):
    bundle, done = starters_export
    write_demo(bundle.parent / "demo")
    commands = [["tag", "demo/photos"], ["age", "--crops", "demo/face.jpg"]]
    if (bundle / "face-detector.onnx").exists():
        commands.append(["age", "demo/photos/astronaut.jpg"])
    runs = [done, *(run("edge-run", *command, cwd=bundle.parent) for command in commands)]
    printed = "".join(one.stdout + one.stderr for one in runs)
    echoed_by_make = 4
    assert len(printed.splitlines()) + echoed_by_make <= 40, printed
