"""Telling from a photo's tags that there is nobody in it to look for."""

from collections.abc import Mapping
from dataclasses import dataclass

from edge_runtime.bundle import Classifier

# In a longer picture the tagger sees too little.
_LONGEST_SHAPE = 2.4


@dataclass(frozen=True)
class Screen:
    label: str
    below: float

    @classmethod
    def of(cls, tagger: Classifier | None) -> "Screen | None":
        """Only a tagger on which it was measured has one."""
        found = tagger.provenance.get("evidence", {}).get("nobody") if tagger else None
        return cls(found["label"], found["below"]) if found else None

    def suits(self, size: tuple[int, int]) -> bool:
        return max(size) <= _LONGEST_SHAPE * min(size)

    def shows_nobody(self, scores: Mapping[str, float]) -> bool:
        return scores[self.label] < self.below
