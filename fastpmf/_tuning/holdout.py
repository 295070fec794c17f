"""Rows or cells that are held out, and a model's score on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._model import queries
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, Dense, Sparse, merge_duplicates, reweight, weights_of
from fastpmf._rows.rows import Rows
from fastpmf._schema.labels import Name
from fastpmf._solvers.problem import Problem


@dataclass(frozen=True)
class Fold:
    """Rows to train on, a model's total log-likelihood on the rest, and the rest's weight."""

    problem: Problem
    total: Callable[[Parameters], float]
    weight: float

    def score(self, parameters: Parameters) -> float:
        """Return the held-out log-likelihood of one model."""
        independent = self.problem.independent(parameters.rank)
        return self.total(parameters.mixed_with(independent, policy.ZERO_MIX))


def row_fold(problem: Problem, held: Block, target: Name | None) -> Fold:
    """Score whole rows: by the target given the rest, or else jointly."""
    rows = problem.on(held).rows
    if target is None:
        return Fold(problem, rows.log_likelihood, rows.total_weight)
    weight = float(rows.level_counts[problem.schema.span(target)].sum())
    return Fold(problem, partial(_conditional, rows, problem.schema.index(target)), weight)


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
    if isinstance(block, Dense) and len(block) <= 10 * policy.ENOUGH_HELD_ROWS:
        block = merge_duplicates(block)
    weights, n_parts = weights_of(block), n_folds or policy.HOLDOUT_PARTS
    whole = np.floor(np.minimum(weights, 1e15))
    dealt = rng.multinomial(whole.astype(np.int64), np.full(n_parts, 1 / n_parts))
    parts = dealt.astype(np.float64)
    parts[np.arange(len(block)), rng.integers(n_parts, size=len(block))] += weights - whole
    folds = []
    # A joint score learns from every cell of a row, and a target's from one.
    size = min(weights.sum(), 4 * len(block))
    if target is None:
        size *= max(1, problem.level_counts.sum() / problem.rows.total_weight / 2)
    for part in range(n_folds or _n_folds(size, policy.ENOUGH_HELD_ROWS)):
        held, rest = parts[:, part], np.delete(parts, part, axis=1).sum(axis=1)
        if held.any() and rest.any():
            folds.append(row_fold(problem.on(reweight(block, rest)), reweight(block, held), target))
    return [fold for fold in folds if fold.weight]


def split_cells(problem: Problem, block: Sparse, rng: np.random.Generator) -> list[Fold]:
    """Hold out a fifth of the cells, once or several times."""
    parts = rng.integers(policy.HOLDOUT_PARTS, size=block.n_cells)
    folds = []
    for part in range(_n_folds(block.n_cells, policy.ENOUGH_HELD_CELLS)):
        given = block.keep(parts != part)
        folds.append(cell_fold(problem.on(given), given, block.keep(parts == part), None))
    return [fold for fold in folds if fold.weight]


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
    return int(
        np.clip(np.ceil(policy.HOLDOUT_PARTS * enough / max(size, 1)), 1, policy.HOLDOUT_PARTS)
    )


def _conditional(rows: Rows, target: int, parameters: Parameters) -> float:
    both = Parameters.stack([parameters, queries.ignoring(parameters, target)])
    whole, rest = rows.expected_counts(both)[1]
    return float(whole - rest)


def _cells(
    given: Block, held: Sparse, owners: Ints, weights: Floats, parameters: Parameters
) -> float:
    chances = np.empty(held.n_cells)
    step = max(1, 2**18 // parameters.rank)

    def predict(rows: slice, posterior: Floats) -> None:
        end = held.bounds[rows.stop]
        for first in range(held.bounds[rows.start], end, step):
            part = slice(first, min(first + step, end))
            classes = posterior[owners[part] - rows.start]
            chances[part] = np.einsum("cf,cf->c", classes, parameters.factors[held.cells[part]])

    queries.posteriors(given, parameters, 1, predict)
    return float((weights * np.log(chances)).sum())
