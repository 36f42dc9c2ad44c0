"""Telling from a photo's tags, and a quick look, that there is nobody in it to search for.

The tags alone will not do: a tagger overlooks two in five of the people who are far away.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from edge_runtime.bundle import Classifier
from edge_runtime.faces.detector import NEED, SEARCH_SIDE
from edge_runtime.pictures.decoding import Picture

# In a longer picture the tagger sees too little.
_LONGEST_SHAPE = 2.4
_QUICK_SIDE = 640


@dataclass(frozen=True)
class Screen:
    label: str
    unlikely: float
    """Below this score, the look is at half the pixels of a search."""
    doubtful: float
    """Below this one, a preview is looked at before the photo is decoded."""

    @classmethod
    def of(cls, tagger: Classifier | None) -> "Screen | None":
        """Only a tagger on which it was measured has one."""
        found = tagger.provenance.get("evidence", {}).get("nobody") if tagger else None
        return cls(found["label"], found["unlikely"], found["doubtful"]) if found else None

    def suits(self, size: tuple[int, int]) -> bool:
        return _QUICK_SIDE < max(size) <= _LONGEST_SHAPE * min(size)

    def side(self, scores: Mapping[str, float], picture: Picture) -> int | None:
        """The long side of a look that may spare the search. None if there is nothing to spare."""
        if not picture.has(NEED(*picture.size)):
            return SEARCH_SIDE if scores[self.label] < self.doubtful else None
        return _QUICK_SIDE if scores[self.label] < self.unlikely else None
