"""Padding, orientation and colour, as cameras and editors write them."""

import contextlib
import functools
import io
import struct

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from edge_runtime import ImageError
from edge_runtime.pictures.decoding import decode, long_side
from edge_runtime.pictures.orientation import upright
from support import clips

SCENE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)).resize((512, 384))


def saved(kind, exif, **options):
    buffer = io.BytesIO()
    if kind == "HEIF":
        pillow_heif.from_pillow(SCENE).save(buffer, exif=exif, enc_params={"preset": "ultrafast"}, **options)
    else:
        SCENE.save(buffer, kind, exif=exif, **options)
    return buffer.getvalue()


def exif_with(orientation, size=None):
    (exif := Image.Exif())[0x112] = orientation
    if size:
        exif.get_ifd(0x8769).update({0xA002: size[0], 0xA003: size[1]})
    return exif.tobytes()


def error(one, other):
    return abs(np.asarray(one, int) - np.asarray(other.resize(one.size), int)).mean()


@functools.cache
def padded(kind):
    data = saved(kind, exif_with(1) + bytes(4096))
    assert data.endswith(bytes(4096))
    return data


@pytest.mark.parametrize("kind", ["WEBP", "HEIF"])
def test_zeros_that_pad_the_exif_are_no_damage(kind):
    assert error(decode(padded(kind)).image, SCENE) < 6


@given(st.sampled_from(["WEBP", "HEIF"]), st.floats(0.01, 0.999), st.booleans())
def test_a_padded_file_that_was_half_copied_is_refused(kind, share, is_filled):
    data = padded(kind)
    kept = data[: int(share * (data.rindex(b"MM\0*") - 16))]
    with pytest.raises(ImageError):
        decode(kept.ljust(len(data), b"\0") if is_filled else kept)


@given(st.sampled_from(["WEBP", "HEIF"]), st.integers(0, 500), st.binary(min_size=1, max_size=4))
def test_a_damaged_padded_file_gives_a_picture_or_a_message(kind, at, noise):
    with contextlib.suppress(ImageError):
        assert decode(padded(kind)[:at] + noise + padded(kind)[at + len(noise) :]).image.mode == "RGB"


@functools.cache
def heic(orientation, has_boxes, exif_size=None):
    options = {"tile_size": 128, "thumbnails": [160]}
    if has_boxes:
        data = saved("HEIF", exif_with(orientation, exif_size), **options)
        assert b"irot" in data or b"imir" in data
        return data
    entry = struct.Struct(">HHLH")
    data = saved("HEIF", exif_with(1, exif_size), **options)
    assert b"irot" not in data
    return data.replace(entry.pack(0x112, 3, 1, 1), entry.pack(0x112, 3, 1, orientation))


@pytest.mark.parametrize("has_boxes", [False, True])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_heic_is_turned_once_on_every_path(orientation, has_boxes):
    data, wanted = heic(orientation, has_boxes, SCENE.size), upright(SCENE, orientation)
    whole, thumbnail, kept = decode(data), decode(data, long_side(150)), decode(data, long_side(200), keep=True)
    assert max(thumbnail.image.size) == 160
    assert kept.decoded is not None
    for picture in (whole, thumbnail, kept):
        assert picture.size == wanted.size
        assert error(picture.image, wanted) < 12
    for picture in (thumbnail, kept):  # From its tiles, and from the pixels that were kept.
        part = picture.at_scale(1, (0.05, 0.1, 0.3, 0.4))
        assert error(part.image, wanted.crop((part.edges * np.tile(part.size, 2)).round().tolist())) < 12


def test_a_heic_that_a_converter_has_turned_is_not_turned_by_its_old_exif():
    assert decode(heic(6, False, SCENE.size[::-1])).size == SCENE.size
    assert decode(heic(6, False)).size == SCENE.size[::-1]


@pytest.mark.parametrize(("kind", "transfer"), [("pq", 16), ("hlg", 18)])
def test_an_hdr_png_is_tone_mapped(kind, transfer):
    (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([9, transfer, 0, 1]))
    Image.fromarray(clips.hdr_stripes(kind)).save(buffer := io.BytesIO(), "PNG", pnginfo=chunks)
    assert clips.stripes_error(decode(buffer.getvalue()).image) <= 8


@given(st.binary(max_size=40), st.integers(0, 2**32 - 1))
def test_any_table_of_tags_in_a_profile_leaves_a_picture(table, count):
    assert decode(saved("JPEG", b"", icc_profile=bytes(128) + count.to_bytes(4) + b"cicp" + table)).size == SCENE.size
