import json
import shutil

import pytest

from edge_runtime import Analyzer, BundleError
from support.colour_bundle import make_bundle
from support.commands import run

DAMAGE = {
    "missing": lambda path: path.unlink(),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "changed": lambda path: path.write_bytes(path.read_bytes().replace(b"l", b"m", 1)),
}


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "copy")


@pytest.mark.parametrize("name", ["album.float.onnx", "age.self-test.npz", "manifest.json"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_refused_by_the_files_name(copy, name, damage):
    DAMAGE[damage](copy / name)
    with pytest.raises(BundleError, match=name):
        Analyzer(copy)


@pytest.mark.parametrize(("change", "message"), [({"version": 99}, "newer"), ({"detector": "x"}, "changed")])
def test_an_edited_or_newer_manifest_is_refused(copy, change, message):
    manifest = copy / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(BundleError, match=message):
        Analyzer(copy)


def test_optional_files_may_be_left_out(copy):
    shutil.rmtree(copy / "report")
    assert "pass" in run("edge-run", "check", "--bundle", copy).stdout


def test_the_self_test_fails_on_other_answers(tmp_path):
    assert "FAIL" in run("edge-run", "check", "--bundle", make_bundle(tmp_path, self_test_shift=0.01), status=1).stdout
