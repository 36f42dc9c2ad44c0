"""Where the face detector comes from."""

import hashlib

import pytest

from edge_export.bundling.assembly import Assembly
from edge_runtime import EdgeError
from edge_runtime.bundle import Bundle
from edge_train.models import face_detector
from edge_train.models.hub import DownloadError


@pytest.fixture
def assembly(tmp_path):
    (tmp_path / "new").mkdir()
    return Assembly(tmp_path / "new")


@pytest.fixture
def previous(tmp_path):
    (folder := tmp_path / "old").mkdir()
    for name in ("face-detector.onnx", "face-detector.LICENSE"):
        (folder / name).write_text(name)
    Bundle.seal(folder, {}, "face-detector.onnx", {})
    return folder


@pytest.fixture
def hub(monkeypatch):
    """The files that Hugging Face has."""
    files = {}

    def download(_repository, name, remedy):
        if name not in files:
            raise DownloadError(f"cannot get {name}. {remedy}")
        return files[name]

    monkeypatch.setattr(face_detector, "download", download)
    return files


def test_the_users_file_and_the_published_one_come_before_the_previous_bundles(
    assembly, previous, hub, yunet, monkeypatch
):
    assembly.add_detector(yunet, previous)
    own = assembly.detector.read_bytes()
    assert len(own) > 200_000
    assert (yunet.parent / "LICENSE").read_text() in (assembly.folder / "face-detector.LICENSE").read_text()
    assembly.detector.unlink()
    hub[face_detector.FILE] = yunet
    monkeypatch.setattr(face_detector, "SHA256", hashlib.sha256(yunet.read_bytes()).hexdigest())
    assembly.add_detector(None, previous)
    assert assembly.detector.read_bytes() == own


@pytest.mark.parametrize("is_tampered_with", [False, True])
def test_offline_or_with_a_wrong_hash_the_previous_bundles_is_kept(assembly, previous, hub, is_tampered_with):
    if is_tampered_with:
        hub[face_detector.FILE] = previous / "manifest.json"
    assembly.add_detector(None, previous)
    assert assembly.detector.read_text() == "face-detector.onnx"


def test_with_none_the_bundle_is_for_crops(assembly, previous, hub, caplog):
    (previous / "face-detector.onnx").write_text("damaged")
    assembly.add_detector(None, previous)
    assert assembly.detector is None
    assert "only with --crops" in caplog.text


def test_another_file_is_refused(assembly, previous):
    with pytest.raises(EdgeError, match="not a YuNet"):
        assembly.add_detector(previous / "manifest.json", previous)
