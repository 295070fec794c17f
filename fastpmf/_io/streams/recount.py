"""A second pass, for the bins that were cut on a sample of a column's values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._io.tables.tables import Table
from fastpmf._schema.binning import Binning
from fastpmf._schema.labels import Name
from fastpmf._schema.privacy import without_extremes
from fastpmf._schema.schema import Schema, Variable
from fastpmf._schema.tally import Tallies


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


# For each column: its bins' finite values, and the weights of minus and plus infinity.
Found: TypeAlias = Mapping[Name, tuple[Spread, Floats]]


@dataclass(frozen=True)
class Recount:
    """The `borders` at which to part each sampled column of a schema."""

    schema: Schema
    borders: Mapping[Name, Floats]

    @classmethod
    def of(cls, tallies: Tallies, schema: Schema, binning: Binning) -> "Recount":
        """Move each quantile halfway to the sample's next value, where it parts no near ones."""
        borders = {}
        for name, tally in tallies.items():
            if tally.n_forgotten and name in schema and (given := schema[name].edges) is not None:
                borders[name] = edges = np.array(given)
                if binning.given_edges(name) is None:
                    values = np.sort(tally.labels[tally.counts > 0].astype(np.float64))
                    after = values.take(values.searchsorted(edges, side="right"), mode="clip")
                    halfway = np.minimum(edges / 2 + after / 2, np.nextafter(after, -np.inf))
                    borders[name] = np.where(np.isin(edges, values), halfway, edges)
        return cls(schema, borders)

    def measure(self, table: Table, weights: Floats | None) -> Found:
        """Describe one piece's values."""
        found = {}
        for name, borders in self.borders.items():
            values = masses = np.empty(0)
            if name in table.names:
                values = table.column(name).without(self.schema[name].guessed_gaps).floats()
                masses = np.ones(len(values)) if weights is None else weights
            infinite = np.array([masses[values == end].sum() for end in (-np.inf, np.inf)])
            kept = np.isfinite(values)
            each, bins = Spread.of(values[kept], masses[kept]), borders.searchsorted(values[kept])
            found[name] = each.pooled(bins, len(borders) + 1), infinite
        return found

    @staticmethod
    def add(ours: Found, theirs: Found) -> Found:
        """Describe two pieces together."""
        return {
            name: (
                spread.joined(theirs[name][0], np.arange(len(spread.masses))),
                infinite + theirs[name][1],
            )
            for name, (spread, infinite) in ours.items()
        }

    def corrected(self, found: Found, tallies: Tallies, binning: Binning) -> Schema:
        """Return the schema with exact means and deviations, and with its extremes blurred."""
        variables = {variable.name: variable for variable in self.schema}
        for name, borders in self.borders.items():
            exact = _corrected(variables[name], borders, *found[name])
            tally, is_free = (
                tallies[name].without(exact.guessed_gaps),
                not binning.given_edges(name),
            )
            ends = np.array([found[name][0].lows.min(), found[name][0].highs.max()])
            variables[name] = without_extremes(exact, tally, is_free, ends)
        return Schema(variables.values(), self.schema.columns)


def _corrected(variable: Variable, borders: Floats, spread: Spread, infinite: Floats) -> Variable:
    old = variable.contents
    assert old is not None
    # An edge that was moved is its bin's last value again.
    edges = np.where(borders != np.array(variable.edges), spread.highs[:-1], borders)
    # An infinite value counts as the nearest finite one, as it does in memory.
    ends, seen = np.array([spread.lows.min(), spread.highs.max()]), infinite > 0
    outer = np.array([0, len(borders)])
    spread = spread.joined(Spread.of(ends[seen], infinite[seen]), outer[seen])
    held, quantiles = spread.masses > 0, old.quantiles.copy()
    quantiles[held] = np.clip(quantiles[held], spread.lows[held, None], spread.highs[held, None])
    quantiles[held, 0], quantiles[held, -1] = spread.lows[held], spread.highs[held]
    means = np.clip(spread.means, quantiles[:, 0], quantiles[:, -1])
    contents = replace(old, means=means, deviations=spread.deviations, quantiles=quantiles)
    return replace(variable, edges=tuple(edges.tolist()), contents=contents)
