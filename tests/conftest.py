import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import edge_train  # noqa: F401 - Before any test loads Paddle or ONNX Runtime.
from support.commands import run
from support.toy_data import make_lists, training_arguments

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Features are cached apart from the user's. Downloads are not."""
    with pytest.MonkeyPatch.context() as patch:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(usual)))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("EDGE_ALBUM_DATA"):
        pytest.skip("EDGE_ALBUM_DATA does not name the real data")
    return Path(os.environ["EDGE_ALBUM_DATA"]).resolve()


@pytest.fixture(scope="session")
def yunet(real_data):
    return real_data / "face-detector/face_detection_yunet_2023mar.onnx"


@pytest.fixture(scope="session")
def starter_bundle():
    """The starter models as int8, with the face detector."""
    if not os.environ.get("EDGE_ALBUM_BUNDLE"):
        pytest.skip("EDGE_ALBUM_BUNDLE does not name an export of the starter models")
    return Path(os.environ["EDGE_ALBUM_BUNDLE"]).resolve()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """For each task, a folder with toy lists and the checkpoint that edge-train makes of them."""
    folders = {}
    for task, epochs in (("album", 8), ("age", 10)):
        folders[task] = folder = make_lists(tmp_path_factory.mktemp(task), task)
        run("edge-train", *training_arguments(folder, task, epochs), "--out", folder / "checkpoint")
    return folders
