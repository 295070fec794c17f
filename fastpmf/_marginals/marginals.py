"""Tables of one, two and three variables."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints, check_integer
from fastpmf._base.errors import AbsentKeyError, InputError, InputTypeError, counted
from fastpmf._io.files.archive import File
from fastpmf._io.inputs.training import open_rows
from fastpmf._io.inputs.weighting import weighting_of
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._marginals import crosstabs
from fastpmf._marginals.marginal_counts import (
    CountedRows,
    MarginalCounts,
    choose_triples,
    count_triples,
)
from fastpmf._marginals.marginals_file import load_counts, save_counts
from fastpmf._marginals.samples import Samples
from fastpmf._schema.binning import Binning
from fastpmf._schema.labels import Label, Name
from fastpmf._shapes.free import Free


@dataclass(frozen=True, eq=False, repr=False)
class Marginals(Mapping[tuple[Name, ...], Floats]):
    """The tables of the pairs, and perhaps triples, of variables that were observed together.

    Build one with `fastpmf.count_marginals`, `fastpmf.read_marginals` or `from_tables`. `m[j, k]`
    is one normalised table, with the variables in either order, and `a + b` merges two by name and
    label. A pair that was never observed together is absent from the mapping. A one-way table is
    in it only if it was given.

    In a table with noise, `m[j, k]` takes negative counts as 0, and is uniform if none is positive.
    `counts` has them as they were given. `a + b` adds the variances of their noise.

    See Also
    --------
    fastpmf.count_marginals : Count the tables from rows.
    fastpmf.fit : Learn a model from them, by any method but EM.

    Examples
    --------
    >>> import fastpmf
    >>> north = fastpmf.count_marginals({"age": ["old"] * 3, "travel": ["car", "car", "bike"]})
    >>> south = fastpmf.count_marginals({"age": ["young"], "travel": ["bike"]})
    >>> both = north + south
    >>> both.levels["age"], both.levels["travel"]
    (('old', 'young'), ('bike', 'car'))
    >>> both["age", "travel"]
    array([[0.25, 0.5 ],
           [0.25, 0.  ]])
    """

    _counts: MarginalCounts

    def __post_init__(self) -> None:
        if not isinstance(self._counts, MarginalCounts):
            raise InputTypeError("Use fastpmf.count_marginals or Marginals.from_tables.")

    @classmethod
    def from_tables(
        cls, tables: Mapping[Any, Any], *, levels: Any = None, n_rows: Any = None, noise: Any = None
    ) -> "Marginals":
        """Take published cross-tabs.

        Parameters
        ----------
        tables : mapping
            From one, two or three names to their table of counts or of probabilities. Any
            may be absent. A pandas cross-tab or Series brings its own labels, without any that is
            the sum of others in every cell, and is called a total or has shares that differ.
        levels : mapping, optional
            The labels of some variables; 0, 1, ... by default. None of these is a total.
        n_rows : number or mapping, optional
            The sample size behind probabilities or fractional counts, which are scaled to it: one
            for all, or one for each table. Probabilities without it are taken as exact.
        noise : number or mapping, optional
            The standard deviation of the noise that was added to each count: one for all, or
            one for each table that has any. Such a table may have negative entries. The unit
            is rows, for probabilities too, which then need `n_rows`.

        Returns
        -------
        Marginals
            The tables, and any further pairs that the triples imply.

        Raises
        ------
        FastPMFError
            If a table has a missing entry, or a negative one and no `noise`; if tables disagree
            about a variable's levels; if fractional counts have neither `n_rows` nor `noise`; if
            probabilities have no `n_rows`, and come with counts or with noise; or if percentages,
            or shares within rows, disagree with another table.

        Warns
        -----
        FastPMFWarning
            If two tables give a variable shares that differ far beyond sampling and noise.

        Examples
        --------
        >>> from fastpmf import Marginals
        >>> marginals = Marginals.from_tables(
        ...     {("age", "travel"): [[0.4, 0.2], [0.1, 0.3]]},
        ...     levels={"age": ["young", "old"], "travel": ["bike", "car"]},
        ...     n_rows=200,
        ... )
        >>> marginals.counts("age", "travel")
        array([[80., 40.],
               [20., 60.]])
        """
        return cls(crosstabs.stack(tables, levels, n_rows, noise))

    @property
    def variables(self) -> tuple[Name, ...]:
        """The variables' names."""
        return self._counts.schema.names

    @property
    def levels(self) -> Mapping[Name, tuple[Label, ...]]:
        """Each variable's labels, in the order of the tables' axes."""
        return self._counts.schema.levels()

    def counts(self, *variables: Name) -> Floats:
        """Return one table before normalising.

        Parameters
        ----------
        *variables : names
            One to three names, in the order of the axes.

        Returns
        -------
        ndarray
            The weighted counts, with each axis in the order of its `levels`. Noise can make some
            negative.

        Raises
        ------
        FastPMFError
            If there is no table of these variables. That error is also a KeyError.

        Examples
        --------
        >>> import fastpmf
        >>> table = {"age": ["old", "old", "young", None], "travel": ["car", "car", "bike", "car"]}
        >>> fastpmf.count_marginals(table).counts("age", "travel")
        array([[0., 2.],
               [1., 0.]])
        """
        schema = self._counts.schema
        places = [schema.index(name) for name in variables]
        key = tuple(sorted(places))
        table = (self._counts.singles if len(key) == 1 else self._counts.triples).get(key)
        if table is not None:
            table = table.transpose(np.argsort(np.argsort(places)))
        elif len(places) == len(set(places)) == 2:
            table = self._counts.pairs[schema.span(variables[0]), schema.span(variables[1])]
        if table is None or not (table.any() or key in self._counts.variances):
            raise AbsentKeyError(
                f"There is no table for {variables!r}. A table needs two distinct variables that "
                "were observed together, or three and order=3, or one that was given alone."
            )
        return table.copy()

    def save(self, file: File) -> None:
        """Write the counts, and no rows, as one `.npz`, which `Marginals.load` reads.

        Parameters
        ----------
        file : path or binary file
            A path is used as given, and replaced only once the new file is whole.

        Examples
        --------
        >>> from fastpmf import Marginals
        >>> marginals = Marginals.from_tables({("age", "travel"): [[80, 40], [20, 60]]})
        >>> marginals.save("pairs.npz")
        >>> Marginals.load("pairs.npz") == marginals
        True
        """
        save_counts(self._counts, file)

    @classmethod
    def load(cls, file: File) -> "Marginals":
        """Read marginals that `save` wrote.

        Parameters
        ----------
        file : path or binary file
            The saved marginals.

        Returns
        -------
        Marginals
            Equal to those that were saved.

        Raises
        ------
        FastPMFError
            If the file is damaged, or holds something other than marginals.

        Examples
        --------
        >>> from fastpmf import Marginals
        >>> Marginals.from_tables({("age", "travel"): [[80, 40], [20, 60]]}).save("pairs.npz")
        >>> Marginals.load("pairs.npz").counts("age", "travel")
        array([[80., 40.],
               [20., 60.]])
        """
        return cls(load_counts(file))

    def __getitem__(self, variables: tuple[Name, ...]) -> Floats:
        table = self.counts(*variables) if isinstance(variables, tuple) else self.counts(variables)
        table = np.maximum(table, 0) if table.max() > 0 else np.ones(table.shape)
        return table / float(table.sum())

    def __iter__(self) -> Iterator[tuple[Name, ...]]:
        for places in chain(self._counts.singles, self._available.tolist(), self._counts.triples):
            yield tuple(self._counts.schema.names[place] for place in places)

    def __len__(self) -> int:
        return len(self._counts.singles) + len(self._available) + len(self._counts.triples)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Marginals)
            and self.levels == other.levels
            and set(map(frozenset, self)) == set(map(frozenset, other))
            and all(np.array_equal(self.counts(*key), other.counts(*key)) for key in self)
            and self._noise == other._noise
            and math.isclose(self._counts.unit, other._counts.unit)
        )

    def __add__(self, other: "Marginals") -> "Marginals":
        if not isinstance(other, Marginals):
            return NotImplemented
        if self._counts.exact or other._counts.exact:
            raise InputError("Probabilities alone cannot be merged. Give from_tables their n_rows.")
        return Marginals(self._counts + other._counts)

    def __radd__(self, other: int) -> "Marginals":
        return self if other == 0 else NotImplemented  # So that `sum` works.

    def __repr__(self) -> str:
        counts = self._counts
        singles = f"{counted(len(counts.singles), 'one-way table')}, " if counts.singles else ""
        noisy = f", {len(counts.variances):,} with noise" if counts.variances else ""
        return (
            f"<Marginals: {len(counts.schema):,} variables, {singles}"
            f"{len(self._available):,} pairs, {len(counts.triples):,} triples{noisy}>"
        )

    @cached_property
    def _available(self) -> Ints:
        samples = Samples.of(self._counts)
        return np.asarray(samples.places[samples.orders == 2, :2])

    @property
    def _noise(self) -> dict[frozenset[Name], float]:
        """The variances, under keys that do not depend on the order of the variables."""
        names, variances = self.variables, self._counts.variances
        return {frozenset(names[n] for n in places): variances[places] for places in variances}


def counts_of(marginals: Marginals) -> MarginalCounts:
    """Return the value behind `Marginals`."""
    return marginals._counts  # noqa: SLF001


def count_marginals(
    data: Any, *, order: int = 2, sample_weight: Any = None, n_threads: int | None = None
) -> Marginals:
    """Count every pair of variables over the rows that observe both.

    Parameters
    ----------
    data : rows
        Any rows that `fit` takes.
    order : {2, 3}, default 2
        With 3, count the triples too.
    sample_weight : array or name, optional
        The rows' weights, or the column that holds them. The tables hold their plain sums, so
        that `+` is exact. If they are relative, as `fit` says, a fit scales them to the rows.
    n_threads : int, optional
        The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable cores.

    Returns
    -------
    Marginals
        The counts, which `fit` takes in place of the rows, by any method but EM.

    See Also
    --------
    Marginals.from_tables : Take tables that are already counted.

    Examples
    --------
    >>> import fastpmf
    >>> table = {"age": ["old", "old", "young", None], "travel": ["car", "car", "bike", "car"]}
    >>> marginals = fastpmf.count_marginals(table)
    >>> marginals.levels["age"], marginals.levels["travel"]
    (('old', 'young'), ('bike', 'car'))
    >>> marginals.counts("age", "travel")  # The row with a gap is in no pair.
    array([[0., 2.],
           [1., 0.]])
    """
    if check_integer("order", order, 2) > 3:
        raise InputError(f"order must be 2 for pairs or 3 for triples too, not {order}.")
    rules = ColumnOptions(binning=Binning(usual=Free.bins))
    with open_rows(data, sample_weight, rules, n_threads) as (rows, _):
        triples = count_triples(rows, choose_triples(rows.schema)) if order == 3 else {}
        is_relative = rows.weighted and weighting_of(rows).relative
        behind = CountedRows(rows.n_rows, rows.total_weight, is_relative)
        return Marginals(MarginalCounts(rows.schema, rows.pair_counts(), triples, counted=behind))
