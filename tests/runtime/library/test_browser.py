"""The gallery in Chromium, at a desktop's size and a phone's."""

import json
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import permutations

import pytest
from playwright.sync_api import expect, sync_playwright

from edge_runtime import Analyzer
from edge_runtime.library import scan, write_gallery
from edge_runtime.library.index import writing
from support.colour_bundle import make_bundle, photo
from support.commands import program

MARKUP = "<img src=x onerror=alert(1)>\"'&"
FACES = [[0, 170, 30, 30], [270, 170, 30, 30], [100, 40, 30, 30], [100, 72, 30, 30]]
SWIPE = """([across, down]) => {
  const stage = document.getElementById("stage");
  const at = (x, y) => [new Touch({ identifier: 1, target: stage, clientX: x, clientY: y })];
  stage.dispatchEvent(new TouchEvent("touchstart", { touches: at(200, 100) }));
  stage.dispatchEvent(new TouchEvent("touchend", { changedTouches: at(200 + across, 100 + down) }));
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    photos = (folder := tmp_path_factory.mktemp("browser")) / "photos"
    photo(photos / f"{MARKUP}.jpg", "magenta", "2022:01:01 00:00:00", size=(300, 200))
    photo(photos / "trip/yellow.jpg", "yellow", "2021:12:31 23:59:59")
    photo(photos / "red.jpg", "red", "2020:05:17 10:00:00")
    photo(photos / "trip/day 2/Zoe\u0308 #1.png", (0, 0, 150))
    for number in range(300):
        photo(photos / f"more/{number:03}.png", (0, 255, 0), size=(20 + number, 20))
    scan(Analyzer(make_bundle(folder / "odd", labels=(MARKUP, "Green", "Blue", "U"))), photos, folder / "index.db")
    with writing(folder / "index.db") as database:
        faces = json.dumps([{"box": box, "age": 9.6 + 20 * at, "std": 3} for at, box in enumerate(FACES)])
        database.execute("UPDATE photos SET faces = ? WHERE width = 300 AND height = 200", [faces])
    write_gallery(folder / "index.db", folder / "site")
    return folder / "site"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture(params=[1280, 360])
def page(browser, site, request):
    expect.set_options(timeout=20_000)
    page, trouble = browser.new_page(viewport={"width": request.param, "height": 700}, has_touch=True), []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on(
        "request",
        lambda sent: sent.url.startswith((site.as_uri(), "data:", "http://127.0.0.1")) or trouble.append(sent),
    )
    page.goto((site / "index.html").as_uri())
    expect(page.locator("#count")).to_have_text("304 photos")
    yield page
    page.close()
    assert trouble == []


def field(page, name):
    if not (found := page.locator(f"[name={name}]")).is_visible():
        page.click("#toggle")
    return found


def album(page, label):
    return page.locator("#albums div", has_text=label)


def shows(page, count, logic=""):
    expect(page.locator("#count")).to_have_text(f"{count} photo{'s' * (count != 1)}")
    expect(page.locator("#logic")).to_contain_text(logic)


def test_albums_combine_and_stay_where_they_are(page):
    places = [one.bounding_box() for one in page.locator("#albums div").all()]
    album(page, MARKUP).locator(".include").click()
    shows(page, 3, MARKUP)
    assert [one.bounding_box() for one in page.locator("#albums div").all()] == places
    album(page, "Blue").locator(".include").click()
    shows(page, 1, f"{MARKUP} and Blue")
    field(page, "match").select_option("any")
    shows(page, 4, f"{MARKUP} or Blue")
    album(page, "Green").locator(".exclude").click()
    shows(page, 3, " or Blue) and not Green")
    field(page, "score").fill("90")
    shows(page, 2, "scores from 90%")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    page.click("#clear")
    shows(page, 304)


def test_names_folders_ages_and_dates(page):
    field(page, "name").press_sequentially("zoë TRIP")
    shows(page, 1)
    page.go_back()
    expect(field(page, "name")).to_have_value("")
    field(page, "folder").select_option("trip")
    shows(page, 2, "in trip")
    entries = page.evaluate("history.length")
    field(page, "since").press_sequentially("01012021")
    shows(page, 1, "from 2021-01-01")
    assert page.evaluate("history.length") == entries + 1
    expect(page.locator("#notice")).to_have_text("(1 undated photo left out)")
    page.go_back()
    expect(field(page, "since")).to_have_value("")
    page.click("#clear")
    field(page, "oldest").fill("9.8")
    shows(page, 1, "estimated age to 9.8")


def test_a_photo_has_an_address_and_the_place_is_kept(page):
    album(page, "Green").locator(".include").click()
    assert page.locator("#grid button").count() < 150
    page.evaluate("scrollTo(0, document.documentElement.scrollHeight)")
    expect(page.locator("[name=name]")).to_be_in_viewport()
    page.click("#photo-298")
    place = page.evaluate("scrollY")
    expect(page.locator("#position")).to_have_text("299 of 301")
    page.keyboard.press("ArrowRight")
    page.reload()
    expect(page.locator("#name")).to_have_text("298.png")
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    shows(page, 301, "Green")
    assert page.evaluate("scrollY") == place
    page.reload()
    page.click("#photo-299")
    page.click("#close")
    expect(page.locator("#photo-299")).to_be_focused()
    assert page.evaluate("scrollY") == place
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(page.locator("#photo-298")).to_be_focused()


def test_the_viewer(page, site):
    page.click("#photo-0")
    expect(page.locator("#name")).to_have_text(f"{MARKUP}.jpg")
    expect(page.locator("#scores")).to_contain_text(MARKUP)
    expect(page.locator("#ages")).to_contain_text("Estimated")
    assert (
        page.locator("#original").evaluate("link => decodeURIComponent(link.pathname)")
        == f"{site.parent}/photos/{MARKUP}.jpg"
    )
    expect(page.locator("#boxes span").first).to_be_visible()
    edges = "found => found.map(one => one.getBoundingClientRect().toJSON())"
    (frame,), boxes, labels = (
        page.locator(part).evaluate_all(edges) for part in ("#frame", "#boxes div", "#boxes span")
    )
    for label in labels:
        assert all(
            sign * (label[side] - frame[side]) > -1
            for side, sign in {"left": 1, "top": 1, "right": -1, "bottom": -1}.items()
        )
    for label, box in ((labels[one], boxes[other]) for one, other in permutations(range(4), 2)):
        assert (
            max(
                label["left"] - box["right"],
                box["left"] - label["right"],
                label["top"] - box["bottom"],
                box["top"] - label["bottom"],
            )
            > -1
        )
    page.uncheck("#show-boxes")
    expect(page.locator("#boxes")).to_be_hidden()
    for swipe, position in (((-80, 200), 1), ((-80, 10), 2), ((80, 0), 1)):
        page.evaluate(SWIPE, swipe)
        expect(page.locator("#position")).to_have_text(f"{position} of 304")


def test_slow_and_failed_requests(page, site):
    refused, flowing = set(), threading.Event()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if (path := self.path.partition("?")[0]).startswith(
                ("/large", "/details", "/thumbnails")
            ) and path not in refused:
                refused.add(path)
                return self.send_error(503)
            if path.startswith("/large"):
                flowing.wait(30)
            return super().do_GET()

        def log_message(self, *_):
            pass

    flowing.set()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=os.fspath(site))) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/index.html")
        expect(page.locator("#photo-0 img")).to_have_js_property("naturalWidth", 300)
        page.click("#photo-0")
        expect(page.locator("#boxes span").first).to_be_visible()
        flowing.clear()
        page.click("#next")
        expect(page.locator("#name")).to_have_text("yellow.jpg")
        assert 300 not in page.locator("#picture img").evaluate_all("found => found.map(one => one.naturalWidth)")
        expect(page.locator("#boxes")).to_be_hidden()
        flowing.set()
        expect(page.locator("#large")).to_have_js_property("naturalWidth", 64)
        server.shutdown()
