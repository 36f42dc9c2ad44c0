"""What a SOURCE names. An address's secrets go to FFmpeg and nowhere else."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from edge_runtime.errors import EdgeError

_SCHEMES = ("rtsp", "rtsps", "http", "https")
# A user name has no slash, and a password that begins with digits and a slash is really a port and a path.
_ADDRESS = re.compile(
    r"(?P<scheme>\w+)://(?:(?P<user>[^:/?]*)(?::(?P<password>(?!\d+/).*))?@)?"
    r"(?P<host>(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d+)?)(?P<rest>[/?].*)?"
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
        match = _ADDRESS.fullmatch(text)
        if not match or (scheme := match["scheme"].lower()) not in _SCHEMES:
            raise SourceError(
                f"the address must be SCHEME://[USER[:PASSWORD]@]HOST/…, with one of {', '.join(_SCHEMES)}"
            )
        if password and not match["user"]:
            raise SourceError("a password needs a user in the address, as in rtsp://USER@HOST/stream")
        parts = [unquote(match["user"] or ""), password or unquote(match["password"] or "")]
        login = f"{':'.join(quote(part, safe='') for part in parts)}@" if any(parts) else ""
        rest = match["rest"] or ""
        # With another @ further on, what looks like the host may be part of the password.
        name = f"{scheme}://{'…' if '@' in rest else match['host']}"
        return cls("stream", name, f"{scheme}://{login}{match['host']}{rest}")
