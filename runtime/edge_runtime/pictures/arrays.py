"""Frames as cameras and capture libraries hold them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from edge_runtime.errors import ImageError

# Pillow's name for each packed layout.
_PACKED = {"rgb": "RGB", "bgr": "BGR", "rgba": "RGBX", "bgra": "BGRX", "grey": "L"}
_PLANAR = ("nv12", "i420")
# BT.601 with luma from 16 to 235, as cameras and OpenCV use it.
_FROM_YUV = (1.164, 0, 1.596, -222.9, 1.164, -0.392, -0.813, 135.6, 1.164, 2.017, 0, -276.8)


@dataclass(frozen=True)
class Pixels:
    """A uint8 array with its layout. OpenCV's frames are "bgr".

    The packed layouts are height × width × channels, and a fourth channel is ignored. "grey" is height × width. "nv12"
    and "i420" are 1.5 × height rows of the width.
    """

    array: np.ndarray
    order: Literal["rgb", "bgr", "rgba", "bgra", "grey", "nv12", "i420"]

    def checked(self) -> np.ndarray:
        array, order = self.array, self.order
        if order not in (*_PACKED, *_PLANAR):
            raise ValueError(f"the colour order must be one of {', '.join((*_PACKED, *_PLANAR))}, not {order!r}")
        channels = () if order in ("grey", *_PLANAR) else (len(order),)
        fits = array.ndim == 2 + len(channels) and array.shape[2:] == channels and array.size
        if array.dtype != np.uint8 or not fits or (order in _PLANAR and (array.shape[0] % 3 or array.shape[1] % 2)):
            shape = (
                "1.5 height × an even width"
                if order in _PLANAR
                else " × ".join(["height", "width", *map(str, channels)])
            )
            raise ImageError(f"expected {shape} uint8 pixels, got {array.dtype} of shape {array.shape}")
        return array

    def packed(self) -> "Pixels":
        """With a last axis of channels."""
        array = self.checked()
        return self if array.ndim == 3 else Pixels(np.asarray(self.to_image().convert("RGB")), "rgb")

    def to_image(self) -> Image.Image:
        array = np.ascontiguousarray(self.checked())
        if self.order in _PACKED:
            mode = "L" if self.order == "grey" else "RGB"
            return Image.frombytes(mode, (array.shape[1], len(array)), array.data, "raw", _PACKED[self.order])
        luma, chroma = np.split(array, [len(array) * 2 // 3])
        half = (len(luma) // 2, luma.shape[1] // 2)
        planes = chroma.reshape(2, *half) if self.order == "i420" else chroma.reshape(*half, 2).transpose(2, 0, 1)
        full = [Image.fromarray(plane).resize(list(luma.shape[::-1]), Image.Resampling.NEAREST) for plane in planes]
        return Image.merge("RGB", [Image.fromarray(luma), *full]).convert("RGB", _FROM_YUV)
