"""Warn about a fit that its data does not support."""

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import warn
from fastpmf._solvers.problem import Problem

_ALIKE = 1e-3
_LIGHTEST = 0.02


def check_classes(problem: Problem, params: Floats) -> None:
    """Warn if classes are empty, alike, or more than the rows or the joint table's cells."""
    rank = params.shape[1]
    n_rows = problem.rows.n_rows if problem.has_rows else np.inf
    # Less than half a row; with weights, of the lighter of a unit row and a mean one.
    size = max(n_rows, problem.rows.total_weight) if problem.has_rows else 1e6
    n_empty = np.count_nonzero(params[-1] * size < 0.5)
    sizes = np.sort(problem.schema.sizes)
    # Any joint table is a mixture of one class per cell of all its variables but the largest.
    enough = np.prod(sizes[:-1][-40:], dtype=np.float64)
    if rank > n_rows:
        cause = f"there are only {n_rows} rows"
    elif n_empty:
        cause = f"{n_empty} collapsed to almost no rows"
    elif rank > enough:
        cause = f"{enough:.0f} can already describe any table of these variables"
    elif _has_twins(params[:-1]):
        cause = "some are copies of each other"
    else:
        return
    warn(
        f"The data does not support {rank} classes: {cause}. The model is valid; try a lower rank."
    )


def check_weight(problem: Problem) -> None:
    """Warn about weights that look like shares, which a prior would drown."""
    rows = problem.rows
    if rows.total_weight < _LIGHTEST * rows.n_rows:
        warn(
            f"The weights of {rows.n_rows:,} rows add up to {rows.total_weight:.3g}. Weights are "
            "frequencies, so the prior outweighs them. Scale them to add up to the number of rows."
        )


def _has_twins(factors: Floats) -> bool:
    # Twins agree in any weighted sum, so only neighbours in that order need comparing.
    order = np.argsort(np.einsum("l,lf->f", np.cos(np.arange(len(factors))), factors))
    return bool((np.abs(np.diff(factors[:, order], axis=1)).max(axis=0) < _ALIKE).any())
