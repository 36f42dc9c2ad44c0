import numpy as np
import pytest
from PIL import Image

from edge_runtime.errors import EdgeError
from edge_train.data.documents.generation import extend_list
from edge_train.data.documents.scenes import photographed
from edge_train.data.samples import targets_of
from edge_train.data.sources import read_source
from edge_train.data.tables import Problems
from edge_train.tasks import TASKS
from support.commands import run


@pytest.fixture
def photos(tmp_path):
    for name, colour in (("a, b.jpg", "blue"), ("receipt.png", "white")):
        Image.new("RGB", (320, 240), colour).save(tmp_path / name)
    rows = ["image;Sky;Dog;bill;Bank card;CERTIFICATE;Screenshot", "a, b.jpg;1;0;0;0;0;0", "receipt.png;0;0;1;0;0;0"]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    return tmp_path / "list.csv"


def test_the_new_list_has_the_old_rows_and_each_kind_under_the_users_labels(photos, tmp_path):
    run("edge-train", "documents", photos, "--count", "24", "--out", tmp_path / "out")
    samples, labels = read_source(tmp_path / "out/list.txt", TASKS["album"], problems := Problems())
    problems.raise_any()
    assert labels == ("Sky", "Dog", "bill", "Bank card", "CERTIFICATE", "Screenshot")
    assert samples[0].path.samefile(tmp_path / "a, b.jpg")
    targets = targets_of(samples[2:])
    assert targets[:, 2:].sum(axis=0).tolist() == [4, 4, 4, 4]
    assert (targets[:, :2] == (-1, 0)).all()
    assert all(("card" in sample.name) == sample.target[3] for sample in samples[2:])
    assert len({sample.path.read_bytes() for sample in samples}) == 26
    extend_list(photos, TASKS["album"], None, None, 2, tmp_path / "again", 0)
    assert (tmp_path / "again" / samples[3].name).read_bytes() == samples[3].path.read_bytes()


def test_a_used_folder_and_labels_without_documents_are_refused(photos, tmp_path):
    with pytest.raises(EdgeError, match="has files in it"):
        extend_list(photos, TASKS["album"], None, None, 1, tmp_path, 0)
    with pytest.raises(EdgeError, match="none of the labels"):
        extend_list(photos, TASKS["album"], ("Sky", "Dog"), None, 1, tmp_path / "out", 0)


@pytest.mark.parametrize("seed", range(8))
def test_a_photographed_document_covers_the_middle_and_leaves_background(seed):
    document, background = Image.new("RGB", (400, 300), "red"), Image.new("RGB", (256, 256), "blue")
    scene = np.asarray(photographed(document, background, np.random.default_rng(seed)))
    shows_document = scene[..., 0] > scene[..., 2]
    assert shows_document[len(scene) // 2, scene.shape[1] // 2]
    assert 0.15 < shows_document.mean() < 0.99
