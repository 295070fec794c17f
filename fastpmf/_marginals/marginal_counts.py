"""Counts of one, two and three variables, as the solvers read them."""

import math
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastpmf._base.checks import Floats, Ints, check_memory
from fastpmf._rows.rows import Rows
from fastpmf._schema.schema import Schema

# Tables are keyed by their variables' places, in rising order.
Places: TypeAlias = tuple[int, ...]
Tables: TypeAlias = dict[Places, Floats]


class CountedRows(NamedTuple):
    """The rows whose weights were summed into some tables."""

    n_rows: int
    total_weight: float
    # Whether the weights are relative, so that the tables stand for `n_rows`, whatever their sums.
    relative: bool


@dataclass(frozen=True, eq=False)
class MarginalCounts:
    """The value behind `Marginals`."""

    schema: Schema
    # Every pair of stacked levels. The diagonal counts each level, and is never negative.
    pairs: Floats
    triples: Tables = field(default_factory=dict)
    # Whether the tables are probabilities with no sample size.
    exact: bool = False
    # One-way tables that were published as such.
    singles: Tables = field(default_factory=dict)
    # The variance of the noise in each cell, for the tables that have any.
    variances: dict[Places, float] = field(default_factory=dict)
    # None for published tables, which are in rows already.
    counted: CountedRows | None = None

    @property
    def unit(self) -> float:
        """The sum of weights that counts as one row."""
        rows = self.counted
        return rows.total_weight / rows.n_rows if rows and rows.relative else 1.0

    def in_rows(self) -> "MarginalCounts":
        """Scale sums of relative weights, as a fit to their rows would scale the weights."""
        if (unit := self.unit) == 1:
            return self
        triples = {places: table / unit for places, table in self.triples.items()}
        return replace(self, pairs=self.pairs / unit, triples=triples, counted=None)

    def recode(self, schema: Schema) -> "MarginalCounts":
        """Move to a schema that has every level with a count."""
        found = schema.locate(self.schema)
        kept = found >= 0
        pairs = empty_pairs(schema)
        pairs[np.ix_(found[kept], found[kept])] = self.pairs[np.ix_(kept, kept)]

        def places_of(old: Places) -> list[int]:
            return [schema.index(self.schema.names[place]) for place in old]

        def moved(tables: Tables) -> Tables:
            result = {}
            for old, table in tables.items():
                places = places_of(old)
                spans = [self.schema.span(self.schema.names[n]) for n in old]
                axes = [found[s] - schema.offsets[n] for s, n in zip(spans, places, strict=True)]
                wider = np.zeros(schema.sizes[places])
                wider[np.ix_(*axes)] = table
                result[tuple(sorted(places))] = wider.transpose(np.argsort(places))
            return result

        variances = {
            tuple(sorted(places_of(old))): variance
            for old, variance in self.variances.items()
            if all(self.schema.names[place] in schema for place in old)
        }
        triples, singles = moved(self.triples), moved(self.singles)
        return MarginalCounts(schema, pairs, triples, self.exact, singles, variances, self.counted)

    def __add__(self, other: "MarginalCounts") -> "MarginalCounts":
        schema = self.schema.union(other.schema)
        ours, theirs = self.recode(schema), other.recode(schema)
        if (one := self.counted) and (two := other.counted):
            sums = one.n_rows + two.n_rows, one.total_weight + two.total_weight
            counted = CountedRows(*sums, one.relative or two.relative)
        else:
            # Weights share no scale with published counts, but rows do.
            ours, theirs, counted = ours.in_rows(), theirs.in_rows(), None
        sizes = np.array([ours.pairs.diagonal(), theirs.pairs.diagonal()])
        variables = (
            v.pooled(other.schema[v.name], sizes[:, schema.span(v.name)])
            if v.edges is not None and v.name in self.schema and v.name in other.schema
            else v
            for v in schema
        )
        return MarginalCounts(
            Schema(variables, schema.columns),
            ours.pairs + theirs.pairs,
            _added(ours.triples, theirs.triples),
            singles=_added(ours.singles, theirs.singles),
            variances=_added(ours.variances, theirs.variances),
            counted=counted,
        )


def _added(first: dict[Places, Any], second: dict[Places, Any]) -> dict[Places, Any]:
    return {places: first.get(places, 0) + second.get(places, 0) for places in first | second}


def empty_pairs(schema: Schema) -> Floats:
    """Allocate the counts of every pair of levels."""
    size = int(schema.offsets[-1])
    check_memory(16 * size**2, f"The pairs of {size:,} levels", "Use fewer variables or levels.")
    return np.zeros((size, size))


def pair_totals(pairs: Floats, offsets: Ints) -> Floats:
    """Sum each table of the stacked pairs, with zero for a variable with itself."""
    filled = np.flatnonzero(np.diff(offsets))
    totals = np.zeros((len(offsets) - 1,) * 2)
    rows = np.add.reduceat(pairs, offsets[filled], axis=1)
    totals[np.ix_(filled, filled)] = np.add.reduceat(rows, offsets[filled], axis=0)
    np.fill_diagonal(totals, 0)
    return totals


def choose_triples(schema: Schema, most: int | None = None, seed: int = 0) -> Ints:
    """List all triples, or `most` random ones that cover the variables evenly."""
    n, sizes = len(schema), schema.sizes.astype(np.float64)
    n_all = math.comb(n, 3)
    count = n_all if most is None else min(most, n_all)
    cells = (sizes.sum() ** 3 - 3 * sizes.sum() * (sizes**2).sum() + 2 * (sizes**3).sum()) / 6
    check_memory(
        (24 * cells / max(n_all, 1) + 600) * count,
        f"The tables of {count:,} triples",
        "Cap them with fit(..., max_triples=...), or use pairs or EM.",
    )
    if count == n_all:
        return np.array(list(combinations(range(n), 3)), np.int64).reshape(-1, 3)
    rng = np.random.default_rng(seed)
    chosen: dict[tuple[int, ...], None] = {}
    while len(chosen) < count:
        shuffled = np.resize(rng.permutation(n), (-(-n // 3), 3))
        chosen.update(dict.fromkeys(map(tuple, np.sort(shuffled).tolist())))
    return np.array(sorted(list(chosen)[:count]))


def count_triples(rows: Rows, triples: Ints) -> Tables:
    """Count `triples`, and leave out those that no row observes."""
    shapes = rows.schema.sizes[triples]
    tables = np.split(rows.triple_counts(triples), np.cumsum(shapes.prod(axis=1)))
    return {
        tuple(places): table.reshape(shape)
        for places, shape, table in zip(triples.tolist(), shapes.tolist(), tables, strict=False)
        if table.any()
    }


class Pairs:
    """Stacked pair counts, as SPA and coupled NMF read them.

    `totals[j, k]` is a pair's sample size, and zero if it is absent.
    """

    def __init__(self, counts: Floats, offsets: Ints, exact: bool = False) -> None:
        self.counts, self.offsets, self.exact = counts, offsets, exact
        self.sizes = np.diff(offsets)
        self.totals = pair_totals(counts, offsets)
        self.available = self.totals > 0

    def tables(self, down: Ints, across: Ints) -> Floats:
        """Stack the tables of some variables with others, each summing to 1, or 0 if absent."""
        totals = np.where(self.available, self.totals, np.inf)[np.ix_(down, across)]
        tables = self.counts[np.ix_(self.levels_of(down), self.levels_of(across))]
        # A division, since the reciprocal of a tiny total would overflow.
        tables /= totals.repeat(self.sizes[down], axis=0).repeat(self.sizes[across], axis=1)
        return tables

    def spread(self, per_pair: Floats) -> Floats:
        """Repeat one number per pair of variables over their levels."""
        return per_pair.repeat(self.sizes, axis=0).repeat(self.sizes, axis=1)

    def levels_of(self, variables: Ints) -> Ints:
        """List some variables' stacked levels."""
        sizes = self.sizes[variables]
        shifts = self.offsets[variables] - (np.cumsum(sizes) - sizes)
        return np.asarray(np.arange(sizes.sum()) + np.repeat(shifts, sizes))
