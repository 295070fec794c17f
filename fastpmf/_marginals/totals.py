"""Read the sums in published tables: labels that are totals of others, and percentages."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import product
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._base.errors import InputError, listing, option, warn
from fastpmf._schema.labels import Label, Name, is_named_total

Names: TypeAlias = tuple[Name, ...]

# Share of the largest total by which rounding may have moved one.
_MOST_ROUNDING = 0.01
# Standard errors by which noise may have moved one.
_NOISE_REACH = 4.0
# How rarely chance may give the match, where a total is not simply the sum of all the others.
_LUCK = 1e-3
# Labels that one subtotal can be the sum of.
_LONGEST_RUN = 200
Key = TypeVar("Key", bound=Hashable)

# Rounded percentages may miss 100 by this share of it.
_MOST_MISSED = 0.03


class Labelled(NamedTuple):
    """A table's counts, with NaN for an absent cell, and its axes' labels as they were listed."""

    counts: Floats
    axes: tuple[tuple[Label, ...], ...]


# For each variable that has any totals: their labels, and whether each sums all the other levels.
Totals: TypeAlias = dict[Name, dict[Label, bool]]


def find_totals(
    tables: Mapping[Names, Labelled],
    deviations: Mapping[Names, float],
    is_declared: Callable[[Name, Label], bool],
) -> Totals:
    """Find the totals, and name them in one note. A label that `is_declared` is none."""
    holders: dict[Name, list[Names]] = {}
    for names in tables:
        for name in names:
            holders.setdefault(name, []).append(names)
    totals: Totals = {}
    false_totals = []
    for name, keys in holders.items():
        levels = _Levels(name, {names: tables[names] for names in keys}, deviations)
        is_open = [not is_declared(name, label) for label in levels.labels]
        if found := levels.totals(is_open):
            totals[name] = found
        false_totals += [
            (name, label, levels.outweighs_all(n))
            for n, label in enumerate(levels.labels)
            if is_open[n] and label not in found and is_named_total(label)
        ]
    for name, label, outweighs_all in false_totals:
        bare = dict(next(without_totals(names, tables[names], totals)) for names in holders[name])
        _check_false_total(name, label, bare, outweighs_all)
    if totals:
        listed = (f"{listing(labels)} of {name!r}" for name, labels in totals.items())
        warn(
            f"Read as totals, since each is the sum of other labels: {'; '.join(listed)}. To keep "
            "one as a level, list it in " + option("levels", "levels=") + "."
        )
    return totals


def without_totals(
    names: Names, table: Labelled, totals: Totals
) -> Iterator[tuple[Names, Labelled]]:
    """Yield a table without its totals, and then each margin that those held."""
    choices: list[list[int | None]] = []
    for name, labels in zip(names, table.axes, strict=True):
        own = totals.get(name, {})
        choices.append([None, *(n for n, label in enumerate(labels) if own.get(label))])
    for summed in product(*choices):
        counts = table.counts[tuple(slice(None) if n is None else n for n in summed)]
        kept = [axis for axis, n in enumerate(summed) if n is None]
        axes = []
        for place, axis in enumerate(kept):
            labels = table.axes[axis]
            levels = [n for n, x in enumerate(labels) if x not in totals.get(names[axis], {})]
            counts = counts.take(levels, place)
            axes.append(tuple(labels[n] for n in levels))
        yield tuple(names[axis] for axis in kept), Labelled(np.asarray(counts), tuple(axes))


def _check_false_total(
    name: Name, label: Label, tables: Mapping[Names, Labelled], outweighs_all: bool
) -> None:
    """Speak of a label that is named a total but is no sum, if the counts hint at one too."""
    for names, (counts, axes) in tables.items():
        axis = names.index(name)
        if label in axes[axis] and has_row_shares(counts, axis):
            raise InputError(
                f"The table of {names!r} holds shares within each level of {name!r}, so they do "
                f"not add up to {label!r}, and do not say how large the levels are. Give counts, "
                f"or if {label!r} is a level, list it in " + option("levels", "levels=") + "."
            )
    if outweighs_all:
        warn(
            f"{label!r} is read as a level of {name!r}, since it is not the sum of two or more "
            "others. If it is a total, add the levels that are missing from it. If not, list it "
            "in " + option("levels", "levels=") + "."
        )


class _Levels:
    """One variable's counts, with a row for each label and the cells of all its tables across."""

    def __init__(
        self, name: Name, tables: Mapping[Names, Labelled], deviations: Mapping[Names, float]
    ) -> None:
        axes = [table.axes[names.index(name)] for names, table in tables.items()]
        self.labels = list(dict.fromkeys(label for axis in axes for label in axis))
        rows = {label: row for row, label in enumerate(self.labels)}
        blocks = []
        for (names, table), axis in zip(tables.items(), axes, strict=True):
            counts = np.moveaxis(table.counts, names.index(name), 0).reshape(len(axis), -1)
            blocks.append(np.full((len(rows), counts.shape[1]), np.nan))
            blocks[-1][[rows[label] for label in axis]] = counts
        widths, cells = [block.shape[1] for block in blocks], np.hstack(blocks)
        self._is_given, self._counts = ~np.isnan(cells), np.nan_to_num(cells)
        # Whether the cell's table has the label at all. One without totals says nothing of them.
        is_listed = [~np.isnan(block).all(axis=1) for block in blocks]
        self._is_listed = np.transpose(is_listed).repeat(widths, axis=1)
        self._noise = np.repeat([deviations.get(names, 0.0) for names in tables], widths)
        self._steps = np.repeat([last_digit(table.counts) for table in tables.values()], widths)

    def totals(self, is_open: list[bool]) -> dict[Label, bool]:
        """Find the subtotals, from the smallest up, and any total of all that is then left."""
        left, found = np.arange(len(self.labels)), {}
        # Labels may be in different tables, so each one's size is its share of those that list it.
        shares = (self._counts * self._is_listed).sum(axis=1) / np.maximum(
            self._is_listed @ np.abs(self._counts).sum(axis=0), 1e-300
        )
        for n in np.argsort(shares, kind="stable").tolist():
            if len(left) < 3 or not is_open[n]:
                continue
            others = left[left != n]
            largest = self._counts[:, self._counts[n].argmax()]
            is_all = largest[others].sum() < 1.5 * largest[n] and self._is_sum(n, others)
            if is_all or any(self._is_sum(n, run, is_all=False) for run in self._runs(n, others)):
                found[self.labels[n]], left = bool(is_all), others
        return found

    def outweighs_all(self, n: int) -> bool:
        """Return whether a label has as many as all the others together, in each of its cells."""
        counts = self._counts[:, self._is_given[n]]
        return len(counts) > 1 and bool((2 * counts[n] >= counts.sum(axis=0)).all())

    def _runs(self, n: int, others: Ints) -> Iterator[Ints]:
        """Yield the labels next to this one, before it and after it, that could add up to it."""
        cell = int(self._counts[n].argmax())
        total = self._counts[n, cell]
        for side in others[others < n][::-1][:_LONGEST_RUN], others[others > n][:_LONGEST_RUN]:
            misses = np.abs(self._counts[side, cell].cumsum() - total)
            for end in np.flatnonzero(misses[1:] <= _MOST_ROUNDING * total).tolist():
                yield side[: end + 2]

    def _is_sum(self, n: int, parts: Ints, is_all: bool = True) -> bool:
        """Return whether a label is the total of `parts`, which may be `is_all` the others."""
        is_named = is_named_total(self.labels[n])
        # Without a name to go by, a cell that is absent is 0, and so it may speak against.
        cells = self._is_given[n] if is_named else self._is_listed[n]
        total, counts = self._counts[n, cells], self._counts[np.ix_(parts, cells)]
        misses = total - counts.sum(axis=0)
        matches = np.abs(misses) <= self._slack(cells, len(parts) + 1, total.max(initial=0))
        lacks_part = ~self._is_given[np.ix_(parts, cells)].all(axis=0) & (misses > 0) & is_all
        shown = matches & (total > 0)
        if not (shown.any() and (matches | lacks_part).all()):
            return False
        if is_named and is_all:
            return True
        if not is_named and np.ptp(counts[:, shown] / total[shown], axis=1).max() < 1e-6:
            return False
        is_exact = np.abs(misses).max() <= 1e-9 * total.max()
        steps = np.maximum(self._steps[cells][shown], 1e-9 * total[shown])
        # Roughly the chance that two counts of this size come out so close.
        chances = (2 * np.abs(misses[shown]) + steps) / np.sqrt(4 * np.pi * total[shown] * steps)
        is_no_luck = np.minimum(chances, 1).prod() * len(self.labels) < _LUCK
        return bool(is_no_luck or (is_exact and (is_named or is_all)))

    def _slack(self, cells: Mask, n_terms: int, largest: float) -> Floats:
        """Say how far rounding and noise may have moved each cell's total from its parts' sum."""
        rounding = np.clip(
            n_terms * self._steps[cells] / 2, 1e-9 * largest, _MOST_ROUNDING * largest
        )
        return np.asarray(rounding + _NOISE_REACH * np.sqrt(n_terms) * self._noise[cells])


def last_digit(table: Floats) -> float:
    """Find the step to which a table's entries were rounded, or else give 0."""
    entries = table[np.isfinite(table)]
    for decimals in range(5):
        scaled = entries * 10**decimals
        if np.abs(scaled).max(initial=0) < 2**53 and np.allclose(scaled, scaled.round(), 0, 1e-6):
            return float(np.gcd.reduce(scaled.round().astype(np.int64)) / 10**decimals)
    return 0.0


def has_row_shares(table: Floats, axis: int) -> bool:
    """Return whether each level along an axis has cells that sum to 100, or fractions to 1."""
    if table.ndim < 2 or table.shape[axis] < 2:
        return False
    rows = np.nan_to_num(np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1))
    return _sum_to(100, rows) or (bool((rows % 1).any()) and _sum_to(1, rows))


def in_percent(tables: Mapping[Key, Floats]) -> set[Key]:
    """Pick the tables of row shares, and those that sum to 100 unless another has plain counts."""
    by_row = {k for k, t in tables.items() if any(has_row_shares(t, a) for a in range(t.ndim))}
    whole = {k for k, t in tables.items() if _sum_to(100, t.reshape(1, -1))}
    return by_row | whole if len(by_row | whole) == len(tables) else by_row


def _sum_to(whole: int, rows: Floats) -> bool:
    # Entries are rounded to a whole percent at most, and a sum of two then hardly misses.
    slack = min(0.005 * (rows.shape[1] - 1), _MOST_MISSED) + 1e-9
    return bool((np.abs(rows.sum(axis=1) / whole - 1) <= slack).all())
