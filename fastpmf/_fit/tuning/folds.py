"""Decide what the search holds out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpmf._base import policy
from fastpmf._base.errors import InputError
from fastpmf._fit.plans.inits import init_of
from fastpmf._fit.plans.methods import method_for
from fastpmf._fit.plans.request import Request
from fastpmf._fit.tuning import holdout
from fastpmf._io.inputs.align import align
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import unwrap_observations
from fastpmf._rows.blocks import Block
from fastpmf._schema.labels import Name
from fastpmf._solvers.problem import Problem


@dataclass(frozen=True)
class SearchInputs:
    """What is known about the data, besides its rows, that bears on the choices."""

    # The training table, if it is in memory.
    table: Encoded | None
    validation: Any
    target: Name | None

    @property
    def listed(self) -> bool:
        """Whether the data came as a list of cells, as ratings do."""
        return self.table is not None and self.table.listed


def make_folds(
    problem: Problem, request: Request, inputs: SearchInputs, ratings: bool
) -> list[holdout.Fold]:
    """Hold out the validation data, or else some counts, rows, or cells of listed `ratings`."""
    rng = np.random.default_rng([request.seed, 1])
    if not problem.has_rows:
        if inputs.validation is None:
            return holdout.split_counts(problem, rng)
        held = align(inputs.validation, problem.schema, "ignore")
        return [_checked(holdout.row_fold(problem, held, inputs.target))]

    rows = problem.rows
    n_cells = policy.RANK_SEARCH_CELLS if request.rank is None else policy.PRIOR_SEARCH_CELLS
    n_cells = max(n_cells, policy.SEARCH_CELLS_PER_LEVEL * len(problem.level_shares))
    n_rows = max(policy.SEARCH_FEWEST_ROWS, n_cells * rows.n_rows // max(rows.n_cells, 1))
    if inputs.validation is None:
        block = rows.sample(n_rows, rng)
        if ratings and inputs.listed and inputs.target is None:
            return holdout.split_cells(problem, block.sparse(), rng)
        as_sets = method_for(request, problem).fits_rows and not init_of(request).needs_pairs
        return holdout.split_rows(
            problem,
            block,
            inputs.target,
            rng,
            as_sets=as_sets,
            whole_rows=request.design is not None,
        )

    held = align(inputs.validation, problem.schema, "ignore")
    fold = _further_cells(problem, inputs, held)
    if fold is None:
        training = problem if rows.n_rows <= n_rows else problem.on(rows.sample(n_rows, rng))
        fold = holdout.row_fold(training, held, inputs.target)
    return [_checked(fold)]


def _checked(fold: holdout.Fold) -> holdout.Fold:
    if not fold.weight:
        raise InputError(
            "validation has no rows with anything observed, or none in which the target is "
            "observed. Give it some, or leave it out."
        )
    return fold


def _further_cells(problem: Problem, inputs: SearchInputs, held: Block) -> holdout.Fold | None:
    """Score the validation data as further cells of the training rows, if that is what it is."""
    ours, theirs = inputs.table, unwrap_observations(inputs.validation)
    if ours is None or not isinstance(theirs, Encoded):
        return None
    if not inputs.listed and len(ours) != len(theirs):
        return None
    given = align(ours, problem.schema, "ignore")
    placed = holdout.as_cells(given, ours.ids().tolist(), held, theirs.ids().tolist())
    return None if placed is None else holdout.cell_fold(problem, given, placed, inputs.target)
