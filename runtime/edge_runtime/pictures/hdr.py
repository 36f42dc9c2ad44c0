"""Colour that is given by numbers and not by a profile: wide primaries, and the PQ and HLG of HDR."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from edge_runtime.pictures import boxes, png

CODED_COLOUR = "coded_colour"
"""The key, in a Pillow image's `info`, of the primaries and the transfer function that its pixels are still in."""
_PQ, _HLG = HDR_TRANSFERS = 16, 18
_TO_SRGB = {
    9: np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], "f"),  # BT.2020
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]], "f"),  # Display P3
}
_WHITE_NITS, _HLG_NITS = 203, 1000  # By ITU-R BT.2408.
# Light up to here is shown as it is, and the rest of the range holds the highlights.
_KNEE = 0.7
_ROWS = 256
_TABLE_SIDE = 52  # A point at every fifth level.
_ICC_HEADER_BYTES, _ICC_TAG_BYTES = 128, 12


def coded_colour(data: bytes, info: Mapping[Any, Any]) -> tuple[int, int] | None:
    """A picture's primaries and transfer function, by their numbers in H.273. None if its profile serves, or sRGB."""
    if CODED_COLOUR in info:
        return info[CODED_COLOUR]
    profile = info.get("icc_profile")
    if data[4:8] == b"ftyp" and not profile:
        return boxes.coded_colour(data)
    coded = png.coded_colour(data) if data.startswith(png.SIGNATURE) else None
    if not coded and isinstance(profile, bytes):
        coded = _in_profile(profile)
    return coded if coded and coded[1] in HDR_TRANSFERS else None


def _in_profile(profile: bytes) -> tuple[int, int] | None:
    """From an ICC profile's cicp tag, which is how libjxl reports HDR. LittleCMS takes no notice of it."""
    first, count = _ICC_HEADER_BYTES + 4, int.from_bytes(profile[_ICC_HEADER_BYTES : _ICC_HEADER_BYTES + 4])
    for entry in range(first, min(first + count * _ICC_TAG_BYTES, len(profile)), _ICC_TAG_BYTES):
        if profile.startswith(b"cicp", entry):
            start = int.from_bytes(profile[entry + 4 : entry + 8]) + 8
            return (profile[start], profile[start + 1]) if start + 2 <= len(profile) else None
    return None


def from_coded(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """To sRGB, as a viewer shows it on an ordinary screen. The picture's own highlights become white."""
    if primaries not in _TO_SRGB and transfer not in HDR_TRANSFERS:
        return image
    pixels, step, peak = np.array(image), max(1, max(image.size) // 256), 1.0
    if transfer in HDR_TRANSFERS:
        peak = float(np.percentile(_light(pixels[::step, ::step], primaries, transfer).max(axis=2), 99.5))
    for top in range(0, len(pixels), _ROWS):
        pixels[top : top + _ROWS] = 255 * _shown(_light(pixels[top : top + _ROWS], primaries, transfer), peak) + 0.5
    return Image.fromarray(pixels)


@functools.lru_cache(maxsize=4)
def video_filter(primaries: int, transfer: int) -> ImageFilter.Color3DLUT:
    """`from_coded` as a table, for frame after frame. Its white is fixed at 1,000 nits, so that nothing flickers."""
    levels = np.linspace(0, 255, _TABLE_SIDE).round().astype(np.uint8)
    blue, green, red = np.meshgrid(levels, levels, levels, indexing="ij")
    light = _light(np.stack([red, green, blue], axis=-1).reshape(1, -1, 3), primaries, transfer)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, _shown(light, _HLG_NITS / _WHITE_NITS).astype(np.float32).ravel())


def _light(pixels: np.ndarray, primaries: int, transfer: int) -> np.ndarray:
    """From 8-bit signals to linear light in sRGB's primaries, where 1 is the white of paper."""
    linear = _to_linear(np.arange(256) / 255, transfer).astype(np.float32)[pixels]
    if transfer == _HLG:
        linear *= (linear @ np.array([0.2627, 0.678, 0.0593], "f"))[..., None] ** 0.2 * (_HLG_NITS / _WHITE_NITS)
    return (linear @ _TO_SRGB[primaries].T).clip(0) if primaries in _TO_SRGB else linear


def _shown(light: np.ndarray, peak: float) -> np.ndarray:
    """From linear light to sRGB's signal, from 0 to 1."""
    light = _compressed(light, peak).clip(0, 1)
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _to_linear(signal: np.ndarray, transfer: int) -> np.ndarray:
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        return (
            ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125) * 10_000 / _WHITE_NITS
        )
    if transfer == _HLG:
        return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _compressed(light: np.ndarray, peak: float) -> np.ndarray:
    """Brings the peak down to white, and keeps each colour's hue."""
    if peak <= 1:
        return light
    brightest = light.max(axis=2, keepdims=True).clip(_KNEE)
    over, most = (brightest - _KNEE) / (1 - _KNEE), (peak - _KNEE) / (1 - _KNEE)
    return light * (_KNEE + (1 - _KNEE) * over * (1 + over / most**2) / (1 + over)) / brightest
