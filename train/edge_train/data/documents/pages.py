"""Flat documents. Each function takes a random generator and a photo that it may use as artwork."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter

from edge_train.data.documents.sheet import (
    INK,
    ITALIC,
    MONO,
    SANS,
    SERIF,
    WHITE,
    Colour,
    Sheet,
    colour,
    digits,
    pick,
    words,
)

_TITLES = ("Certificate", "Diploma", "Award", "Certificat", "Urkunde", "Certificado", "Zeugnis", "Licence")
_SUBTITLES = ("of Achievement", "of Completion", "of Merit", "of Participation", "of Registration", "with Honours")
_ACCENTS = ((184, 140, 40), (150, 25, 30), (25, 45, 110), (25, 90, 60), (40, 40, 40), (205, 170, 80))


def _paper(random: Generator) -> Colour:
    return pick(random, (WHITE, (250, 250, 246), (248, 241, 220), colour(random, (0, 0.08), (0.92, 1))))


def _border(sheet: Sheet, random: Generator, accent: Colour) -> None:
    shape, margin, style = sheet.image.width / sheet.image.height, random.uniform(0.005, 0.04), random.integers(4)
    for inset, line in ((margin, int(random.integers(2, 16))), (margin + 0.04, 1))[: 1 + (style > 0)]:
        sheet.box((inset, inset * shape, 1 - inset, 1 - inset * shape), None, accent, line)
    if style == 2:
        near, radius = margin + 0.02, random.uniform(0.01, 0.02)
        for along in np.linspace(near, 1 - near, int(random.integers(25, 70))):
            for x, y in ((along, near * shape), (along, 1 - near * shape), (near, along), (1 - near, along)):
                sheet.disc(x, y, radius, None, accent)
    elif style == 3:
        for corner in ((0, 0), (1, 1), (0, 1), (1, 0))[: pick(random, (2, 4))]:
            sheet.disc(*corner, random.uniform(0.08, 0.2), accent)


def certificate(random: Generator, photo: Image.Image) -> Image.Image:
    sheet = Sheet(*pick(random, ((560, 400), (560, 420), (400, 560))), _paper(random))
    accent, font = pick(random, (*_ACCENTS, colour(random, (0.4, 1), (0.3, 0.8)))), pick(random, SERIF + SANS[:1])
    if random.random() < 0.9:
        _border(sheet, random, accent)
    top = random.uniform(0.18, 0.3)
    if top > 0.25:
        sheet.disc(0.5, 0.14, 0.04, accent, INK)
    title, title_font = pick(random, (str.upper, str.title))(pick(random, _TITLES)), pick(random, SERIF + ITALIC)
    sheet.text(0.5, top, title, title_font, random.uniform(0.06, 0.1), pick(random, (accent, INK)), "mm")
    sheet.text(0.5, top + 0.09, pick(random, _SUBTITLES), font, random.uniform(0.025, 0.04), INK, "mm")
    sheet.text(0.5, top + 0.22, words(random, 2).title(), pick(random, ITALIC), random.uniform(0.04, 0.07), INK, "mm")
    if random.random() < 0.6:
        sheet.line([(0.25, top + 0.27), (0.75, top + 0.27)], accent)
    for row in range(random.integers(1, 4)):
        sheet.text(
            0.5, top + 0.33 + 0.045 * row, words(random, int(random.integers(5, 12))), font, 0.023, INK, "mm", 0.7
        )
    seal, *signatures = random.permutation((0.24, 0.5, 0.76))
    for x in signatures[: random.integers(1, 3)]:
        sheet.line([(x + step, random.normal(0.8, 0.012)) for step in np.linspace(-0.07, 0.07, 14)], (20, 30, 90))
        sheet.line([(x - 0.1, 0.83), (x + 0.1, 0.83)])
        sheet.text(x, 0.86, words(random, 2).title(), font, 0.018, INK, "mm")
    if random.random() < 0.85:
        wax, radius = pick(random, (*_ACCENTS[:2], (210, 30, 30), accent)), random.uniform(0.04, 0.075)
        sheet.disc(seal, 0.8, radius, pick(random, (wax, wax, None)), wax)
        sheet.disc(seal, 0.8, 0.7 * radius, None, pick(random, (wax, WHITE)))
    return sheet.image


def bill(random: Generator, photo: Image.Image) -> Image.Image:
    """A till receipt, or now and then an invoice."""
    is_invoice = random.random() < 0.3
    width, height = (400, 560) if is_invoice else (260, int(random.integers(380, 760)))
    sheet, font = Sheet(width, height, _paper(random)), pick(random, SANS if is_invoice else MONO + SANS[:1])
    size, ink = (
        random.uniform(0.022, 0.03) if is_invoice else random.uniform(0.04, 0.052),
        colour(random, (0, 0.3), (0, 0.35)),
    )
    step = size * width / height * random.uniform(1.3, 1.8)
    heading = pick(random, ("INVOICE", "TAX INVOICE", "RECHNUNG")) if is_invoice else words(random, 2).upper()
    x, anchor = (0.07, "lm") if is_invoice else (0.5, "mm")
    sheet.text(x, 0.06, heading, pick(random, SANS + MONO), 1.7 * size, ink, anchor)
    for row, line in enumerate(
        (words(random, 3).title(), digits(random, "TEL ### ####"), digits(random, "##/##/20##"))
    ):
        sheet.text(x, 0.06 + (row + 1.7) * step, line, font, size, ink, anchor)
    top, bottom = 0.06 + 6 * step, random.uniform(0.6, 0.72)
    for y in (top - step, bottom):
        sheet.line([(0.06, y), (0.94, y)], ink)
    for y in np.arange(top, bottom - step / 2, step):
        sheet.text(0.07, y, words(random, int(random.integers(1, 4))).upper(), font, size, ink, room=0.5)
        sheet.text(0.68, y, digits(random, "#"), font, size, ink, "rm")
        sheet.text(0.93, y, digits(random, pick(random, ("#.##", "##.##"))), font, size, ink, "rm")
        if is_invoice:
            sheet.line([(0.06, y + step / 2), (0.94, y + step / 2)], (190, 190, 190))
    for row, name in enumerate(("TOTAL", "TAX", "CASH"), 1):
        sheet.text(0.55 if is_invoice else 0.07, bottom + row * step, name, font, 1.15 * size, ink)
        sheet.text(0.93, bottom + row * step, digits(random, "###.##"), font, 1.15 * size, ink, "rm")
    if random.random() < 0.5:
        for x in random.uniform(0.25, 0.75, 50):
            sheet.line([(x, 0.91), (x, 0.96)], ink)
    return sheet.image


def card(random: Generator, photo: Image.Image) -> Image.Image:
    sheet = Sheet(428, 270, colour(random, (0.1, 1), (0.1, 0.9)))
    if random.random() < 0.35:
        sheet.picture((0, 0, 1, 1), photo.filter(ImageFilter.GaussianBlur(random.uniform(5, 20))))
    for _ in range(random.integers(4)):
        x, y = random.uniform(-0.2, 1.2, 2)
        sheet.disc(x, y, random.uniform(0.2, 0.7), (*colour(random, (0, 1), (0, 1)), 70))
    ink, font = WHITE if np.asarray(sheet.image).mean() < 160 else INK, pick(random, SANS + SERIF)
    x, anchor = pick(random, ((0.07, "lm"), (0.93, "rm")))
    sheet.text(x, 0.14, f"{words(random, 1).title()} Bank", font, random.uniform(0.05, 0.08), ink, anchor)
    sheet.box((0.11, 0.33, 0.25, 0.51), pick(random, ((215, 180, 90), (200, 200, 200))), (90, 80, 60), 1, 7)
    for y in (0.39, 0.45):
        sheet.line([(0.11, y), (0.25, y)], (90, 80, 60))
    if random.random() < 0.85:
        sheet.text(0.1, 0.63, digits(random, "#### #### #### ####"), pick(random, MONO), 0.068, ink, room=0.85)
        sheet.text(0.42, 0.76, digits(random, "##/##"), MONO[0], 0.04, ink)
    sheet.text(0.1, 0.87, words(random, 2).upper(), MONO[0], 0.045, ink, room=0.55)
    if random.random() < 0.5:
        for x in (0.8, 0.88):
            sheet.disc(x, 0.84, 0.06, (*colour(random, (0.7, 1), (0.8, 1)), 220))
    else:
        sheet.text(0.95, 0.86, words(random, 1).upper()[:5], ITALIC[0], 0.075, ink, "rm")
    corners = Sheet(*sheet.image.size, (0, 0, 0))
    corners.box((0, 0, 1, 1), WHITE, radius=16)
    sheet.image.putalpha(corners.image.convert("L"))
    return sheet.image


def screenshot(random: Generator, photo: Image.Image) -> Image.Image:
    """A list, a chat or a feed, on a phone or a desktop."""
    paper, ink = pick(random, ((WHITE, INK), ((242, 242, 246), INK), ((22, 22, 26), WHITE)))
    width, height = pick(random, ((300, 620), (300, 540), (640, 400)))
    sheet, accent, unit = Sheet(width, height, paper), colour(random, (0.5, 1), (0.5, 0.95)), 13 / width
    bar, bar_ink = pick(random, ((accent, WHITE), (paper, ink)))
    sheet.box((0, 0, 1, 0.11), bar)
    sheet.text(0.04, 0.02, digits(random, "1#:2#"), SANS[1], 0.8 * unit, bar_ink)
    sheet.box((0.91, 0.012, 0.96, 0.028), bar_ink, radius=2)
    sheet.text(0.04, 0.075, f"← {words(random, 2).title()}", SANS[0], 1.3 * unit, bar_ink)
    left, style, y = 0.26 if width > height else 0.04, random.integers(3), 0.13
    for row in range(10 * (width > height)):
        sheet.text(0.03, 0.17 + 0.07 * row, words(random, 1).title(), SANS[0], unit, ink)
    while y < 0.82:
        if style == 2 and y < 0.6 and random.random() < 0.4:
            sheet.picture((left, y, 0.96, y + 0.22), photo)
            y += 0.23
        x = left + pick(random, (0, 0.25)) if style == 1 else left + 3.6 * unit
        if style == 1:
            sheet.box((x, y, x + 0.62, y + 0.075), (*(accent if x > left else (128, 128, 128)), 70), radius=10)
        else:
            sheet.disc(left + 1.4 * unit, y + 0.04, 1.3 * unit, colour(random, (0.3, 0.9), (0.6, 1)))
        sheet.text(x + 0.02, y + 0.022, words(random, 3).capitalize(), pick(random, SANS), unit, ink, room=0.55)
        sheet.text(x + 0.02, y + 0.055, words(random, 6), SANS[0], 0.8 * unit, (130, 130, 135), room=0.55)
        y += 0.092
    for x in np.linspace(0.14, 0.86, 4):
        sheet.disc(x, 0.96, 0.7 * unit, None, pick(random, (accent, ink)))
    return sheet.image


def plain_page(random: Generator, photo: Image.Image) -> Image.Image:
    """Prose, sometimes with a picture, or nearly blank."""
    sheet, font = Sheet(400, 560, _paper(random)), pick(random, (SERIF[0], SERIF[2], SANS[0], ITALIC[2]))
    size, y, end = random.uniform(0.022, 0.034), 0.15, pick(random, (0.2, 0.6, 0.92, 0.92, 0.92))
    x, anchor = pick(random, ((0.1, "lm"), (0.5, "mm")))
    sheet.text(x, 0.09, words(random, 3).title(), font, size * random.uniform(1, 2), INK, anchor)
    if random.random() < 0.2:
        sheet.picture((0.1, y, 0.9, y + 0.25), photo)
        y += 0.28
    while y < end:
        ends_paragraph = random.random() < 0.15
        sheet.text(0.1, y, words(random, 4 if ends_paragraph else 18), font, size)
        y += size * (1.1 + ends_paragraph)
    return sheet.image


def book(random: Generator, photo: Image.Image) -> Image.Image:
    """Open, or its cover."""
    if random.random() < 0.5:
        sheet = Sheet(640, 450, WHITE)
        for left in (0, 0.5):
            sheet.picture((left, 0, left + 0.5, 1), plain_page(random, photo))
        for width in range(4, 44, 8):
            sheet.line([(0.5, 0), (0.5, 1)], (0, 0, 0, 25), width)
        return sheet.image
    sheet, ink = Sheet(360, 540, colour(random, (0.2, 1), (0.15, 0.8))), colour(random, (0, 0.4), (0.9, 1))
    if random.random() < 0.5:
        sheet.picture((0.1, 0.42, 0.9, 0.8), photo)
    for y, size in ((0.15, 0.12), (0.28, 0.1), (0.9, 0.055)):
        sheet.text(0.5, y, words(random, 2).title(), pick(random, SERIF + SANS), size, ink, "mm")
    return sheet.image
