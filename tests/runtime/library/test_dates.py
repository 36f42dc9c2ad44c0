"""Dates that lack a day, and those in Google Takeout's JSON."""

import json
import unicodedata
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge_runtime.library import Query, dates, scan, search
from edge_runtime.library.companions import Listing
from edge_runtime.library.embedded import Embedded
from edge_runtime.library.rdf import RDF
from support.colour_bundle import photo

META = ".supplemental-metadata"
LONG = "Screenshot_20190407-183015_Samsung Internet Beta"


@pytest.mark.parametrize(
    ("written", "taken"),
    [
        ("1975:06", "1975-06-01"),
        ("1975", "1975-01-01"),
        ("1975:06:00 00:00:00", "1975-06-01"),
        ("1975:00:00 00:00:00", "1975-01-01"),
        ("1975:06:     :  :  ", "1975-06-01"),
        ("1975:06:   12:30:00", "1975-06-01"),
        ("1975:  :     :  :  ", "1975-01-01"),
        ("1975:13", "2020-10-18"),
        ("0000:00:00 00:00:00", "2020-10-18"),
        ("2020:10", "2020-10-18"),
    ],
)
def test_a_date_without_a_day_beats_the_day_of_scanning(analyzer, tmp_path, index, written, taken):
    (exif := Image.Exif()).get_ifd(0x8769)[0x9004] = "2020:10:18 00:00:00"
    scan(analyzer, photo(tmp_path / "slides/a.jpg", "red", written, exif=exif).parent, index)
    assert [one.taken for one in search(index, Query(since=taken[:4], until=taken[:7]))] == [f"{taken}T00:00:00"]


@pytest.mark.parametrize(("written", "taken"), [("1975-06", "1975-06-01T00:00:00"), ("2020", "2020-05-17T10:00:00")])
def test_a_sidecars_month_or_year_overrules_only_a_date_outside_it(analyzer, photos, index, written, taken):
    value = f'xmlns:p="http://ns.adobe.com/photoshop/1.0/" p:DateCreated="{written}"'
    (photos / "red.jpg.xmp").write_text(f'<r:RDF xmlns:r="{RDF}"><r:Description {value}/></r:RDF>')
    scan(analyzer, photos, index)
    assert next(search(index, Query(name="red.jpg"))).taken == taken


@given(st.text("0123456789:- T\0", max_size=20) | st.from_regex(r"19\d\d(:[ \d]{2}){0,2}", fullmatch=True))
def test_any_text_gives_a_whole_date_or_none(text):
    (image := Image.new("L", (1, 1))).getexif().get_ifd(0x8769)[0x9003] = text
    taken = dates.taken(Path("a.jpg"), [], Embedded(image, b""))
    assert taken is None or datetime.fromisoformat(taken).isoformat() == taken


@pytest.mark.parametrize(
    ("name", "its_json"),
    [
        ("plage-modifié.jpg", f"plage.jpg{META}.json"),
        (unicodedata.normalize("NFD", "été-modifié.jpg"), "été.jpg.json"),
        ("海-編集済み.jpg", "海.jpg.json"),
        ("playa-ha editado.jpg", "playa.jpg.json"),
        ("IMG_1-imehaririwa.jpg", "IMG_1.jpg.json"),
        ("IMG_1(1)-edited.jpg", f"IMG_1.jpg{META}(1).json"),
        ("IMG_1-bearbeitet(1).jpg", "IMG_1.jpg(1).json"),
        ("IMG_1 (1)-edited.jpg", "IMG_1 (1).jpg.json"),
        ("IMG_1-edited.jpg", "IMG_1.HEIC.json"),
        ("IMG_1(1).jpg", "IMG_1.JPG(1).json"),
        ("🎂" * 12 + ".jpg", "🎂" * 12 + ".jpg.supplemental-meta.json"),
        ("a" + "🎂" * 23 + ".jpg", "a" + "🎂" * 22 + "_.json"),
        (f"{LONG[:47]}.jpg", f"{LONG[:46]}.json"),
        ("x" * 43 + "-edi.jpg", "x" * 43 + ".jp.json"),
        ("Peanuts.jpg", f"Peanuts{META}.json"),
        ("Peanuts(2).jpg", "Peanuts(2).json"),
        ("IMG_1.MP4", f"IMG_1.HEIC{META}.json"),
        ("IMG_1(1).MOV", "IMG_1.JPG(1).json"),
    ],
)
def test_takeouts_json_is_found(name, its_json):
    assert Listing([name, its_json, "metadata.json", "IMG_10.jpg.json"]).companions(name) == [its_json]


@pytest.mark.parametrize(
    ("name", "another"),
    [
        ("IMG_1(1).jpg", "IMG_1.jpg.json"),
        ("IMG_1(1)-edited.jpg", "IMG_1.jpg.json"),
        ("IMG_1-2.jpg", "IMG_1.jpg.json"),
        ("beach-sunset.jpg", "beach.jpg.json"),
        ("IMG_1.png", "IMG_1.jpg.json"),
        ("IMG_1.jpg", "IMG_1.mp4.json"),
    ],
)
def test_another_photos_json_is_not_taken(name, another):
    assert Listing([name, another]).companions(name) == []


@given(st.text(st.characters(exclude_characters="/", exclude_categories=["Cs"]), min_size=1, max_size=20))
def test_a_files_own_json_wins_whatever_its_name(stem):
    names = [f"{stem}-edited.jpg", f"{stem}-edited.jpg.json", f"{stem}.jpg.json"]
    found = Listing(names).companions(names[0])
    assert found == [names[1]]


def test_an_edited_copy_gets_its_originals_date(analyzer, tmp_path, index):
    folder = photo(tmp_path / "Takeout/IMG_1(1)-modifié.jpg", "red").parent
    for number, timestamp in (("", 1_300_000_000), ("(1)", 1_603_022_400)):
        (folder / f"IMG_1.jpg{META}{number}.json").write_text(json.dumps({"photoTakenTime": {"timestamp": timestamp}}))
    scan(analyzer, folder, index)
    assert next(search(index)).taken == datetime.fromtimestamp(1_603_022_400).isoformat()
