"""Cut a column of numbers into bins."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints, check_integer
from fastpmf._base.errors import InputError, listing
from fastpmf._schema.contents import TIE, Contents, quantile_places
from fastpmf._schema.labels import Array, Label, Name, as_float, is_number, plain
from fastpmf._schema.schema import MAX_LEVELS, ReadOnly, Schema, Variable

Edges: TypeAlias = tuple[float, ...]
# The argument `bins`: None for "auto", one number of bins, or by name a number, the edges, or
# None for no bins.
Bins: TypeAlias = int | Mapping[Name, int | Edges | None] | None

# A gap is wide if it is so many times the median of so many spacings, on either side of it.
_WIDE, _NEIGHBOURS = 30, 16


@dataclass(frozen=True)
class Binning:
    """How to cut numbers: as `bins` says, or as an `earlier` model did, or to suit their shapes."""

    bins: Bins = None
    # The number and the stretch of the bins that suit most columns' shape, and those of named ones.
    usual: tuple[int, float] = policy.FINE_BINS
    shaped: Mapping[Name, tuple[int, float]] = field(default_factory=dict)
    earlier: Schema | None = None

    @cached_property
    def named(self) -> Mapping[Name, int | Edges]:
        """The columns whose bins are given."""
        by_name = self.bins if isinstance(self.bins, Mapping) else {}
        return {name: entry for name, entry in by_name.items() if entry is not None}

    @cached_property
    def refused(self) -> tuple[Name, ...]:
        """The columns that must keep every value as a label."""
        by_name = self.bins if isinstance(self.bins, Mapping) else {}
        return tuple(name for name, entry in by_name.items() if entry is None)

    @cached_property
    def required(self) -> frozenset[Name]:
        """The columns that are `named`, and the dates that an earlier model binned."""
        dates = (v.name for v in self.earlier or () if v.is_date and v.name not in self.refused)
        return frozenset((*self.named, *dates))

    def would_change(self, variable: Variable) -> bool:
        """Return whether a variable that is already binned has to be cut again."""
        if isinstance(self.bins, int) or variable.name in self.named:
            return True
        if variable.automatic_bins is None:
            return False
        if (edges := self._earlier_edges(variable.name)) is not None:
            return edges != variable.edges
        return variable.automatic_bins != self.shaped.get(variable.name, self.usual)

    def cut(self, name: Name, labels: Array, counts: Array) -> Variable:
        """Bin a column, given its distinct labels and their positive counts or weights."""
        if not are_numbers(labels):
            strays = [label for label in labels.tolist() if not is_number(label)]
            raise InputError(
                f"{name!r} cannot be binned, since it holds {listing(strays, 3)}. "
                "Leave it out of bins, or declare those values missing."
            )
        order = np.argsort(labels.astype(np.float64), kind="stable")
        labels, counts = labels[order], counts[order]
        given = self.bins if isinstance(self.bins, int) else self.named.get(name)
        if isinstance(given, int):
            return bin_by_quantiles(name, labels, counts, given)
        if (edges := self.given_edges(name)) is not None:
            return _bin_at(name, labels, counts, edges)
        suited = self.shaped.get(name, self.usual)
        values = labels.astype(np.float64)
        edges = _with_gaps(values, _quantile_edges(values, counts, *suited))
        return replace(_bin_at(name, labels, counts, edges), automatic_bins=suited)

    def given_edges(self, name: Name) -> Edges | None:
        """Return a column's edges, if its values have no say in them."""
        given = self.bins if isinstance(self.bins, int) else self.named.get(name)
        if given is None:
            return self._earlier_edges(name)
        return None if isinstance(given, int) else given

    def _earlier_edges(self, name: Name) -> Edges | None:
        return self.earlier[name].edges if self.earlier and name in self.earlier else None


def check_bins(bins: Any) -> Bins:
    """Check the argument `bins`."""
    if isinstance(bins, str) and bins == "auto":
        return None
    if isinstance(bins, Mapping):
        return ReadOnly({plain(name): _check_entry(name, entry) for name, entry in bins.items()})
    if np.ndim(bins):
        raise InputError("Edges belong to one column. Give them by name: bins={name: edges}.")
    return min(check_integer("bins", bins, 1), MAX_LEVELS)


def _check_entry(name: Name, entry: Any) -> int | Edges | None:
    if entry is None:
        return None
    if not np.iterable(entry) or isinstance(entry, str):
        return min(check_integer(f"The bins of {name!r}", entry, 1), MAX_LEVELS)
    edges = [as_float(edge) if isinstance(edge, dt.date) else edge for edge in map(plain, entry)]
    if not (all(map(is_number, edges)) and (np.diff([-np.inf, *_inner(edges), np.inf]) > 0).all()):
        raise InputError(
            f"The edges of {name!r} must be numbers or dates in rising order, not {listing(edges)}."
        )
    return _inner(edges)


def _inner(edges: list[Any]) -> Edges:
    """Leave out infinite edges, since the outer bins have no end anyway."""
    return tuple(float(edge) for edge in edges if abs(edge) != np.inf)


def are_numbers(labels: Array) -> bool:
    """Return whether every label is a number."""
    return labels.dtype.kind in "iuf" or all(map(is_number, labels.tolist()))


def are_whole(values: Array) -> bool:
    """Return whether every number is a whole one."""
    return bool(np.isfinite(values).all() and (values == np.round(values)).all())


def bin_by_quantiles(
    name: Name, labels: Array, counts: Array, n_bins: int, stretch: float = 1.0
) -> Variable:
    """Cut sorted values into bins of like counts; a very common value gets a bin to itself.

    With a `stretch` over 1, the bins' normal scores spread so much wider, which refines the tails.
    """
    edges = _quantile_edges(labels.astype(np.float64), counts, n_bins, stretch)
    return _bin_at(name, labels, counts, edges)


def _quantile_edges(values: Floats, counts: Array, n_bins: int, stretch: float) -> Edges:
    running = np.cumsum(counts).astype(np.float64)
    if stretch != 1:
        scores, chance = np.linspace(-6, 6, 97), np.vectorize(NormalDist().cdf)
        running = np.interp(running / running[-1], chance(scores), chance(scores / stretch))
    edges, first = [], 0
    for bins_left in range(min(n_bins, len(values)), 1, -1):
        done = running[first - 1] if first else 0
        size = (running[-1] - done) / bins_left
        after = int(running.searchsorted(done + size))
        near = [i for i in (after - 1, after) if first <= i < len(values) - 1]
        if not near:
            break
        last = min(near, key=lambda i: abs(running[i] - done - size * (1 - TIE * n_bins)))
        # Huge integers can round to the same float, and an edge must not part those.
        first = int(values.searchsorted(values[last], side="right"))
        if first < len(values):
            edges.append(float(values[last]))
    return tuple(edges)


def _with_gaps(values: Floats, edges: Edges) -> Edges:
    """Put an edge in the middle of each wide gap, so that new values join the nearer side."""
    # In halves, no difference overflows.
    halves = values[np.isfinite(values) & np.append(True, values[1:] != values[:-1])] / 2
    if len(halves) < 3:
        return edges
    steps, inner = np.diff(halves), np.clip(np.array(edges) / 2, halves[0], halves[-1])
    # A gap that is narrower than the bins around it is no wide range, however its values crowd.
    widths = np.pad(np.diff([halves[0], *inner, halves[-1]]), 1, mode="edge")
    narrowest = np.minimum.reduce([widths[:-2], widths[1:-1], widths[2:]])
    gaps = np.flatnonzero(steps > narrowest[inner.searchsorted(halves[1:])])
    if not len(gaps):
        return edges
    reach, padded = np.arange(_NEIGHBOURS), np.pad(steps, _NEIGHBOURS, constant_values=np.nan)
    below, above = padded[gaps[:, None] + reach], padded[gaps[:, None] + _NEIGHBOURS + 1 + reach]
    # A lone extreme has no spacing beyond it.
    below[gaps == 0] = above[gaps == len(steps) - 1] = 0
    spacings = np.maximum(np.nanmedian(below, axis=1), np.nanmedian(above, axis=1))
    # The last few values of any tail lie far out, so they need a wider gap.
    n_beyond = np.minimum(gaps + 1, len(steps) - gaps)
    ratios = _WIDE * np.maximum(1, _WIDE / n_beyond**2)
    gaps = gaps[steps[gaps] / ratios > spacings]
    gaps = gaps[np.argsort(-steps[gaps], kind="stable")[: len(edges) + 1]]
    kept = set(edges) - set((2 * halves[gaps]).tolist())
    return tuple(sorted(kept.union((halves[gaps] + halves[gaps + 1]).tolist())))


def _bin_at(name: Name, labels: Array, counts: Array, edges: Edges) -> Variable:
    values = labels.astype(np.float64)
    cuts = np.array([0, *values.searchsorted(edges, side="right"), len(values)])
    medians = _medians(labels, counts, cuts, are_whole(values))
    for empty in np.flatnonzero(np.diff(cuts) == 0):
        # No row gives such a bin a label, so it takes a number that lies in it.
        inside = edges[empty] if empty < len(edges) else _above(edges[-1])
        medians[empty] = int(inside) if are_whole(np.append(values, inside)) else inside
    stand_ins: Floats = np.array(medians, np.float64)
    return Variable(
        name, tuple(medians), edges, contents=Contents.of(values, counts, cuts, stand_ins)
    )


def _above(edge: float) -> float:
    return max(edge + 1, float(np.nextafter(edge, np.inf)))


def _medians(labels: Array, counts: Array, cuts: Ints, whole: bool) -> list[Label]:
    """Find each bin's median, or its lower middle value where a whole number is needed."""
    lows, highs = labels[quantile_places(counts, cuts, np.array([0.5 - TIE, 0.5 + TIE])).T].tolist()
    return [
        low if whole or low == high or type(low) is not type(high) else low / 2 + high / 2
        for low, high in zip(lows, highs, strict=True)
    ]
