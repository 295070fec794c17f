"""Synthetic models, and data drawn from them."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from fastpmf._base.checks import Seed, check_choice, check_integer, check_number, check_seed
from fastpmf._base.errors import InputError
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import Observations, unwrap_observations
from fastpmf._marginals.marginals import Marginals
from fastpmf._model.pmf import JointPMF
from fastpmf._rows.blocks import Dense, best_layout

__all__ = ["exact_marginals", "make_model", "make_observations"]

_ANCHOR = 0.4


def make_model(
    n_variables: int,
    n_levels: int,
    rank: int,
    *,
    draw: str = "rows",
    off_diagonal: float | None = None,
    seed: Seed = 0,
) -> JointPMF:
    """Draw a random model, as in the experiments of Ibrahim and Fu.

    Parameters
    ----------
    n_variables, n_levels, rank : int
        The model's size.
    draw : {"rows", "columns"}, default "rows"
        "rows" draws each factor's rows from a flat Dirichlet, normalises its columns and
        uses equal weights. "columns" draws the columns and the weights from flat Dirichlets.
    off_diagonal : float, optional
        Make the model nearly separable: the last factor's top `rank` rows get 0.4 on the
        diagonal and this elsewhere. 0 is exactly separable.
    seed : int, Generator or None, default 0
        The same seed gives the same model.

    Returns
    -------
    JointPMF
    """
    shape = check_integer("n_variables", n_variables, 1), check_integer("n_levels", n_levels, 1)
    rank, rng = check_integer("rank", rank, 1), np.random.default_rng(check_seed(seed))
    if check_choice("draw", draw, ("rows", "columns")) == "rows":
        factors, weights = rng.dirichlet(np.ones(rank), shape), np.full(rank, 1 / rank)
    else:
        factors, weights = rng.standard_exponential((*shape, rank)), rng.dirichlet(np.ones(rank))
    factors /= factors.sum(axis=1, keepdims=True)
    if off_diagonal is not None:
        if n_levels <= rank:
            raise InputError("off_diagonal needs more levels than classes. Raise n_levels.")
        top, rest = factors[-1, :rank], factors[-1, rank:]
        top[:] = check_number("off_diagonal", off_diagonal, 0, (1 - _ANCHOR) / rank)
        np.fill_diagonal(top, _ANCHOR)
        rest *= (1 - top.sum(axis=0)) / rest.sum(axis=0)
    return JointPMF(weights, factors)


def make_observations(
    model: JointPMF, n_rows: int, *, observed: float = 0.5, seed: Seed = 0
) -> Observations:
    """Draw rows from a model, and hide cells at random.

    Parameters
    ----------
    model : JointPMF
        The truth.
    n_rows : int
        How many rows.
    observed : float, default 0.5
        Each cell's chance of being kept.
    seed : int, Generator or None, default 0
        The same seed gives the same rows.

    Returns
    -------
    Observations
    """
    observed = check_number("observed", observed, 0, 1)
    rng = np.random.default_rng(check_seed(seed))
    drawn = unwrap_observations(model.sample(n_rows, seed=rng))
    codes = drawn.block.dense().codes
    for column in codes:
        column[rng.random(n_rows) >= observed] = 0
    numbers = {
        name: replace(column, index=column.index * (codes[drawn.schema.index(name)] > 0))
        for name, column in drawn.originals.items()
    }
    block = best_layout(Dense(drawn.schema.offsets, codes))
    return Observations(Encoded(drawn.schema, block, originals=numbers))


def exact_marginals(model: JointPMF, *, order: int = 2) -> Marginals:
    """Compute a model's own marginals, free of sampling noise.

    Parameters
    ----------
    model : JointPMF
        The truth.
    order : {2, 3}, default 2
        With 3, compute the triples too.

    Returns
    -------
    Marginals
    """
    sizes = range(2, check_integer("order", order, 2) + 1)
    keys = [names for size in sizes for names in combinations(model.variables, size)]
    return Marginals.from_tables({k: model.marginal(*k) for k in keys}, levels=model.levels)
