"""Rows or cells that are held out, and a model's score on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError
from fastpmf._model import queries
from fastpmf._parameters import Parameters
from fastpmf._plans.starts import lift
from fastpmf._rows.blocks import Block, Dense, Sparse, merge_duplicates, reweight, weights_of
from fastpmf._rows.rows import Rows
from fastpmf._schema.labels import Name
from fastpmf._solvers.problem import Problem

_PARTS = 5
# Folds are added until they hold out about this many rows, or this many cells of ratings.
_ENOUGH_ROWS, _ENOUGH_CELLS = 1500, 8000
# Keeps the score of an unsmoothed model finite.
_LIFT = 1e-6


@dataclass(frozen=True)
class Fold:
    """Rows to train on, a model's total log-likelihood on the rest, and the rest's weight."""

    problem: Problem
    total: Callable[[Floats], float]
    weight: float

    def score(self, params: Floats) -> float:
        """Return the held-out log-likelihood of one model."""
        return self.total(lift(self.problem, params, _LIFT))


def row_fold(problem: Problem, held: Block, target: Name | None) -> Fold:
    """Score whole rows: by the target given the rest, or else jointly."""
    rows = problem.on(held).rows
    if target is None:
        return Fold(problem, rows.log_likelihood, rows.total_weight)
    span = problem.schema.span(target)
    return Fold(problem, partial(_conditional, rows, span), float(rows.level_counts[span].sum()))


def cell_fold(problem: Problem, given: Block, held: Sparse, target: Name | None) -> Fold:
    """Score each `held` cell, given the cells of the same row of `given`."""
    if target is not None:
        held = held.keep(held.variables() == problem.schema.index(target))
    wanted = np.flatnonzero(np.diff(held.bounds))
    given, held = given.take(wanted), held.take(wanted)
    weights = weights_of(given)[held.rows()]
    return Fold(problem, partial(_cells, given, held, held.rows(), weights), float(weights.sum()))


def split_rows(
    problem: Problem,
    block: Block,
    target: Name | None,
    rng: np.random.Generator,
    n_folds: int | None = None,
) -> list[Fold]:
    """Cut rows into `n_folds`, or hold out fifths as needed. A weight of 3 is three rows."""
    if isinstance(block, Dense) and len(block) <= 10 * _ENOUGH_ROWS:
        block = merge_duplicates(block)
    weights, n_parts = weights_of(block), n_folds or _PARTS
    whole = np.floor(np.minimum(weights, 1e15))
    parts = rng.multinomial(whole.astype(np.int64), np.full(n_parts, 1 / n_parts)).astype(
        np.float64
    )
    parts[np.arange(len(block)), rng.integers(n_parts, size=len(block))] += weights - whole
    folds = []
    # A joint score learns from every cell of a row, and a target's from one.
    size = min(weights.sum(), 4 * len(block))
    size *= (
        max(1, problem.level_counts.sum() / problem.rows.total_weight / 2) if target is None else 1
    )
    for part in range(n_folds or _n_folds(size, _ENOUGH_ROWS)):
        held, rest = parts[:, part], np.delete(parts, part, axis=1).sum(axis=1)
        if held.any() and rest.any():
            folds.append(row_fold(problem.on(reweight(block, rest)), reweight(block, held), target))
    return [fold for fold in folds if fold.weight]


def split_cells(problem: Problem, block: Sparse, rng: np.random.Generator) -> list[Fold]:
    """Hold out a fifth of the cells, once or several times."""
    parts = rng.integers(_PARTS, size=block.n_cells)
    folds = []
    for part in range(_n_folds(block.n_cells, _ENOUGH_CELLS)):
        given = block.keep(parts != part)
        folds.append(cell_fold(problem.on(given), given, block.keep(parts == part), None))
    return [fold for fold in folds if fold.weight]


def require_evidence(fold: Fold) -> Fold:
    """Refuse validation rows that can score nothing."""
    if not fold.weight:
        raise InputError(
            "validation has no rows, or none in which the target is observed. Give it some, "
            "or leave it out."
        )
    return fold


def as_cells(
    training: Block, training_ids: list[object], held: Block, held_ids: list[object]
) -> Sparse | None:
    """Place held-out cells in the training rows of the same ids, unless any is there already."""
    places = {row_id: place for place, row_id in enumerate(training_ids)}
    found = np.array([places.get(row_id, -1) for row_id in held_ids], np.int64)
    if len(places) < len(training_ids) or 2 * np.count_nonzero(found >= 0) <= len(found):
        return None
    known = np.flatnonzero(found >= 0)
    known = known[np.argsort(found[known], kind="stable")]
    ours, theirs = training.sparse(), held.take(known).sparse()
    rows, width = found[known][theirs.rows()], len(ours.offsets)
    if np.isin(rows * width + theirs.variables(), ours.rows() * width + ours.variables()).any():
        return None
    return replace(
        Sparse.from_entries(ours.offsets, len(ours), rows, theirs.cells), weights=ours.weights
    )


def _n_folds(size: float, enough: int) -> int:
    return int(np.clip(np.ceil(_PARTS * enough / max(size, 1)), 1, _PARTS))


def _conditional(rows: Rows, span: slice, params: Floats) -> float:
    both = np.array([params, params])
    both[1, span] = 1
    whole, rest = rows.expected_counts(both).log_likelihoods
    return float(whole - rest)


def _cells(given: Block, held: Sparse, owners: Ints, weights: Floats, params: Floats) -> float:
    chances = np.empty(held.n_cells)
    step = max(1, 2**18 // params.shape[1])

    def predict(rows: slice, posterior: Floats) -> None:
        end = held.bounds[rows.stop]
        for first in range(held.bounds[rows.start], end, step):
            part = slice(first, min(first + step, end))
            own = posterior[owners[part] - rows.start]
            chances[part] = np.einsum("cf,cf->c", own, params[held.cells[part]])

    queries.posteriors(given, Parameters(params, given.offsets), 1, predict)
    return float((weights * np.log(chances)).sum())
