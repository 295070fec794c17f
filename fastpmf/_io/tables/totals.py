"""Tell a last row of totals from a person."""

import math
from collections.abc import Collection

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Array, Name, is_named_total
from fastpmf._schema.tally import Tallies, Tally

_MEANS = "mean", "average"
# So many cells add up by no chance, whatever the row is called. A name needs two.
_FEWEST_UNNAMED, _FEWEST_NAMED = 10, 2
# Cells are often rounded after they were summed, and a sample of labels gives a rough sum.
_ROUNDING, _SAMPLING = 1e-3, 0.02


def ends_in_totals(table: Tallies, weight: float, last_weight: float) -> bool:
    """Return whether the last row's numbers are the sums of the others. Its weight may be too."""
    n_rows = next(iter(table.values())).n_rows if table else 0
    weighs_all = n_rows > _FEWEST_NAMED and math.isclose(weight, 2 * last_weight)
    texts = (tally for tally in table.values() if tally.labels.dtype == object)
    words = [word for tally in texts for word in _lone_last_label(tally)]
    is_mean = any(str(word).casefold().rstrip(":") in _MEANS for word in words)
    is_named = is_mean or any(map(is_named_total, words))
    # A total is its column's greatest value, which spares most tables every sum.
    greatest = (name for name, tally in table.items() if _ends_in_its_greatest(tally))
    if not (weighs_all or is_named or any(_n_summed(table.in_full(name)) for name in greatest)):
        return False
    n_summed, is_ordinary = (n_rows - 1) * weighs_all, False
    for tally in map(table.in_full, table):
        for place in np.flatnonzero(tally.last_rows == n_rows):
            label, is_lone = tally.labels[place], tally.counts[place] == 1
            if tally.is_numeric:
                n_summed += (n_own := _n_summed(tally, may_be_a_mean=is_mean))
                is_ordinary |= not n_own and bool(tally.labels.any())
            else:
                is_ordinary |= label != "" and not (isinstance(label, str) and is_lone)
    # A person's "Average" may be a rating, and one of their numbers near its mean.
    if is_named and not (is_mean and is_ordinary):
        return n_summed >= _FEWEST_NAMED
    return n_summed >= _FEWEST_UNNAMED and not is_ordinary


def has_totals(table: Table, names: Collection[Name], weights: Floats | None) -> bool:
    """Do as `ends_in_totals` does, for some columns of a table that a model reads."""
    if table.origin not in ("file", "frame") or table.n_rows <= _FEWEST_NAMED:
        return False
    tallies = Tallies({name: table.column(name).tally() for name in names})
    return ends_in_totals(tallies, *((0, 1) if weights is None else (weights.sum(), weights[-1])))


def _lone_last_label(tally: Tally) -> Array:
    return np.asarray(tally.labels[(tally.last_rows == tally.n_rows) & (tally.counts == 1)])


def _ends_in_its_greatest(tally: Tally) -> bool:
    is_last = len(tally.labels) > 1 and tally.last_rows[-1] == tally.n_rows
    return bool(is_last and tally.counts[-1] == 1 and tally.is_numeric)


def _n_summed(tally: Tally, may_be_a_mean: bool = False) -> int:
    """Count the cells other than 0 that add up to the last row's, if two or more do."""
    values, is_last = tally.labels.astype(np.float64), tally.last_rows == tally.n_rows
    if not np.abs(values).max() < 1e100:
        return 0
    counts, total = tally.counts - is_last, values[is_last].sum()
    n_cells = int(counts[values != 0].sum())
    tolerance = _SAMPLING if tally.n_forgotten else _ROUNDING * (values % 1).any()
    adds_up = math.isclose(values @ counts, total, rel_tol=max(tolerance, 1e-12))
    if may_be_a_mean and counts.sum() >= _FEWEST_UNNAMED and total % 1:
        adds_up |= math.isclose(values @ counts / counts.sum(), total, rel_tol=_SAMPLING)
    return n_cells if adds_up and total and n_cells >= _FEWEST_NAMED else 0
