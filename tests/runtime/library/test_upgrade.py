"""An index that release 0.5.1 wrote: its wrong rows are worked out again, and no others."""

import json
import subprocess
from pathlib import Path

import pytest
from PIL import Image, TiffImagePlugin

from edge_runtime.library import Query, scan, search, write_gallery
from edge_runtime.library.records import Examiner
from support import released
from support.colour_bundle import photo
from support.commands import program

OLD_LIBRARY = """
import json, sys
import av, PIL.ImageFile
# As the PyAV and the Pillow of its time behaved.
av_open = av.open
av.open = lambda *arguments, metadata_errors, **options: av_open(*arguments, **options)
from pillow_jxl.JpegXLImagePlugin import JXLImageFile
def load_prepare(image):
    image.tile = [PIL.ImageFile._Tile(*tile) for tile in image.tile]
    PIL.ImageFile.ImageFile.load_prepare(image)
JXLImageFile.load_prepare = load_prepare
from edge_runtime import Analyzer
from edge_runtime.library import Query, scan, search, write_gallery
bundle, photos, index, site = sys.argv[1:]
scan(Analyzer(bundle), photos, index)
write_gallery(index, site)
print(json.dumps([photo.to_json() for failed in (False, True) for photo in search(index, Query(failed=failed))]))
"""
MISREAD = {"clip.mkv", "sideways.heic", "hdr.jxl"}
REFUSED = {"stream.mts", "padded.webp", "bare.dng"}
DATES = {"preview.dng": "2024-05-01", "slide.jpg": "1975-06-01", "a-modifié.jpg": "2020-10-18"}


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", "-f", "lavfi", "-i", *arguments], check=True)


def dng(path, has_preview):
    about = {271: "Maker", 272: "Model", 50706: b"\1\4\0\0", 0x9003: "2024:05:01 10:00:00"}
    mosaic = {254: 0, 33421: (2, 2), 33422: b"\0\1\1\2"}
    with TiffImagePlugin.AppendingTiffWriter(path, new=True) as file:
        if has_preview:
            Image.new("RGB", (96, 64), "red").save(file, "TIFF", tiffinfo=about | {254: 1})
            file.newFrame()
        Image.new("I;16", (128, 96), 9000).save(file, "TIFF", tiffinfo=about | mosaic)
    greyscale, sensors = (bytes.fromhex(f"0601 0300 01000000 {kind}") for kind in ("0100", "2380"))
    path.write_bytes(path.read_bytes().replace(greyscale, sensors))


def fill(folder):
    pillow_heif = pytest.importorskip("pillow_heif")
    ffmpeg("color=red:s=64x48:d=1", "-vf", "setsar=2", folder / "clip.mkv")
    ffmpeg("color=red:s=64x48:d=8", "-c:v", "libx264", "-f", "mpegts", folder / "stream.mts")
    hdr = ["-color_primaries", "bt2020", "-color_trc", "smpte2084", "-pix_fmt", "rgb48le"]
    ffmpeg("color=0x902020:s=64x48", "-frames:v", "1", *hdr, folder / "hdr.jxl")
    ffmpeg("color=0x902020:s=64x48", "-frames:v", "1", folder / "plain.jxl")
    for name in ("upright.heic", "sideways.heic"):
        pillow_heif.from_pillow(Image.new("RGB", (96, 64), "blue")).save(folder / name)
    exiftool = [program("exiftool"), "-q", "-overwrite_original"]
    subprocess.run([*exiftool, "-EXIF:Orientation#=6", folder / "sideways.heic"], check=True)
    (exif := Image.Exif())[0x112] = 6
    pillow_heif.from_pillow(Image.new("RGB", (96, 64), "lime")).save(folder / "irot.heic", exif=exif.tobytes())
    Image.new("RGB", (64, 48), "red").save(folder / "padded.webp", exif=exif.tobytes() + bytes(4096))
    dng(folder / "preview.dng", True)
    dng(folder / "bare.dng", False)
    (exif := Image.Exif()).get_ifd(0x8769)[0x9004] = "2020:01:01 00:00:00"
    photo(folder / "slide.jpg", "white", "1975:06", exif=exif)
    photo(folder / "a-modifié.jpg", "cyan")
    (folder / "a.jpg.json").write_text(json.dumps({"photoTakenTime": {"timestamp": "1603022400"}}))


def rows(index):
    return [one.to_json() for failed in (False, True) for one in search(index, Query(failed=failed))]


def by_name(records):
    return {Path(record["path"]).name: record for record in records}


def thumbnails(site):
    return sorted(path.read_bytes() for path in (site / "thumbnails").glob("*/*"))


@pytest.mark.parametrize("has_moved", [False, True])
def test_only_wrong_rows_are_worked_out_again(analyzer, bundle, photos, index, tmp_path, monkeypatch, has_moved):
    pytest.importorskip("av")
    pytest.importorskip("rawpy")
    fill(photos)
    old, site = released.unpack("0.5.1", tmp_path / "old"), tmp_path / "site"
    before = json.loads(released.python(old, OLD_LIBRARY, bundle, photos, index, site))
    assert rows(index) == before
    assert write_gallery(index, site).rendered == 0
    assert {name for name, row in by_name(before).items() if "error" in row} == REFUSED
    assert not any((by_name(before)[name]["taken"] or "").startswith(day) for name, day in DATES.items())

    inferred, complete = set(), Examiner.complete

    def noting(self, item, turn, known, ages):
        record = complete(self, item, turn, known, ages)
        if record is not known:
            inferred.add(item.path.name)
        return record

    monkeypatch.setattr(Examiner, "complete", noting)
    if has_moved:
        photos = photos.rename(tmp_path / "moved")
    scan(analyzer, photos, index)
    assert inferred == MISREAD | REFUSED
    assert {name: by_name(rows(index))[name]["taken"][:10] for name in DATES} == DATES
    assert write_gallery(index, site).rendered == len(MISREAD | REFUSED)

    scan(analyzer, photos, fresh := tmp_path / "fresh.db")
    write_gallery(fresh, tmp_path / "fresh")
    assert rows(index) == rows(fresh)
    assert thumbnails(site) == thumbnails(tmp_path / "fresh")
    monkeypatch.setattr(Examiner, "complete", None)
    assert scan(analyzer, photos, index).unchanged == len(before)
