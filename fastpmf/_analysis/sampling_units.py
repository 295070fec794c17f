"""How rows were sampled, and so how much a sum over them would vary."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, listing
from fastpmf._io.tables.domains import design_weights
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
    # The units that hold rows with a weight, less their strata, as R's `survey::degf` counts.
    degrees_of_freedom: int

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
        held = np.unique(units[design_weights(design, table) > 0])
        unit_strata = keys // table.n_rows
        sampled = np.unique(unit_strata[held])
        found = cls(units[rows], unit_strata, len(held) - len(sampled))
        if (lonely := sampled[found.sizes[sampled] < 2]).size:
            raise _lonely(design.strata, labels[lonely].tolist())
        if found.degrees_of_freedom < 1:
            raise _in_one_cluster(design)
        return found

    @classmethod
    def each_row(cls, n_rows: int) -> "SamplingUnits":
        """Take each row to have been drawn by itself, as a design of weights alone does."""
        return cls(np.arange(n_rows), np.zeros(n_rows, np.int64), max(n_rows - 1, 1))

    @property
    def sizes(self) -> Ints:
        """Each stratum's number of units."""
        return np.bincount(self.strata)

    @property
    def _corrections(self) -> Floats:
        """Each unit's n / (n - 1). A stratum of one unit holds no rows of the analysis."""
        return np.asarray((self.sizes / np.maximum(self.sizes - 1, 1))[self.strata])

    def variance(self, parts: Iterable[tuple[slice, Floats]]) -> Floats:
        """Estimate the covariance of the sum of the rows' weighted values, which come in parts."""
        sizes, is_clustered = self.sizes, len(np.unique(self.of_rows)) < len(self.of_rows)
        scales = np.sqrt(self._corrections)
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
        return np.asarray((counts * self._corrections)[self.of_rows])


def sum_by(groups: Ints, values: Floats, n_groups: int) -> Floats:
    """Sum the rows of `values` within each group."""
    from scipy.sparse import csc_array

    members = np.ones(len(groups)), groups, np.arange(len(groups) + 1)
    return np.asarray(csc_array(members, shape=(n_groups, len(groups))) @ values)


def _in_one_cluster(design: Design) -> InputError:
    rows = "rows that have a weight" if design.domain is None else "rows of the domain"
    where = "one cluster" if design.strata is None else "one cluster of each stratum"
    return InputError(
        f"The {rows} lie in only {where}, so no variance can be estimated. Study a wider "
        "subpopulation."
    )


def _lonely(strata: Name | None, labels: list[object]) -> InputError:
    if strata is None:
        return InputError("The design has only one cluster, so no variance can be estimated.")
    return InputError(
        f"In {strata!r}, these strata have only one cluster, so their variance cannot be "
        f"estimated: {listing(labels)}. Merge each with a similar stratum, or leave strata out."
    )
