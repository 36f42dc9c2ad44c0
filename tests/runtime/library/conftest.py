import pytest

from support.colour_bundle import photo


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    photo(folder / "red.jpg", "red", "2020:05:17 10:00:00")
    photo(folder / "trip/yellow.jpg", "yellow", "2021:12:31 23:59:59")
    photo(folder / "trip/blue.png", (0, 0, 150))
    return folder


@pytest.fixture
def index(tmp_path):
    return tmp_path / "index.db"
