"""Decoding less: a part of a picture, a preview for a start, and a progressive JPEG's first scans."""

import contextlib
import functools
import io

import numpy as np
import pillow_heif
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge_runtime.errors import ImageError
from edge_runtime.faces.alignment import Frame, cut_frame
from edge_runtime.pictures import boxes, decoding, jpeg, tiles
from edge_runtime.pictures.budget import Budget
from edge_runtime.pictures.decoding import decode, long_side
from edge_runtime.pictures.opening import open_image

SCENE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)).resize((803, 601))
KINDS = {
    "baseline": ("JPEG", {}),
    "progressive": ("JPEG", {"progressive": True}),
    "restarts": ("JPEG", {"progressive": True, "restart_marker_rows": 1}),
    "png": ("PNG", {"compress_level": 0}),
    "tiff": ("TIFF", {}),
}


def encoded(kind, orientation=1):
    (exif := Image.Exif())[0x112] = orientation
    SCENE.save(buffer := io.BytesIO(), KINDS[kind][0], exif=exif.tobytes(), **KINDS[kind][1])
    return buffer.getvalue()


@given(
    st.sampled_from(list(KINDS)),
    *(st.integers(1, 8), st.sampled_from([None, 2, 6, 8]), st.floats(0, 0.7), st.floats(0, 0.7)),
    st.sampled_from([1, 0.5]),
)
def test_a_part_has_the_pixels_of_the_whole(kind, orientation, turn, left, top, scale):
    small = decode(data := encoded(kind, orientation), long_side(100), turn=turn, keep=True)
    part, whole = small.at_scale(scale, (left, top, left + 0.3, top + 0.3)), decode(data, lambda *_: scale, turn=turn)
    assert part.size == whole.size
    assert part.image.width < 0.32 * whole.image.width
    frame = Frame(complex((left + 0.05) * whole.size[0], (top + 0.05) * whole.size[1]), 100 + 10j)
    found, expected = (np.asarray(cut_frame(one, frame, 64), int) for one in (part, whole))
    assert abs(found - expected).mean() < (0.1 if scale == 1 else 5)


def test_a_heic_is_decoded_once_for_its_faces_and_not_at_all_for_a_glance(monkeypatch):
    pillow_heif.from_pillow(SCENE).save(buffer := io.BytesIO(), thumbnails=[200], enc_params={"preset": "ultrafast"})
    glanced = decode(buffer.getvalue(), long_side(400), glance=long_side(160), keep=True)
    assert (glanced.image.width, glanced.size) == (200, SCENE.size)
    searched = glanced.at_scale(0.3)
    monkeypatch.setattr(decoding, "open_image", None)
    assert searched.at_scale(1, (0, 0, 0.5, 0.5)).image.size == (402, 301)


@functools.cache
def tiled(orientation=1, mode="RGB"):
    (exif := Image.Exif())[0x112] = orientation
    options = {"tile_size": 128, "thumbnails": [200], "exif": exif.tobytes(), "enc_params": {"preset": "ultrafast"}}
    even = SCENE.crop((0, 0, 802, 600))  # To turn an odd size, libheif resamples its colours.
    pillow_heif.from_pillow(even.convert(mode)).save(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def cut_from(whole, part):
    return whole.image.crop((part.edges * np.tile(part.size, 2)).round().tolist())


@given(st.integers(1, 8), st.sampled_from([None, 2, 6]), st.floats(0, 0.7), st.floats(0, 0.7))
def test_only_the_tiles_of_a_part_are_decoded(orientation, turn, left, top):
    small, edges = decode(data := tiled(orientation), long_side(100), turn=turn), (left, top, left + 0.3, top + 0.3)
    assert small.is_tiled
    part = small.at_scale(1, edges)
    assert part.image.tobytes() == cut_from(decode(data, turn=turn), part).tobytes()
    assert abs(small.at_scale(0.5, edges).image.width - part.image.width / 2) <= 1
    assert max(open_image(tiles.part(data, edges)[0]).size) <= 3 * 128


def test_a_part_of_a_transparent_grid_or_nearly_all_of_one_comes_from_the_whole():
    for data, edges in ((tiled(mode="RGBA"), (0.1, 0.1, 0.3, 0.3)), (tiled(), (0.01, 0.01, 0.99, 0.99))):
        part = decode(data, long_side(100)).at_scale(1, edges)
        assert part.image.tobytes() == cut_from(decode(data), part).tobytes()


def test_the_whole_stands_in_for_tiles_that_cannot_be_read(monkeypatch):
    monkeypatch.setattr(tiles, "part", lambda data, edges: (data[:600], edges))
    assert decode(tiled(), long_side(100)).at_scale(1, (0.1, 0.1, 0.3, 0.3)).image.size == (802, 600)


@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=4))
def test_a_damaged_grid_gives_a_part_or_a_clear_error(place, junk):
    at = place % max(end for _, end in boxes.meta_boxes(tiled()).values())
    with contextlib.suppress(ImageError):
        picture = decode(tiled()[:at] + junk + tiled()[at + len(junk) :], long_side(100))
        assert picture.at_scale(1, (0.5, 0.5, 0.7, 0.7)).image.mode == "RGB"


def test_only_so_much_is_kept():
    budget, images = Budget(800), [Image.new("L", (1, 1)) for _ in range(3)]
    assert [budget.may_keep(image, 50) for image in images] == [True, True, False]
    del images[0]
    assert budget.may_keep(images[1], 50)


def test_a_quarter_size_decode_skips_most_of_a_progressive_jpeg():
    grainy = Image.fromarray(np.random.default_rng(0).normal(np.asarray(SCENE), 5).clip(0, 255).astype(np.uint8))
    grainy.save(buffer := io.BytesIO(), "JPEG", quality=92, progressive=True)
    data = buffer.getvalue()
    assert len(jpeg.first_scans(data, 4)) < 0.5 * len(data)
    quick, exact = (np.asarray(decode(data, long_side(200), shortcuts=one).image, int) for one in (True, False))
    assert 0 < abs(quick - exact).mean() < 2
