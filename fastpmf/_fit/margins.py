"""Give each class of an average its own table of every smooth number in a group.

A normal cannot follow a heap or a skew within its class. With these tables it need only say how the
numbers move together, as a copula does, and samples keep what each class's rows were like.
"""

from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._model import draws, queries
from fastpmf._parameters import Parameters
from fastpmf._parts.experts import within_fits
from fastpmf._parts.kinds import SHAPES
from fastpmf._rows.blocks import Dense, weights_of
from fastpmf._solvers.problem import Problem

# Rows that are counted, times the classes, and the fewest rows.
_COUNTED, _FEWEST_ROWS = 2**24, 10_000
# Rows of each class that keep to its normal, so that no level is impossible.
_NORMAL_ROWS = 0.25


def with_margins(
    problem: Problem, fits: Parameters, earlier: Parameters | None = None
) -> Parameters:
    """Replace those numbers' factors by the counts of each class's rows, and any `earlier` ones."""
    schema, model = problem.schema, fits.average()
    places = [n for n, v in enumerate(schema) if v.exact and not SHAPES[v.shape].is_exact]
    if fits.n_starts == 1 or not places:
        return fits
    rng = np.random.default_rng(0)
    rows = problem.rows.sample(max(_COUNTED // model.rank, _FEWEST_ROWS), rng).dense()
    weights = weights_of(rows) * problem.rows.total_weight / weights_of(rows).sum()

    rows = _completed(rows, problem, model, places, rng)
    counts = _NORMAL_ROWS * model.factors
    levels = rows.codes[places].T - 1 + schema.offsets[places]
    counts += _count(rows, levels, weights, model, fits.n_starts, problem.pool.n_threads)
    found = fits.copy()
    for n in places:
        own = np.array(np.split(counts[schema.span(schema.names[n])], fits.n_starts, axis=1))
        own += 0 if earlier is None else earlier.factor(n)
        found.factor(n)[:] = own / own.sum(axis=1, keepdims=True)
    return found


def _completed(
    rows: Dense, problem: Problem, model: Parameters, places: list[int], rng: np.random.Generator
) -> Dense:
    """Draw some numbers' gaps, since the rows that lack one may be unlike the others."""
    if rows.codes[places].all():
        return rows
    gaps = {n: np.flatnonzero(rows.codes[n] == 0) for n in places}
    drawn = draws.draw_gaps(rows, problem.schema, model, gaps, rng, problem.pool.n_threads)
    codes, numbers = rows.codes.copy(), {n: values.copy() for n, values in rows.numbers.items()}
    for (n, where), cells in zip(gaps.items(), drawn, strict=True):
        codes[n, where] = cells.levels + 1
        if n in numbers:
            numbers[n][where] = np.nan if cells.values is None else cells.values
    return replace(rows, codes=codes, numbers=numbers)


def _count(
    rows: Dense, levels: np.ndarray, weights: Floats, model: Parameters, n_fits: int, n_threads: int
) -> Floats:
    """Sum each fit's posteriors by the rows' stacked `levels`."""
    from scipy.sparse import csc_array

    n_rows, width = levels.shape
    entries = weights.repeat(width), levels.ravel(), width * np.arange(n_rows + 1)
    marks = csc_array(entries, shape=(len(model.factors), n_rows))
    return np.asarray(marks @ within_fits(queries.posterior(rows, model, n_threads), n_fits))
