"""Counts of pairs and triples of variables."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations
from typing import Any, TypeAlias

import numpy as np

from fastpmf._base.checks import Floats, Ints, check_integer, check_memory
from fastpmf._base.errors import AbsentKeyError, InputError, InputTypeError
from fastpmf._files.archive import File, read_archive, write_archive
from fastpmf._inputs.training import open_rows
from fastpmf._marginals import crosstabs
from fastpmf._rows.rows import Rows
from fastpmf._schema.labels import Label, Name
from fastpmf._schema.schema import Schema
from fastpmf._schema.schema_json import read_schema, write_schema

Triples: TypeAlias = dict[tuple[int, ...], Floats]


@dataclass(frozen=True, eq=False, repr=False)
class Marginals(Mapping[tuple[Name, ...], Floats]):
    """The tables of the pairs, and perhaps triples, of variables that were observed together.

    Build one with `fastpmf.count_marginals` or `from_tables`. `m[j, k]` is one normalised
    table, with the variables in either order, and `a + b` merges two by name and label.
    A pair that was never observed together is absent from the mapping.
    """

    _schema: Schema
    # Every pair of stacked levels; the diagonal counts each level.
    _pairs: Floats
    # Keyed by the variables' places, in rising order.
    _triples: Triples = field(default_factory=dict)
    # Whether the tables are probabilities with no sample size.
    _exact: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self._schema, Schema):
            raise InputTypeError("Use fastpmf.count_marginals or Marginals.from_tables.")

    @classmethod
    def from_tables(
        cls, tables: Mapping[tuple[Name, ...], Any], *, levels: Any = None, n_rows: Any = None
    ) -> "Marginals":
        """Take published cross-tabs.

        Parameters
        ----------
        tables : mapping
            From two or three names to their table of counts or of probabilities. Any
            may be absent. A pandas cross-tab brings its own labels.
        levels : mapping, optional
            The labels of some variables; 0, 1, ... by default.
        n_rows : number or mapping, optional
            The sample size behind probabilities: one for all, or one for each table.
            Probabilities without it are taken as exact.

        Returns
        -------
        Marginals
        """
        return cls(*crosstabs.stack(tables, levels, n_rows))

    @property
    def variables(self) -> tuple[Name, ...]:
        """The variables' names."""
        return self._schema.names

    @property
    def levels(self) -> Mapping[Name, tuple[Label, ...]]:
        """Each variable's labels, in the order of the tables' axes."""
        return self._schema.levels()

    def counts(self, *variables: Name) -> Floats:
        """Return one table before normalising.

        Parameters
        ----------
        *variables
            Two or three names, in the order of the axes.

        Returns
        -------
        ndarray
        """
        places = [self._schema.index(name) for name in variables]
        table = None
        if len(places) == len(set(places)) == 2:
            table = self._pairs[self._schema.span(variables[0]), self._schema.span(variables[1])]
        elif tuple(sorted(places)) in self._triples:
            table = self._triples[tuple(sorted(places))].transpose(np.argsort(np.argsort(places)))
        if table is None or not table.any():
            raise AbsentKeyError(
                f"There is no table for {variables!r}. A table needs two distinct variables that "
                "were observed together, or three and order=3."
            )
        return table.copy()

    def save(self, file: File) -> None:
        """Write the counts, and no rows, as one `.npz`, which `Marginals.load` reads.

        Parameters
        ----------
        file : path or binary file
            As in `JointPMF.save`.
        """
        header = {
            **write_schema(self._schema),
            "exact": self._exact,
            "triples": list(self._triples),
        }
        triples = np.concatenate([np.empty(0), *(own.ravel() for own in self._triples.values())])
        write_archive(file, "marginals", header, {"pairs": self._pairs, "triples": triples})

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
        """
        with read_archive(file, "marginals") as (header, arrays):
            schema, pairs, flat = read_schema(header), arrays["pairs"], arrays["triples"]
            places = np.array(header["triples"], np.int64).reshape(-1, 3)
            if not (
                pairs.shape == (schema.offsets[-1],) * 2
                and np.array_equal(pairs, pairs.T)
                and (np.diff(places, prepend=-1) > 0).all()
                and flat.shape == (schema.sizes[places].prod(axis=1).sum(),)
                and all(((own >= 0) & (own < 1e100)).all() for own in (pairs, flat))
            ):
                raise ValueError("its counts do not match its levels")
            return cls(schema, pairs, _cut(flat, places, schema), bool(header["exact"]))

    def __getitem__(self, variables: tuple[Name, ...]) -> Floats:
        table = self.counts(*variables) if isinstance(variables, tuple) else self.counts(variables)
        return table / float(table.sum())

    def __iter__(self) -> Iterator[tuple[Name, ...]]:
        for places in chain(self._available.tolist(), self._triples):
            yield tuple(self._schema.names[place] for place in places)

    def __len__(self) -> int:
        return len(self._available) + len(self._triples)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Marginals)
            and self.levels == other.levels
            and set(map(frozenset, self)) == set(map(frozenset, other))
            and all(np.array_equal(self.counts(*key), other.counts(*key)) for key in self)
        )

    def __add__(self, other: "Marginals") -> "Marginals":
        if not isinstance(other, Marginals):
            return NotImplemented
        if self._exact or other._exact:
            raise InputError("Probabilities alone cannot be merged. Give from_tables their n_rows.")
        schema = self._schema.union(other._schema)
        ours, theirs = self._recode(schema), other._recode(schema)
        triples = dict(ours._triples)
        for places, table in theirs._triples.items():
            triples[places] = triples.get(places, 0) + table
        return Marginals(schema, ours._pairs + theirs._pairs, triples)

    def __radd__(self, other: int) -> "Marginals":
        return self if other == 0 else NotImplemented  # So that `sum` works.

    def __repr__(self) -> str:
        return (
            f"<Marginals: {len(self._schema):,} variables, {len(self._available):,} pairs, "
            f"{len(self._triples):,} triples>"
        )

    @cached_property
    def _available(self) -> Ints:
        return np.argwhere(np.triu(pair_totals(self._pairs, self._schema.offsets), 1))

    def _recode(self, schema: Schema) -> "Marginals":
        """Move to a schema that has every level with a count."""
        found = schema.locate(self._schema)
        kept = found >= 0
        pairs = crosstabs.empty_pairs(schema)
        pairs[np.ix_(found[kept], found[kept])] = self._pairs[np.ix_(kept, kept)]
        triples = {}
        for old, table in self._triples.items():
            names = [self._schema.names[place] for place in old]
            places = [schema.index(name) for name in names]
            moved = np.zeros(schema.sizes[places])
            axes = [found[self._schema.span(name)] - schema.span(name).start for name in names]
            moved[np.ix_(*axes)] = table
            triples[tuple(sorted(places))] = moved.transpose(np.argsort(places))
        return Marginals(schema, pairs, triples, self._exact)


def pair_totals(pairs: Floats, offsets: Ints) -> Floats:
    """Sum each table of the stacked pairs, with zero for a variable with itself."""
    filled = np.flatnonzero(np.diff(offsets))
    totals = np.zeros((len(offsets) - 1,) * 2)
    rows = np.add.reduceat(pairs, offsets[filled], axis=1)
    totals[np.ix_(filled, filled)] = np.add.reduceat(rows, offsets[filled], axis=0)
    np.fill_diagonal(totals, 0)
    return totals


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
        The rows' frequencies, or the column that holds them.
    n_threads : int, optional
        As in `fit`.

    Returns
    -------
    Marginals
    """
    if check_integer("order", order, 2) > 3:
        raise InputError(f"order must be 2 for pairs or 3 for triples too, not {order}.")
    with open_rows(data, sample_weight, (), n_threads) as (rows, _):
        triples = count_triples(rows, choose_triples(rows.schema)) if order == 3 else {}
        return Marginals(rows.schema, rows.pair_counts(), triples)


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


def count_triples(rows: Rows, triples: Ints) -> Triples:
    """Count `triples`, and leave out those that no row observes."""
    return _cut(rows.triple_counts(triples), triples, rows.schema)


def _cut(counts: Floats, triples: Ints, schema: Schema) -> Triples:
    shapes = schema.sizes[triples]
    tables = np.split(counts, np.cumsum(shapes.prod(axis=1)))
    return {
        tuple(places): table.reshape(shape)
        for places, shape, table in zip(triples.tolist(), shapes.tolist(), tables, strict=False)
        if table.any()
    }
