import pytest

from support.commands import run


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    """Both toy models, in every precision, by the command."""
    out = tmp_path_factory.mktemp("export") / "bundle"
    checkpoints = [folder / "checkpoint" for folder in trained.values()]
    run("edge-export", *checkpoints, "--quantize", "int8", "--quantize", "fp16", "--out", out)
    return out
