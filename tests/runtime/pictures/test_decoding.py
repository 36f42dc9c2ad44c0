import contextlib
import io
import os
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from edge_runtime import ImageError, Pixels
from edge_runtime.errors import PassingFault
from edge_runtime.pictures import decoding
from edge_runtime.pictures.budget import Budget
from edge_runtime.pictures.decoding import decode, short_side
from edge_runtime.pictures.opening import open_image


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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [(12000, 9000), (16320, 12240)])
def test_a_jpeg_of_108_or_200_megapixels_is_read_to_its_last_row(size):
    image = Image.new("L", size, 90)
    image.paste(200, (0, size[1] // 2, *size))
    picture = decode(encoded(image, "JPEG"), short_side(224))
    assert picture.size == size
    assert np.asarray(picture.image)[[0, -1], 0, 0] == pytest.approx([90, 200], abs=1)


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


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0}])
@pytest.mark.parametrize("seed", range(4))
def test_a_jpeg_without_its_end_marker_is_read_unless_more_is_missing(options, seed):
    data = encoded(scene(seed=seed), "JPEG", quality=95, **options)
    assert decode(data[:-2]).image.tobytes() == decode(data).image.tobytes()
    for cut in (data[:-200], data[: data.rindex(b"\xff\xda")]):
        with pytest.raises(ImageError):
            decode(cut, short_side(8))


@pytest.mark.parametrize("megabytes", [2, 40])
def test_a_png_with_much_compressed_text_is_read(megabytes):
    (texts := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "x" * (megabytes << 20), zip=True)
    data = encoded(scene(), "PNG", pnginfo=texts)
    assert error(decode(data).image, scene()) == 0
    assert len(open_image(data).info.get("xmp", b"")) == (2 << 20 if megabytes == 2 else 0)


@pytest.mark.parametrize(("transfer", "signal"), [(16, 148), (18, 191)])
def test_reference_white_of_an_hdr_photo_is_white(transfer, signal):
    """203 nits is 58% of PQ's signal, and 75% of HLG's."""
    colour = {"color_primaries": 9, "transfer_characteristics": transfer, "save_nclx_profile": True, "quality": 95}
    assert (
        min(decode(encoded(Image.new("RGB", (64, 64), (signal,) * 3), "HEIF", **colour)).image.getpixel((9, 9))) >= 250
    )


def test_an_avif_is_cut_to_its_crop_box():
    data = encoded(scene(), "AVIF", icc_profile=bytes(28))  # Its box is as long as a crop box, which takes its place.
    start = data.index(b"colrprof")
    data = data[:start] + b"clap" + struct.pack(">8i", 100, 1, 60, 1, -110, 1, 90, 1) + data[start + 36 :]
    index = data.index(b"mdat")
    picture = decode(with_essential_properties(data, index))
    assert picture.size == (100, 60)
    assert error(picture.image, scene().crop((0, 180, 100, 240))) < 6


def with_essential_properties(data, end):
    """A crop box must be marked as essential."""
    first = data.index(b"ipma", 0, end) + 15
    order = data[data.index(b"ipco") + 4 :]
    kinds, position = [], 0
    while (kind := order[position + 4 : position + 8]) != b"ipma":
        kinds.append(kind)
        position += int.from_bytes(order[position : position + 4])
    marks = bytes(mark | 128 * (kinds[mark % 128 - 1] == b"clap") for mark in data[first : first + data[first - 1]])
    return data[:first] + marks + data[first + len(marks) :]


@pytest.mark.parametrize("order", ["rgba", "bgra", "grey", "nv12", "i420"])
def test_other_layouts_of_frames(order):
    rgb = np.asarray(wanted := scene().convert("L").convert("RGB") if order == "grey" else scene())
    yuv = rgb @ np.array([[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]]).T + (
        16.5,
        128.5,
        128.5,
    )
    chroma = yuv[::2, ::2, 1:]
    frames = {
        "rgba": np.dstack([rgb, 0 * rgb[..., 0]]),
        "bgra": np.dstack([rgb[..., ::-1], 0 * rgb[..., 0]]),
        "grey": rgb[..., 0],
        "nv12": np.vstack([yuv[..., 0], chroma.reshape(-1, 320)]),
        "i420": np.vstack([yuv[..., 0], chroma.transpose(2, 0, 1).reshape(-1, 320)]),
    }
    assert error(decode(Pixels(frames[order].astype(np.uint8), order)).image, wanted) < 2


def test_large_pictures_wait_their_turn_and_one_that_can_never_fit_is_refused(monkeypatch):
    budget, inside, most = Budget(1000), [], []

    def work(cost):
        with budget.holding(cost):
            inside.append(cost)
            time.sleep(0.01)
            most.append(list(inside))
            inside.remove(cost)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [200, 900, 200, 200] * 6))
    assert all(sum(costs) <= 500 or len(costs) == 1 for costs in most)
    monkeypatch.setattr(decoding, "decoding_budget", lambda: budget)
    with pytest.raises(PassingFault, match="can spare"):
        decode(FILES["PNG"])
