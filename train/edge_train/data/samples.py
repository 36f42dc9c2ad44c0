"""A picture with its target."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_runtime.errors import ImageError
from edge_runtime.faces.alignment import Frame
from edge_runtime.pictures.decoding import read_file

Labels = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    folder: Path
    origin: Path
    """The list or folder that names it."""
    line: int = 0
    target: np.ndarray | None = None
    frame: Frame | None = None
    """Where the face is, in a whole photo."""
    known_digest: bytes = b""
    shape: tuple[int, int] = (0, 0)
    """This and the digest are known once the picture has been checked."""

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    def digest(self) -> bytes:
        """Of the file's bytes. An unreadable file is reported with the other faults, when the pictures are checked."""
        try:
            return self.known_digest or hashlib.sha256(read_file(self.path)).digest()
        except ImageError:
            return bytes(self.path)

    @property
    def content(self) -> bytes:
        """Changes when the pixels that a network sees do."""
        return self.digest + (repr(self.frame).encode() if self.frame else b"")


def targets_of(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.target for sample in samples])
