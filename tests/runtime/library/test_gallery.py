import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from edge_runtime import Analyzer
from edge_runtime.library import GalleryCounts, LibraryError, scan, write_gallery
from support.colour_bundle import make_bundle, photo
from support.commands import program, run

MARKUP = "<img src=x onerror=alert(1)>\"'&"


def test_the_gallery_is_private_incremental_and_free_of_metadata(analyzer, photos, index):
    photo(photos / "noted.jpg", "white", "2019:01:01 00:00:00", comment=b"secret")
    scan(analyzer, photos, index)
    run("edge-run", "gallery", "--index", index, "--out", site := photos / "site")
    assert all(path.stat().st_mode & 0o077 == 0 for path in (site, *site.rglob("*")))
    pictures = [Image.open(path) for path in site.rglob("*.jpg")]
    assert len(pictures) == 8
    assert not any(picture.getexif() or "comment" in picture.info for picture in pictures)

    written = {path: path.stat().st_mtime_ns for path in site.rglob("*.*")}
    assert scan(analyzer, photos, index).processed == 0
    assert write_gallery(index, site) == GalleryCounts(photos=4)
    assert {path: path.stat().st_mtime_ns for path in site.rglob("*.*")} == written

    photo(photos / "noted.jpg", "cyan")
    scan(analyzer, photos, index)
    assert write_gallery(index, site) == GalleryCounts(photos=4, rendered=1, removed=1)
    assert len(list(site.rglob("*.jpg"))) == 8


def test_a_folder_with_other_files_is_refused(analyzer, photos, index):
    scan(analyzer, photos, index)
    with pytest.raises(LibraryError, match="not a gallery"):
        write_gallery(index, photos)


@pytest.mark.parametrize("width", [1280, 360])
def test_in_a_browser(photos, index, tmp_path, width):
    photo(photos / f"{MARKUP}.jpg", "magenta", "2022:01:01 00:00:00")
    for number in range(300):
        photo(photos / f"more/{number}.png", (0, 255, 0), size=(20 + number, 20))
    scan(Analyzer(make_bundle(tmp_path / "odd", labels=(MARKUP, "Green", "Blue", "U"))), photos, index)
    write_gallery(index, site := tmp_path / "site")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.set_viewport_size({"width": width, "height": 700})
        requests, trouble = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("pageerror", "dialog", "requestfailed", "console"):
            page.on(event, lambda what: trouble.append(what))
        page.goto((site / "index.html").as_uri())
        tiles = page.locator("#grid button")
        expect(page.locator("#count")).to_have_text("304 photos")
        assert tiles.count() < 304
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.locator("#more").scroll_into_view_if_needed()
        expect(page.locator("#photo-200")).to_be_attached()

        album = page.locator("#albums button", has_text=MARKUP)
        expect(album).to_contain_text("3 photos")
        album.press("Enter")
        expect(tiles).to_have_count(3)
        tiles.first.press("Enter")
        expect(page.locator("#name")).to_have_text(f"{MARKUP}.jpg")
        expect(page.locator("#scores")).to_contain_text(MARKUP)
        expect(page.locator("#large")).to_have_js_property("naturalWidth", 64)
        page.keyboard.press("ArrowRight")
        expect(page.locator("#name")).to_have_text("yellow.jpg")
        page.keyboard.press("Escape")
        expect(page.locator("#photo-1")).to_be_focused()
        page.keyboard.press("ArrowDown")
        expect(page.locator("#photo-2")).to_be_focused()

        page.locator("[name=until]").fill("2020-12-31")
        expect(tiles).to_have_count(1)
        assert all(url.startswith((site.as_uri(), "data:")) for url in requests)
        assert [what for what in trouble if "ABORTED" not in str(getattr(what, "failure", ""))] == []
