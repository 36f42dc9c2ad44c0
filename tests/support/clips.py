"""Short videos whose frames can be foreseen."""

import subprocess

import numpy as np

from support.commands import program

# Red for the first 0.4 s, then green, blue from 3 s to 5 s, and green again up to 8 s.
SCENES = (("red", 0.4), ("lime", 2.6), ("blue", 2), ("lime", 3))
COLOURS = np.array([(200, 60, 40), (50, 160, 70), (40, 80, 190), (128, 128, 128)])
HDR_TRANSFERS = {"pq": "smpte2084", "hlg": "arib-std-b67"}


def ffmpeg(*arguments, **options):
    return subprocess.run([program("ffmpeg"), "-v", "error", "-y", *arguments], check=True, **options)


def scenes(path, *options, size="64x48", piped=False):
    """With `piped`, FFmpeg cannot go back to write a length or an index, as in a browser's recording."""
    inputs = [word for name, seconds in SCENES for word in ("-f", "lavfi", "-i", f"color={name}:d={seconds}:s={size}")]
    arguments = [*inputs, "-lavfi", f"concat={len(SCENES)}", *options]
    path.parent.mkdir(exist_ok=True)
    if piped:
        path.write_bytes(ffmpeg(*arguments, "-", stdout=subprocess.PIPE).stdout)
    else:
        ffmpeg(*arguments, path)
    return path


def plain(path, size, *options, frames=3, colour="red"):
    path.parent.mkdir(exist_ok=True)
    ffmpeg("-f", "lavfi", "-i", f"color={colour}:s={size}", "-frames:v", str(frames), *options, path)
    return path


def hdr_stripes(kind):
    """`COLOURS` side by side, as 8-bit BT.2100 signals with white at 203 nits."""
    light = ((COLOURS / 255 + 0.055) / 1.055) ** 2.4
    nits = 203 * light @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]).T
    if kind == "pq":
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        scene = nits / 1000 * (nits / 1000 @ [0.2627, 0.678, 0.0593])[:, None] ** (-0.2 / 1.2)
        upper = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-6)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
    return np.tile((255 * signal).round().astype(np.uint8).repeat(32, axis=0), (64, 1, 1))


def hdr_file(path, kind, *options):
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "128x64", "-i", "-"]
    colour = ["-color_primaries", "bt2020", "-color_trc", HDR_TRANSFERS[kind]]
    ffmpeg(*source, *colour, *options, path, input=hdr_stripes(kind).tobytes())
    return path


def hdr_clip(path, kind):
    matrix = ["-vf", "scale=out_color_matrix=bt2020", "-colorspace", "bt2020nc"]
    return hdr_file(path, kind, *matrix, "-pix_fmt", "yuv420p10le", "-c:v", "libx264", "-crf", "4")


def stripes_error(image):
    """The largest difference from `COLOURS`, in levels of 255."""
    pixels = np.asarray(image, int)
    return abs(pixels[len(pixels) // 2, pixels.shape[1] // 8 :: pixels.shape[1] // 4] - COLOURS).max()
