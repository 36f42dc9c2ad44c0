"""JPEG XL, camera RAW and big-endian BigTIFF."""

import contextlib
import importlib
import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge_runtime import ImageError
from edge_runtime.library import scan, search, write_sidecars
from edge_runtime.pictures import extra_formats
from edge_runtime.pictures.decoding import decode
from support import clips
from support.commands import json_lines

pytest.importorskip("pillow_jxl")
(SCENE := Image.new("RGB", (320, 240), "red")).paste("blue", (0, 0, 320, 100))


def encoded(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def directory(start, entries, big=False):
    """A big-endian TIFF directory of (tag, type, values), for that offset."""
    count, offset, size = ("Q", "Q", 8) if big else ("H", "L", 4)
    head, tail, end = (
        struct.pack(f">{count}", len(entries)),
        b"",
        start + (16 + 20 * len(entries) if big else 6 + 12 * len(entries)),
    )
    for tag, kind, values in sorted(entries):
        value = struct.pack(
            f">{len(values)}{ {1: 'B', 2: 'B', 3: 'H', 4: 'L', 16: 'Q'}[kind] }".replace(" ", ""), *values
        )
        if len(value) > size:
            value, tail = struct.pack(f">{offset}", end + len(tail)), tail + value + bytes(len(value) % 2)
        head += struct.pack(f">HH{offset}{size}s", tag, kind, len(values), value)
    return head + bytes(size) + tail


def picture(size, bits, photometric, compression, offset, length, kind=4):
    shape = [(256, 4, [size[0]]), (257, 4, [size[1]]), (258, 3, bits), (277, 3, [len(bits)]), (278, 4, [size[1]])]
    return [*shape, (259, 3, [compression]), (262, 3, [photometric]), (273, kind, [offset]), (279, kind, [length])]


def dng(orientation, own=(), exif=(), has_preview=True, size=(128, 96)):
    """With a JPEG preview, and the sensor's data in a directory of its own: blue above, and red below."""
    samples = np.zeros((96, 128), ">u2")
    samples[1:40:2, 1::2] = samples[40::2, ::2] = 50_000
    preview, sensor = encoded(SCENE, "JPEG"), samples.tobytes()
    body = sensor + preview + bytes(len(preview) % 2)
    mosaic = [(254, 4, [0]), (33421, 3, [2, 2]), (33422, 1, [0, 1, 1, 2])]
    mosaic += picture(size, [16], 32803, 1, 8, len(sensor))
    about = [(271, 2, b"Maker\0"), (272, 2, b"Model\0"), (274, 3, [orientation]), (50706, 1, [1, 4, 0, 0]), *own]
    if exif:
        about.append((34665, 4, [8 + len(body)]))
        body += directory(8 + len(body), exif)
    if has_preview:
        about += [(254, 4, [1]), (330, 4, [8 + len(body)])]
        about += picture(SCENE.size, [8, 8, 8], 6, 7, 8 + len(sensor), len(preview))
        body += directory(8 + len(body), mosaic)
    else:
        about += mosaic
    return b"MM\0*" + struct.pack(">L", 8 + len(body)) + body + directory(8 + len(body), about)


BIGTIFF = b"MM\0+\0\x08\0\0" + struct.pack(">Q", 16 + len(pixels := SCENE.tobytes())) + pixels
BIGTIFF += directory(len(BIGTIFF), picture(SCENE.size, [8, 8, 8], 2, 1, 16, len(pixels), 16), big=True)
FILES = {"a.jxl": encoded(SCENE, "JXL"), "b.dng": dng(1), "c.tif": BIGTIFF}


@pytest.mark.parametrize("name", FILES)
def test_each_is_read(name):
    assert abs(np.asarray(decode(FILES[name]).image, int) - SCENE).mean() < 3


def test_they_are_turned_upright_once():
    (exif := Image.Exif())[0x112] = 6
    from_jpeg = encoded(
        Image.open(io.BytesIO(encoded(SCENE, "JPEG", exif=exif))), "JXL", lossless_jpeg=False, exif=exif.tobytes()
    )
    assert decode(from_jpeg).size == Image.open(io.BytesIO(from_jpeg)).size  # The codestream's own orientation counts.
    upright = decode(dng(6)).image
    assert upright.size == (240, 320)
    assert upright.getpixel((230, 100))[2] > 200


@given(st.integers(1, 700), st.sampled_from([1, 8, 64, 90, 300]), st.booleans())
def test_the_size_of_a_jpeg_xl_is_read_from_its_header(width, height, container):
    data = encoded(Image.new("L", (width, height)), "JXL", use_container=container, lossless=True, effort=1)
    assert extra_formats.jpeg_xl_size(data) == (width, height)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(list(FILES)), st.integers(-400, 60), st.binary(min_size=1, max_size=4))
def test_damage_gives_a_picture_or_a_message(name, at, noise):
    (data := bytearray(FILES[name]))[at % len(data) : at % len(data) + len(noise)] = noise
    with contextlib.suppress(ImageError):
        assert decode(data).image.mode == "RGB"


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setattr(extra_formats, "ARE_READ", False)
    for name in ("a.jxl", "b.dng"):
        with pytest.raises(ImageError, match=r'pip install "\.\[formats\]"'):
            decode(FILES[name])


def test_folders_and_the_library_take_them_and_leave_their_sidecars_alone(analyzer, bundle, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, data in FILES.items():
        (folder / name).write_bytes(data)
    assert [row["tags"] for row in json_lines("edge-run", "tag", folder, "--bundle", bundle)] == [["Red"]] * 3
    assert scan(analyzer, folder, tmp_path / "index.db").processed == 3
    assert [change.path for change in write_sidecars(tmp_path / "index.db", folder)] == [str(folder / "c.tif.xmp")]


TAKEN, CHANGED = (36867, 2, b"2024:05:01 10:00:00\0"), (306, 2, b"2025:01:01 00:00:00\0")
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:CreateDate="2024-05-01T10:00:00"/>'
    b"</rdf:RDF></x:xmpmeta>"
)


@pytest.mark.parametrize("has_preview", [True, False])
@pytest.mark.parametrize("tags", [{"own": [CHANGED], "exif": [TAKEN]}, {"own": [TAKEN]}, {"own": [(700, 1, XMP)]}])
def test_a_raw_file_has_its_own_date(analyzer, tmp_path, tags, has_preview):
    (tmp_path / "a.dng").write_bytes(dng(1, has_preview=has_preview, **tags))
    scan(analyzer, tmp_path, tmp_path / ".index.db")
    assert [row.taken for row in search(tmp_path / ".index.db")] == ["2024-05-01T10:00:00"]


def box(kind, body):
    return struct.pack(">L4s", 8 + len(body), kind) + body


@pytest.mark.parametrize("family", ["orf", "cr3"])
def test_the_date_is_found_in_files_that_are_no_plain_tiffs(family):
    raw = importlib.import_module("edge_runtime.pictures.raw")
    rest = struct.pack(">L", 8) + directory(8, [TAKEN])
    canon = box(b"uuid", bytes.fromhex("85c0b687820f11e08111f4ce462b6a48") + box(b"CMT2", b"MM\0*" + rest))
    data = b"MMOR" + rest if family == "orf" else box(b"ftyp", b"crx \0\0\0\1") + box(b"moov", canon)
    assert raw.is_raw(data)
    assert raw._own_exif(data)[36867] == "2024:05:01 10:00:00"


@pytest.mark.parametrize(
    ("orientation", "size", "blue", "red"), [(1, (128, 96), (60, 9), (60, 80)), (6, (96, 128), (85, 60), (9, 60))]
)
def test_a_raw_file_with_no_preview_is_developed(orientation, size, blue, red):
    found = decode(dng(orientation, has_preview=False))
    assert found.size == size
    assert found.image.getpixel(blue) == pytest.approx((0, 0, 255), abs=30)
    assert found.image.getpixel(red) == pytest.approx((255, 0, 0), abs=30)


def test_a_raw_file_is_not_developed_if_it_is_cut_short_or_too_large():
    with pytest.raises(ImageError, match="damaged"):
        decode(dng(1, has_preview=False, size=(128, 960)))
    with pytest.raises(ImageError, match="too large"):
        decode(dng(1, has_preview=False, size=(20_000, 20_000)))


@pytest.mark.parametrize("kind", clips.HDR_TRANSFERS)
@pytest.mark.parametrize("distance", ["0", "0.5"])
def test_an_hdr_jpeg_xl_is_tone_mapped(tmp_path, kind, distance):
    if b"libjxl" not in clips.ffmpeg("-encoders", capture_output=True).stdout:
        pytest.skip("this FFmpeg writes no JPEG XL")
    path = clips.hdr_file(tmp_path / "a.jxl", kind, "-c:v", "libjxl", "-distance", distance)
    assert clips.stripes_error(decode(path).image) <= 8
