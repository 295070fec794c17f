"""How rows were sampled, and so how much a sum over them would vary."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, listing
from fastpmf._io.tables.entries import identify
from fastpmf._io.tables.tables import Table
from fastpmf._schema.design import Design
from fastpmf._schema.labels import Name


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """The primary sampling units: each row's, and each one's stratum.

    Units with no row in the analysis still count, since another sample might have had some there.
    """

    of_rows: Ints
    strata: Ints

    @classmethod
    def of(cls, design: Design, table: Table, rows: Ints) -> "SamplingUnits":
        """Read the units of a table, and keep those of some of its rows."""
        labels, strata = np.zeros(1), np.zeros(table.n_rows, np.int64)
        if design.strata is not None:
            labels, strata = identify(table.column(design.strata), f"stratum in {design.strata!r}")
        clusters = np.arange(table.n_rows)
        if design.cluster is not None:
            clusters = identify(table.column(design.cluster), f"cluster in {design.cluster!r}")[1]
        keys, units = np.unique(strata * table.n_rows + clusters, return_inverse=True)
        found = cls(units[rows], keys // table.n_rows)
        if (found.sizes < 2).any():
            raise _lonely(design.strata, labels[found.sizes < 2].tolist())
        return found

    @property
    def sizes(self) -> Ints:
        """Each stratum's number of units."""
        return np.bincount(self.strata)

    @property
    def degrees_of_freedom(self) -> int:
        """The units, less the strata."""
        return len(self.strata) - len(self.sizes)

    def variance(self, parts: Iterable[tuple[slice, Floats]]) -> Floats:
        """Estimate the covariance of the sum of the rows' weighted values, which come in parts."""
        sizes, is_clustered = self.sizes, len(np.unique(self.of_rows)) < len(self.of_rows)
        scales = np.sqrt(sizes / (sizes - 1))[self.strata]
        # A unit of one row is squared at once, so that no table of all the rows is needed.
        squares, by_unit, by_stratum = np.zeros((3, 1, 1))
        for rows, values in parts:
            units = self.of_rows[rows]
            scaled = values * scales[units, None]
            by_stratum = by_stratum + sum_by(self.strata[units], scaled, len(sizes))
            if is_clustered:
                by_unit = by_unit + sum_by(units, scaled, len(self.strata))
            else:
                squares = squares + scaled.T @ scaled
        return np.asarray(squares + by_unit.T @ by_unit - (by_stratum.T / sizes) @ by_stratum)

    def multipliers(self, rng: np.random.Generator) -> Floats:
        """Redraw all but one of each stratum's units, with replacement (Rao and Wu 1988)."""
        sizes = self.sizes
        strata = np.arange(len(sizes)).repeat(sizes - 1)
        drawn = (np.cumsum(sizes) - sizes)[strata] + rng.integers(sizes[strata])
        counts = np.bincount(drawn, minlength=len(self.strata))
        return np.asarray((counts * (sizes / (sizes - 1))[self.strata])[self.of_rows])


def sum_by(groups: Ints, values: Floats, n_groups: int) -> Floats:
    """Sum the rows of `values` within each group."""
    from scipy.sparse import csc_array

    members = np.ones(len(groups)), groups, np.arange(len(groups) + 1)
    return np.asarray(csc_array(members, shape=(n_groups, len(groups))) @ values)


def _lonely(strata: Name | None, labels: list[object]) -> InputError:
    if strata is None:
        return InputError("The design has only one cluster, so no variance can be estimated.")
    return InputError(
        f"In {strata!r}, these strata have only one cluster, so their variance cannot be "
        f"estimated: {listing(labels)}. Merge each with a similar stratum, or leave strata out."
    )
