"""Each table's sample size and noise, in arrays that treat tables of all orders alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._marginals.marginal_counts import MarginalCounts, Places, pair_totals
from fastpmf._marginals.noise import effective_sizes, sample_sizes


@dataclass(frozen=True)
class Samples:
    """The tables that some marginals have: first the pairs, then the singles, then the triples."""

    # Each table's variables, of shape (tables, 3), filled up with -1.
    places: Ints
    n_cells: Ints
    # The rows behind each table, and the variance of the noise in each of its cells.
    n_rows: Floats
    variances: Floats

    @classmethod
    def of(cls, counts: MarginalCounts) -> "Samples":
        """List the tables. One with noise is there whatever its sum."""
        totals = pair_totals(counts.pairs, counts.schema.offsets)
        noise = np.zeros(totals.shape)
        for places, variance in counts.variances.items():
            if len(places) == 2:
                noise[places] = variance
        j, k = np.nonzero(np.triu((totals > 0) | (noise > 0)))
        others = counts.singles | counts.triples
        filled = np.array([(*key, -1, -1)[:3] for key in others], np.int64).reshape(-1, 3)
        every = np.vstack([np.column_stack([j, k, np.full(len(j), -1)]), filled])
        n_cells = np.append(counts.schema.sizes, 1)[every].prod(axis=1)
        sums = np.append(totals[j, k], [table.sum() for table in others.values()])
        variances = np.append(noise[j, k], [counts.variances.get(key, 0.0) for key in others])
        return cls(every, n_cells, sample_sizes(sums, variances * n_cells), variances)

    @cached_property
    def orders(self) -> Ints:
        """Each table's number of variables."""
        return np.asarray(np.count_nonzero(self.places >= 0, axis=1))

    @property
    def effective_rows(self) -> Floats:
        """The rows that would tell as much as each table does, with no noise."""
        return effective_sizes(self.n_rows, self.variances * self.n_cells)

    def key(self, table: int) -> Places:
        """Return a table's variables."""
        return tuple(n for n in self.places[table].tolist() if n >= 0)

    def by_pair(self, values: Floats, n_variables: int) -> Floats:
        """Put the pairs' values in a symmetric matrix, with zeros where there is no table."""
        matrix, is_pair = np.zeros((n_variables, n_variables)), self.orders == 2
        j, k, _ = self.places[is_pair].T
        matrix[j, k] = matrix[k, j] = values[is_pair]
        return matrix

    def by_variable(self, values: Floats, n_variables: int) -> Floats:
        """Sum the values of each variable's tables."""
        sums = np.bincount(self.places.ravel() + 1, values.repeat(3), n_variables + 1)
        return np.asarray(sums[1:], np.float64)
