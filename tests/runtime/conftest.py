import pytest

from edge_runtime import Analyzer
from support.colour_bundle import make_bundle


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return make_bundle(tmp_path_factory.mktemp("colours") / "bundle")


@pytest.fixture(scope="session")
def analyzer(bundle):
    return Analyzer(bundle, threads=2)
