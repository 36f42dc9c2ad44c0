"""Telling a video by its first bytes, where a picture was expected."""

import re

from edge_runtime.errors import ImageError

HEAD_BYTES = 600
# A picture's pixels can happen to look like the packets of MPEG-TS.
_PICTURES = (b"\xff\xd8", b"\xff\x0a", b"\x89PNG", b"GIF8", b"BM", b"II", b"MM")
_CONTAINERS = re.compile(
    rb"""
      \x1a\x45\xdf\xa3                  # Matroska and WebM
    | RIFF....AVI
    | \x30\x26\xb2\x75\x8e\x66\xcf\x11  # ASF, as in .wmv
    | FLV\x01
    | \0\0\x01[\xb3\xba]                # MPEG video, and its program stream
    | \0...(?:moov|mdat|wide)           # QuickTime from before the ftyp box
    | (?:G.{187}){3}G                   # MPEG-TS
    | ....(?:G.{191}){3}G               # MPEG-TS with a time before each packet, as in .mts
    """,
    re.DOTALL | re.VERBOSE,
)
_OTHER_BRANDS = re.compile(rb"mif[123]|msf1|miaf|hei[cxms]|hev[cxms]|avi[fs]|crx |M4[ABP] ")


def is_video(head: bytes) -> bool:
    """Whether a file that starts with those `HEAD_BYTES` is a video."""
    if head[4:8] != b"ftyp":
        return not head.startswith(_PICTURES) and bool(_CONTAINERS.match(head))
    brands = head[8 : int.from_bytes(head[:4])]
    if brands.startswith(b"M4V"):  # It lists the brand of audio too.
        return True
    return len(head) >= int.from_bytes(head[:4]) > 8 and not _OTHER_BRANDS.search(brands)


def refuse_video(head: bytes) -> None:
    if is_video(head):
        raise ImageError(
            "it is a video, not a picture: `edge-run watch` takes one, and `edge-run scan` a folder of them"
        )
