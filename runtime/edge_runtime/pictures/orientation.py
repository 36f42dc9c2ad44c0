"""EXIF's eight orientations."""

from PIL import Image

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)
# A part of a picture: its left, top, right and bottom, as shares of the width and the height.
Edges = tuple[float, float, float, float]
WHOLE: Edges = (0, 0, 1, 1)


def upright(image: Image.Image, orientation: int | None) -> Image.Image:
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def turn_between(applied: int, wanted: int) -> int | None:
    """The orientation that makes up the difference between two. None if there is none to make up."""
    corners = Image.frombytes("L", (2, 2), bytes(range(4)))
    shown, goal = upright(corners, applied), upright(corners, wanted).tobytes()
    return next((turn for turn in _UPRIGHT if 1 <= wanted <= 8 and upright(shown, turn).tobytes() == goal), None)


def moved(edges: Edges, orientation: int | None, back: bool = False) -> Edges:
    """Where a part of a picture is once that is upright or, with `back`, where it was before."""
    left, top, right, bottom = edges
    orientation = {6: 8, 8: 6}.get(orientation or 1, orientation) if back else orientation
    if orientation in SIDEWAYS:
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (3, 4, 7, 8):
        top, bottom = 1 - bottom, 1 - top
    return left, top, right, bottom
