import contextlib
import io
import os
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from edge_runtime import ImageError, Pixels
from edge_runtime.pictures.decoding import decode, short_side


def scene(size=(320, 240), seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)).resize(size)


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(buffer, **options)
    else:
        image.save(buffer, kind, **options)
    return buffer.getvalue()


def error(one, other):
    return np.abs(np.asarray(one.resize((64, 48)), int) - np.asarray(other.resize((64, 48)), int)).mean()


FILES = {kind: encoded(scene(), kind) for kind in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "HEIF")}
FILES["progressive"] = encoded(scene(), "JPEG", progressive=True)


@pytest.mark.parametrize("kind", FILES)
def test_reads_each_format(kind):
    picture = decode(FILES[kind], short_side(48))
    assert picture.size == (320, 240)
    assert 48 <= picture.image.height < 96
    assert error(picture.image, scene()) < 6


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_turns_pictures_upright(kind, orientation):
    stored = scene()
    stored.getexif()[0x112] = orientation
    upright = ImageOps.exif_transpose(stored)
    for source in (encoded(stored, kind, exif=stored.getexif().tobytes()), stored):
        picture = decode(source, short_side(60))
        assert picture.size == upright.size
        assert error(picture.image, upright) < 6


def test_transparency_is_white_and_16_bits_are_scaled():
    assert decode(encoded(Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG")).image.getpixel((0, 0)) == (255, 255, 255)
    grey = Image.fromarray(np.full((8, 8), 100 * 257, np.uint16))
    assert decode(encoded(grey, "PNG")).image.getpixel((0, 0)) == (100, 100, 100)


def test_a_profile_that_does_not_fit_is_ignored():
    for profile in (ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes(), b"nonsense"):
        assert error(decode(encoded(scene(), "JPEG", icc_profile=profile)).image, scene()) < 3


def test_arrays_need_their_colour_order():
    rgb = np.asarray(scene())
    assert error(decode(Pixels(rgb[..., ::-1], "bgr")).image, decode(Pixels(rgb, "rgb")).image) == 0
    with pytest.raises(TypeError, match="colour order"):
        decode(rgb)
    with pytest.raises(ImageError, match="uint8"):
        decode(Pixels(rgb / 255, "rgb"))


@given(st.sampled_from(sorted(FILES)), st.floats(0.01, 0.9), st.sampled_from([8, 240]))
def test_a_half_copied_file_is_refused(kind, share, need):
    with pytest.raises(ImageError):
        decode(FILES[kind][: int(len(FILES[kind]) * share)], short_side(need))


@pytest.mark.parametrize("kind", ["JPEG", "progressive", "PNG", "HEIF", "WEBP"])
def test_a_zero_filled_end_is_refused(kind):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8))
    data = encoded(noise, "JPEG", progressive=True) if kind == "progressive" else encoded(noise, kind)
    with pytest.raises(ImageError):
        decode(data[: len(data) // 2].ljust(len(data), b"\0"), short_side(16))


@given(st.sampled_from(sorted(FILES)), st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=5))
def test_any_damage_gives_a_picture_or_an_image_error(kind, changes):
    data = bytearray(FILES[kind])
    for position, value in changes:
        data[position] = value
    with contextlib.suppress(ImageError):
        assert decode(bytes(data), short_side(16)).image.mode == "RGB"


def test_a_declared_giant_is_refused():
    header = b"IHDR" + struct.pack(">IIBBBBB", 30000, 30000, 8, 2, 0, 0, 0)
    with pytest.raises(ImageError, match="too large"):
        decode(FILES["PNG"][:12] + header + zlib.crc32(header).to_bytes(4) + FILES["PNG"][33:])


def test_a_200_megapixel_jpeg_is_read():
    assert decode(encoded(Image.new("L", (16320, 12240), 90), "JPEG"), short_side(224)).size == (16320, 12240)


def test_a_pipe_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(ImageError, match="not a regular file"):
        decode(tmp_path / "pipe.jpg")


@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 2}, {"restart_marker_rows": 1}])
def test_a_progressive_jpeg_needs_only_its_dc_scans(options):
    data = encoded(scene((1600, 1200)), "JPEG", progressive=True, **options)
    quick, plain = (decode(data, short_side(150), shortcuts=shortcuts).image for shortcuts in (True, False))
    assert quick.size == plain.size == (200, 150)
    assert error(quick, plain) < (1.5 if options.get("subsampling", 2) else 0.01)


def with_preview(main, preview):
    data = encoded(main, "MPO", save_all=True, append_images=[preview])
    second_entry = data.index(b"MPF\0") + 4 + 50 + 16  # After the index's header and directory, and the first entry.
    return data[:second_entry] + struct.pack("<L", 0x010002) + data[second_entry + 4 :]


def test_a_preview_is_used_only_if_it_is_large_enough_and_the_same_picture():
    main = scene((2400, 1800))
    assert decode(with_preview(main, scene((280, 210))), short_side(200)).image.size == (280, 210)
    for unfit in (scene((160, 120)), scene((280, 210), seed=1), scene((280, 280))):
        assert decode(with_preview(main, unfit), short_side(200)).image.size == (300, 225)
    with pytest.raises(ImageError, match="cut short"):
        decode((data := with_preview(main, scene((280, 210))))[: len(data) // 2], short_side(200))
