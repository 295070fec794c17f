"""The pairwise marginals, as SPA and coupled NMF read them."""

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._marginals.marginal_counts import pair_totals


class Pairs:
    """Stacked pair counts. `totals[j, k]` is a pair's sample size, and zero if it is absent."""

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
