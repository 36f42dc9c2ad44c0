"""Colour that is given by numbers and not by a profile: wide primaries, and the PQ and HLG of HDR photos."""

import numpy as np
from PIL import Image

_PQ, _HLG = 16, 18
_TO_SRGB = {
    9: np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], "f"),  # BT.2020
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]], "f"),  # Display P3
}
_WHITE_NITS, _HLG_NITS = 203, 1000  # By ITU-R BT.2408.
# Light up to here is shown as it is, and the rest of the range holds the highlights.
_KNEE = 0.7
_ROWS = 256


def from_coded(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """To sRGB, as a viewer shows it on an ordinary screen."""
    if primaries not in _TO_SRGB and transfer not in (_PQ, _HLG):
        return image
    table, pixels = _to_linear(np.arange(256) / 255, transfer).astype(np.float32), np.array(image)

    def light(part: np.ndarray) -> np.ndarray:
        linear = table[part]
        if transfer == _HLG:
            linear *= (linear @ np.array([0.2627, 0.678, 0.0593], "f"))[..., None] ** 0.2 * (_HLG_NITS / _WHITE_NITS)
        return (linear @ _TO_SRGB[primaries].T).clip(0) if primaries in _TO_SRGB else linear

    step = max(1, max(image.size) // 256)
    peak = np.percentile(light(pixels[::step, ::step]).max(axis=2), 99.5) if transfer in (_PQ, _HLG) else 1
    for top in range(0, len(pixels), _ROWS):
        shown = _compressed(light(pixels[top : top + _ROWS]), float(peak)).clip(0, 1)
        pixels[top : top + _ROWS] = (
            255 * np.where(shown < 0.0031308, 12.92 * shown, 1.055 * shown ** (1 / 2.4) - 0.055) + 0.5
        )
    return Image.fromarray(pixels)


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
