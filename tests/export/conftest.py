import os
from pathlib import Path

import pytest

from edge_train import Checkpoint
from support.commands import run


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    """Both toy models, in every precision, by the command."""
    out = tmp_path_factory.mktemp("export") / "bundle"
    checkpoints = [folder / "checkpoint" for folder in trained.values()]
    run("edge-export", *checkpoints, "--quantize", "int8", "--quantize", "fp16", "--out", out)
    return out


@pytest.fixture(scope="session")
def album(trained):
    return Checkpoint.load(trained["album"] / "checkpoint")


@pytest.fixture(scope="session")
def starters_export(tmp_path_factory):
    """The demo's first command: its bundle, and what it printed."""
    folder = tmp_path_factory.mktemp("starters")
    return folder / "bundle", run("edge-export", "--quantize", "int8", cwd=folder)


@pytest.fixture(scope="session")
def plain_starters(request):
    """The starters in int8, as they export with no data."""
    if os.environ.get("EDGE_ALBUM_BUNDLE"):
        return Path(os.environ["EDGE_ALBUM_BUNDLE"]).resolve()
    return request.getfixturevalue("starters_export")[0]
