"""From one photo's bytes to its row of the index."""

import json
import re
from datetime import datetime
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from edge_runtime.analyzer import Analyzer
from edge_runtime.errors import ImageError
from edge_runtime.library.index import SCORE_TYPE
from edge_runtime.pictures.decoding import decode
from edge_runtime.tasks.album import ALBUM

Record = dict[str, Any]
# The columns that follow from a file's content, and so hold for any copy of it.
COLUMNS = ("width", "height", "taken", "tagger", "scores", "estimator", "faces", "error")
BLANK: Record = dict.fromkeys(COLUMNS)


class Examiner:
    def __init__(self, analyzer: Analyzer, ages: bool) -> None:
        analyzer.load(tags=True, faces=ages)
        self._analyzer = analyzer
        self.tagger = analyzer.fingerprint(tags=True)
        self.estimator = analyzer.fingerprint(faces=True) if ages else None

    def is_current(self, tagger: str | None, estimator: str | None) -> bool:
        return tagger == self.tagger and self.estimator in (None, estimator)

    def complete(self, data: bytes, known: Record) -> Record:
        """`known`, the record of the same content, with whatever it lacks or has from another bundle."""
        tags, faces = known["tagger"] != self.tagger, self.estimator not in (None, known["estimator"])
        if not tags and not faces:
            return known
        try:
            picture = decode(data, self._analyzer.need(tags=tags, faces=faces))
            record = known | {"width": picture.size[0], "height": picture.size[1], "taken": _taken(picture.exif)}
            if tags:
                scores = np.array(list(self._analyzer.answer(ALBUM, picture).scores.values()), SCORE_TYPE)
                record |= {"tagger": self.tagger, "scores": scores.tobytes()}
            if faces:
                found = [face.to_json() for face in self._analyzer.faces_in_picture(picture)]
                record |= {"estimator": self.estimator, "faces": json.dumps(found)}
        except ImageError as error:
            return BLANK | {"error": str(error)}
        return record


def _taken(exif: Image.Exif) -> str | None:
    """The camera's local time, in ISO 8601."""
    for tag in (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized):
        try:
            parts = re.findall(r"\d+", exif.get_ifd(ExifTags.IFD.Exif)[tag])[:6]
            return datetime(*map(int, parts)).isoformat()  # type: ignore[arg-type]
        except (KeyError, OSError, OverflowError, SyntaxError, TypeError, ValueError):
            continue  # Absent, or the zeros of a clock that was never set.
    return None
