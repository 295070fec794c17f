"""A second pass, for the bins that were cut on a sample of a column's values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._io.tables.tables import Table
from fastpmf._schema.binning import Binning
from fastpmf._schema.labels import as_floats
from fastpmf._schema.privacy import without_extremes
from fastpmf._schema.schema import Variable
from fastpmf._schema.tally import Tally


class Spread(NamedTuple):
    """Some sets of finite values. An empty one has no mass, and infinite ends."""

    masses: Floats
    means: Floats
    deviations: Floats
    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, values: Floats, masses: Floats) -> "Spread":
        """Make one set of each value."""
        return cls(masses, values, np.zeros(len(values)), values, values)

    def pooled(self, bins: Ints, size: int) -> "Spread":
        """Join the sets that share a bin."""
        masses = np.bincount(bins, self.masses, size).astype(np.float64)
        shares = self.masses / np.where(masses > 0, masses, 1)[bins]
        means = np.bincount(bins, shares * self.means, size).astype(np.float64)
        unit = np.maximum(np.abs(self.means), self.deviations).max(initial=0) or 1.0
        squares = (self.means / unit - means[bins] / unit) ** 2 + (self.deviations / unit) ** 2
        deviations = unit * np.sqrt(np.bincount(bins, shares * squares, size))
        lows, highs = np.full(size, np.inf), np.full(size, -np.inf)
        np.minimum.at(lows, bins, self.lows)
        np.maximum.at(highs, bins, self.highs)
        return Spread(masses, means, deviations, lows, highs)

    def joined(self, other: "Spread", bins: Ints) -> "Spread":
        """Add `other`'s sets to ours at `bins`."""
        size = len(self.masses)
        return Spread(*np.hstack([self, other])).pooled(np.append(np.arange(size), bins), size)


class Recount:
    """Adds up, part by part, what the bins of one sampled variable hold."""

    def __init__(self, variable: Variable, tally: Tally, binning: Binning) -> None:
        self._variable, self._is_free = variable, binning.given_edges(variable.name) is None
        self._borders = edges = np.array(variable.edges)
        if self._is_free:
            # Each quantile moves halfway to the sample's next value, where it parts no near ones.
            values = np.sort(as_floats(tally.labels[tally.counts > 0]))
            after = values.take(values.searchsorted(edges, side="right"), mode="clip")
            halfway = np.minimum(edges / 2 + after / 2, np.nextafter(after, -np.inf))
            self._borders = np.where(np.isin(edges, values), halfway, edges)
        self._spread, self._infinite = self.measure(Table((), 0, list), None)

    def measure(self, table: Table, weights: Floats | None) -> tuple[Spread, Floats]:
        """Describe one part's finite values by bin, and weigh minus and plus infinity."""
        values = masses = np.empty(0)
        if (name := self._variable.name) in table.names:
            values = table.column(name).without(self._variable.guessed_gaps).floats()
            masses = np.ones(len(values)) if weights is None else weights
        infinite = np.array([masses[values == end].sum() for end in (-np.inf, np.inf)])
        kept = np.isfinite(values)
        each, bins = Spread.of(values[kept], masses[kept]), self._borders.searchsorted(values[kept])
        return each.pooled(bins, len(self._borders) + 1), infinite

    def add(self, spread: Spread, infinite: Floats) -> None:
        """Take in what `measure` found in a part."""
        self._spread = self._spread.joined(spread, np.arange(len(spread.masses)))
        self._infinite = self._infinite + infinite

    def corrected(self, tally: Tally) -> Variable:
        """Return the variable with exact means and deviations, and with its extremes blurred."""
        variable, borders, spread = self._variable, self._borders, self._spread
        assert variable.contents is not None
        # An edge that was moved is its bin's last value again.
        edges = np.where(borders != np.array(variable.edges), spread.highs[:-1], borders)
        # An infinite value counts as the nearest finite one, as it does in memory.
        ends, seen = np.array([spread.lows.min(), spread.highs.max()]), self._infinite > 0
        outer = np.array([0, len(borders)])
        spread = spread.joined(Spread.of(ends[seen], self._infinite[seen]), outer[seen])
        held, quantiles = spread.masses > 0, variable.contents.quantiles.copy()
        lows, highs = spread.lows[held], spread.highs[held]
        quantiles[held] = np.clip(quantiles[held], lows[:, None], highs[:, None])
        quantiles[held, 0], quantiles[held, -1] = lows, highs
        means = np.clip(spread.means, quantiles[:, 0], quantiles[:, -1])
        contents = replace(
            variable.contents, means=means, deviations=spread.deviations, quantiles=quantiles
        )
        exact = replace(variable, edges=tuple(edges.tolist()), contents=contents)
        return without_extremes(exact, tally.without(exact.guessed_gaps), self._is_free, ends)
