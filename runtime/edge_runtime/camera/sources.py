"""What a SOURCE names. An address's secrets go to FFmpeg and nowhere else."""

import contextlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult, quote, unquote_to_bytes, urlsplit

from edge_runtime.errors import EdgeError

# The schemes, with the length at which FFmpeg cuts off USER:PASSWORD, in its percent-encoded form.
_LONGEST_LOGIN = {"rtsp": 127, "rtsps": 127, "http": 1023, "https": 1023}
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]+)?")
_REMEDY = (
    "Percent-encode it (/ is %2F, ? is %3F, # is %23, [ is %5B, ] is %5D), "
    "or leave it out of the address and give it in EDGE_CAMERA_PASSWORD or --password-file"
)


class SourceError(EdgeError):
    """A source is wrong from the start."""


@dataclass(frozen=True)
class VideoSource:
    kind: Literal["file", "device", "stream"]
    name: str
    """Safe to show. Of an address only the scheme and host, since cameras take passwords in paths and queries too."""
    target: str = field(repr=False)

    @classmethod
    def parse(cls, text: str, password: str | None = None) -> "VideoSource":
        """A file, a device's number or path, or an address. `password` is for the user that the address names."""
        if "://" in text:
            return cls._stream(text.strip(), password)
        path = Path(f"/dev/video{text}" if text.isdecimal() else text)
        # It may be a mistyped address.
        name = "the source" if re.search(r"[@?=]|^\w+:", text) else str(path)
        try:
            if path.is_char_device():
                return cls("device", name, str(path))
            if path.is_file():
                return cls("file", name, str(path.absolute()))  # FFmpeg would take a colon for a protocol's.
        except OSError as error:
            raise SourceError(f"{name}: {error.strerror}") from None
        raise SourceError(f"{name}: no such video file or camera device. An address starts with rtsp:// or http://")

    @classmethod
    def _stream(cls, text: str, password: str | None) -> "VideoSource":
        address = _split(text)
        host = address.netloc.rpartition("@")[2]
        rest = text[len(f"{address.scheme}://{address.netloc}") :]
        # An @ after the host may end a login that has a /, ? or # in it. What looks like a port then starts a password.
        may_be_a_login = not password and ":" in text.partition("://")[2].rpartition("@")[0]
        if "@" in rest and (may_be_a_login or address.password is not None or not rest.startswith("/")):
            raise SourceError(
                "the address has an @ after its host, so it is unclear which is the host. "
                f"Write an @ in a path as %40. Is it the end of a password? {_REMEDY}"
            )
        if password and not address.username:
            raise SourceError("a password needs a user in the address, as in rtsp://USER@HOST/stream")
        user = unquote_to_bytes(address.username or "")
        secret = os.fsencode(password) if password else unquote_to_bytes(address.password or "")
        login = f"{quote(user, safe='')}:{quote(secret, safe='')}" if user or secret else ""
        if len(login) > (longest := _LONGEST_LOGIN[address.scheme]):
            raise SourceError(
                f"the user and password take {len(login)} characters, and FFmpeg cuts them off at {longest}. "
                "Most punctuation counts as three. Give the camera a shorter password"
            )
        name = f"{address.scheme}://{'…' if '@' in rest else host}"  # The host could still be part of a password.
        return cls("stream", name, f"{address.scheme}://{login}{'@' if login else ''}{host}{rest}")


def _split(text: str) -> SplitResult:
    """An address's parts. The parser's own errors repeat the text, so none is passed on."""
    with contextlib.suppress(ValueError):
        address = urlsplit(text)
        is_whole = text.isprintable() and _HOST.fullmatch(address.netloc.rpartition("@")[2]) and address.port != 0
        if is_whole and address.scheme in _LONGEST_LOGIN:
            return address
    form = f"the address must be SCHEME://[USER[:PASSWORD]@]HOST/…, with one of {', '.join(_LONGEST_LOGIN)}"
    raise SourceError(f"{form}. Does the password have a /, ?, #, [ or ]? {_REMEDY}" if "@" in text else form)
