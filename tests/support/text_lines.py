"""Lines of text, upright or upside down, in a folder for each."""

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

WORDS = "Invoice total amount Street garden 2024 number Paris yellow quickly Receipt 47.50 kitchen Monday paid the of"
FONTS = ("DejaVu Sans", "DejaVu Serif", "DejaVu Sans Mono", "STIXGeneral")


def write_lines(folder, count, seed):
    random = np.random.default_rng(seed)
    for number in range(count):
        font = ImageFont.truetype(font_manager.findfont(random.choice(FONTS)), int(random.integers(18, 60)))
        text = " ".join(random.choice(WORDS.split(), random.integers(2, 4), replace=False))
        (left, top, right, bottom), margin = font.getbbox(text), int(random.integers(2, 7))
        paper, ink = (tuple(random.integers(*levels, 3).tolist()) for levels in ((190, 256), (0, 90)))
        image = Image.new("RGB", (right - left + 2 * margin, bottom - top + 2 * margin), paper)
        ImageDraw.Draw(image).text((margin - left, margin - top), text, ink, font)
        degrees = 180 * (number % 2)
        (folder / str(degrees)).mkdir(parents=True, exist_ok=True)
        image.rotate(degrees).save(folder / f"{degrees}/{number}.jpg", quality=90)
    return folder
