"""Turn tables as they were published, with totals and absent cells, into plain ones."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import listing, warn
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._marginals.totals import Labelled, Names, Totals, find_totals, without_totals
from fastpmf._schema.labels import Label, Name

# A sum of weights may miss its total by this share through rounding alone.
_ROUNDING = 1e-6


class Plain(NamedTuple):
    """The tables, the labels that were totals, and how many each table's totals still lack."""

    tables: dict[Names, Labelled]
    totals: Totals
    shortfalls: dict[Names, float]


def plain_tables(
    tables: Mapping[Names, Labelled], deviations: Mapping[Names, float], rules: ColumnOptions
) -> Plain:
    """Take out the totals, and fill the absent cells that follow from them.

    The table of no names, if there is one, is the total of them all.
    """

    def is_declared(name: Name, label: Label) -> bool:
        variable = declared[name]
        return variable is not None and variable.position(label) >= 0

    declared = {name: rules.declared(name) for names in tables for name in names}
    totals = find_totals(tables, deviations, is_declared)
    parts = {names: dict(without_totals(names, tables[names], totals)) for names in tables}
    given = {names: own[names] for names, own in parts.items()}
    if () in given and not _counts_all(float(given[()].counts), given, deviations):
        del given[()]
    plain: dict[Names, Labelled] = {}
    shortfalls, followed = {}, []
    for source, own in parts.items():
        for names in _finest(own):
            counts, axes = own[names]
            if np.isnan(counts).any() and not deviations[source]:
                before, counts = counts, counts.copy()
                shortfalls[names] = _fill(counts, list(_margins(names, own, given)))
                followed += _describe(before, Labelled(counts, axes))
            plain.setdefault(names, Labelled(counts, axes))
    if followed:
        warn(
            f"Absent cells follow from their totals: {'; '.join(followed[:5])}"
            f"{'; and more' * (len(followed) > 5)}. To overrule that, give the cell's count."
        )
    return Plain(plain, totals, shortfalls)


def _counts_all(
    total: float, tables: Mapping[Names, Labelled], deviations: Mapping[Names, float]
) -> bool:
    """Return whether the tables that have all their cells show that they count the same people."""
    sums = np.array([t.counts.sum() for names, t in tables.items() if not deviations.get(names)])
    return bool(np.allclose(sums[~np.isnan(sums)], total, rtol=_ROUNDING))


def _finest(parts: Mapping[Names, Labelled]) -> list[Names]:
    """Name the parts that have counts and are no margin of another: as a rule, just the first."""
    filled = [names for names, part in parts.items() if names and not np.isnan(part.counts).all()]
    return [names for names in filled if not any(set(names) < set(other) for other in filled)]


def _margins(
    names: Names, own: Mapping[Names, Labelled], others: Mapping[Names, Labelled]
) -> Iterator[Floats]:
    """Yield the sums that are known of a table, in shapes that broadcast against it."""
    table = own[names]
    for size in reversed(range(len(names))):
        for kept in combinations(range(len(names)), size):
            key, axes = tuple(names[a] for a in kept), tuple(table.axes[a] for a in kept)
            summed = tuple(a for a in range(len(names)) if a not in kept)
            if key in own:
                yield np.expand_dims(own[key].counts, summed)
            if key in others and others[key].axes == axes:
                margin = np.expand_dims(others[key].counts, summed)
                # Another table may count other people, unless some of its sums are met exactly.
                if not kept or _agrees(table.counts, margin):
                    yield margin


def _rests(counts: Floats, margin: Floats) -> tuple[Floats, Floats]:
    """Return what each sum of a margin lacks, and how many of its cells are absent."""
    summed = tuple(axis for axis, size in enumerate(margin.shape) if size == 1)
    rests = margin - np.nansum(counts, axis=summed, keepdims=True)
    rests[np.abs(rests) <= _ROUNDING * np.abs(margin)] = 0
    return rests, np.isnan(counts).sum(axis=summed, keepdims=True)


def _agrees(counts: Floats, margin: Floats) -> bool:
    rests, n_absent = _rests(counts, margin)
    contradicts = (rests < 0) | ((rests > 0) & (n_absent == 0))
    return bool((rests == 0).any() and not contradicts.any())


def _fill(counts: Floats, margins: list[Floats]) -> float:
    """Fill, in place, each absent cell that a sum settles. Return how many are not placed."""
    while True:
        n_before, shortfall = np.isnan(counts).sum(), 0.0
        for margin in margins:
            rests, n_absent = _rests(counts, margin)
            is_settled = (rests == 0) | ((rests > 0) & (n_absent == 1))
            np.copyto(counts, rests, where=np.isnan(counts) & is_settled)
            shortfall = max(shortfall, rests[(rests > 0) & (n_absent > 1)].sum())
        if np.isnan(counts).sum() == n_before:
            return shortfall


def _describe(before: Floats, table: Labelled) -> list[str]:
    """Name each cell that was absent, and is not simply 0."""
    return [
        f"({listing(labels[n] for labels, n in zip(table.axes, cell, strict=True))}) is "
        f"{table.counts[tuple(cell)]:,.12g}"
        for cell in np.argwhere(np.isnan(before) & (table.counts > 0)).tolist()
    ]
