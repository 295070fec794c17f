"""The values that many rows of a binned column share, so that draws keep them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._schema.labels import Array

# A heap has so many people, and this share of the column.
_LEAST_PEOPLE, _LEAST_SHARE = 10, 0.002
# All values recur if they are this few, none is one person's, and the usual one has so many.
_MOST_VALUES, _USUAL_PEOPLE = 1024, 5


@dataclass(frozen=True, eq=False)
class Heaps:
    """Rising values, each with its bin and the chances in that bin at which it begins and ends."""

    values: Floats = field(default_factory=lambda: np.empty(0))
    bins: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    starts: Floats = field(default_factory=lambda: np.empty(0))
    ends: Floats = field(default_factory=lambda: np.empty(0))
    # Whether the column had no other values.
    are_all: bool = False

    @classmethod
    def of(cls, values: Floats, bins: Ints, masses: Floats, people: Array) -> "Heaps":
        """Find the heaps among a column's rising values."""
        is_finite = np.isfinite(values)
        are_all = len(values) <= _MOST_VALUES and people.min() > 1 and is_finite.all()
        are_all = are_all and np.median(people) >= _USUAL_PEOPLE
        is_heap = (people >= _LEAST_PEOPLE) & (people >= _LEAST_SHARE * people.sum())
        if not len(kept := np.flatnonzero((is_heap & is_finite) | are_all)):
            return cls()
        shares = masses / np.bincount(bins, masses)[bins]
        running = np.append(0, np.cumsum(shares))
        before = running[bins.searchsorted(bins[kept])]
        chances = np.clip([running[kept] - before, running[kept + 1] - before], 0, 1)
        return cls(values[kept], bins[kept], chances[0], chances[1], bool(are_all))

    def nearest(self, values: Floats) -> Floats:
        """Move values to the nearest heap, unless they lie beyond all."""
        found = self.values[(self.values[:-1] / 2 + self.values[1:] / 2).searchsorted(values)]
        return np.where((self.values[0] <= values) & (values <= self.values[-1]), found, values)

    def within(self, edges: Sequence[float], quantiles: Floats) -> "Heaps":
        """Move to other bins, and keep the heaps that their `quantiles` still cover."""
        bins = np.searchsorted(edges, self.values)
        kept = (quantiles[bins, 0] <= self.values) & (self.values <= quantiles[bins, -1])
        return Heaps(
            self.values[kept], bins[kept], self.starts[kept], self.ends[kept], self.are_all
        )

    def pooled(self, other: "Heaps", shares: Floats, below: Floats) -> "Heaps":
        """Join two sides, given their `shares` of each bin.

        `below` has, for the heaps of both in turn, the chance of less on the other side.
        """
        values, bins = np.append(self.values, other.values), np.append(self.bins, other.bins)
        sides = np.repeat([0, 1], [len(self.values), len(other.values)])
        distinct, firsts, places = np.unique(values, return_index=True, return_inverse=True)
        chances = np.tile(below[firsts], (2, 2, 1))
        chances[sides, 0, places] = np.append(self.starts, other.starts)
        chances[sides, 1, places] = np.append(self.ends, other.ends)
        bins = bins[firsts]
        starts, ends = (shares[:, None, bins] * chances).sum(axis=0)
        starts = np.clip(np.maximum.accumulate(2 * bins + starts) - 2 * bins, 0, 1)
        return Heaps(distinct, bins, starts, np.clip(ends, 0, 1), self.are_all and other.are_all)
