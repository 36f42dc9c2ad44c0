"""JPEG XL, camera RAW and big-endian BigTIFF."""

import contextlib
import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge_runtime import ImageError
from edge_runtime.library import scan, write_sidecars
from edge_runtime.pictures import extra_formats
from edge_runtime.pictures.decoding import decode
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


def dng(orientation):
    """With a JPEG preview, and the sensor's data in a directory of its own."""
    preview, sensor = encoded(SCENE, "JPEG"), bytes(range(256)) * 96
    body = sensor + preview + bytes(len(preview) % 2)
    mosaic = [(254, 4, [0]), (33421, 3, [2, 2]), (33422, 1, [0, 1, 1, 2])]
    raw = directory(8 + len(body), mosaic + picture((128, 96), [16], 32803, 1, 8, len(sensor)))
    about = [
        (254, 4, [1]),
        (271, 2, b"Maker\0"),
        (272, 2, b"Model\0"),
        (274, 3, [orientation]),
        (50706, 1, [1, 4, 0, 0]),
    ]
    about += [(330, 4, [8 + len(body)]), *picture(SCENE.size, [8, 8, 8], 6, 7, 8 + len(sensor), len(preview))]
    first = 8 + len(body) + len(raw)
    return b"MM\0*" + struct.pack(">L", first) + body + raw + directory(first, about)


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
