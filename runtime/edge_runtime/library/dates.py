"""When a photo was taken, and which way up it is, by all that speaks of it."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from edge_runtime.library.companions import read_sidecar
from edge_runtime.library.embedded import Embedded
from edge_runtime.library.rdf import named
from edge_runtime.library.takeout import takeout_dates
from edge_runtime.library.xmp import own_values
from edge_runtime.pictures.orientation import turn_between

_XMP_DATES = [named(name) for name in ("exif:DateTimeOriginal", "photoshop:DateCreated", "xmp:CreateDate")]
# Only with the year first: 01-02-2020 could be either day.
_IN_A_NAME = re.compile(
    r"(?<![0-9a-fA-F]{2})(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)"
    r"(?:(?:[-_ T]| at )?([01]\d|2[0-3])[-_.:]?([0-5]\d)[-_.:]?([0-5]\d)(?:\d{3})?)?(?!\d)"
)
# A year, or a year and a month. XMP leaves the rest out, and EXIF and IPTC fill it with zeros or blanks.
_WITHOUT_A_DAY = re.compile(r"([12]\d{3})(?:[-:/.](\d\d?|  )?(?:[-:/.](?:(?:00|  ).*)?|[ T]\d\d:.*)?)?")
_START_OF_A_YEAR = "0000-01-01T00:00:00"
Dates = Callable[[], Iterable[str]]


def taken(path: Path, companions: Sequence[Path], embedded: Embedded | None, in_a_video: str = "") -> str | None:
    """The camera's local time, in ISO 8601. A sidecar's comes first, since that is where managers put corrections.

    A date without a day stands for the start of its month or year, unless a later source has a day within that.
    """
    sidecars, takeout = ([one for one in companions if (one.suffix == ".json") == wanted] for wanted in (False, True))
    sources: list[Dates] = [partial(_in_a_sidecar, sidecar) for sidecar in sidecars]
    if embedded:
        sources += [
            embedded.exif_dates,
            lambda: (date for name in _XMP_DATES for date in embedded.xmp.values(name)),
            embedded.iptc_dates,
        ]
    sources += [
        lambda: [in_a_video],
        *(partial(takeout_dates, file) for file in takeout),
        partial(_in_a_name, path.stem),
    ]
    known = ""
    for source in sources:
        with contextlib.suppress(Exception):  # A damaged source gives way to the next, and raises nearly anything.
            for date in map(_parsed, source()):
                if date and date.startswith(known):
                    known = date
                if len(known) == len(_START_OF_A_YEAR):
                    return known
    return known + _START_OF_A_YEAR[len(known) :] if known else None


def turn(companions: Sequence[Path], embedded: Embedded) -> int | None:
    """What a sidecar's orientation adds to the photo's own, as an EXIF orientation. None for nothing."""
    for sidecar in (one for one in companions if one.suffix != ".json"):
        with contextlib.suppress(Exception):
            return turn_between(
                embedded.orientation, int(own_values(read_sidecar(sidecar), named("tiff:Orientation"))[0])
            )
    return None


def _in_a_sidecar(path: Path) -> Iterator[str]:
    packet = read_sidecar(path)
    return (date for name in _XMP_DATES for date in own_values(packet, name))


def _in_a_name(stem: str) -> list[str]:
    found = [" ".join(filter(None, (match[1], *match.groups()[2:]))) for match in _IN_A_NAME.finditer(stem)]
    dates = [date for date in map(_parsed, found) if date and date <= datetime.now().isoformat()]
    return dates if len({date[:10] for date in dates}) == 1 else []


def _parsed(text: str) -> str | None:
    """In ISO 8601 without a time zone, or only YYYY-MM or YYYY. None for the zeros of a clock that was never set."""
    if vague := _WITHOUT_A_DAY.fullmatch(text.strip("\x00 \t\r\n")):
        year, month = int(vague[1]), int((vague[2] or "").strip() or 0)
        if month > 12:
            return None
        return f"{year}-{month:02}" if month else str(year)
    parts = re.findall(r"\d+", re.sub(r"(?<=\d:\d\d)(\.\d+)?(Z|[+-]\d\d:?\d\d)$", "", text.strip()))[:6]
    try:
        return datetime(*map(int, parts)).isoformat()  # type: ignore[arg-type]
    except (OverflowError, TypeError, ValueError):
        return None
