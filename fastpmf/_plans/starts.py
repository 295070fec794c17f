"""Where solvers start."""

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, listing
from fastpmf._kernels.simplex import normalise
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._plans.settings import Settings
from fastpmf._solvers import spa
from fastpmf._solvers.cnmf import CoupledNMF
from fastpmf._solvers.problem import Problem

# A zero never moves under a multiplicative step, so a start is mixed with the marginals.
_SPA_LIFT = 0.05
_ZERO_LIFT = 1e-6


def random_starts(problem: Problem, rank: int, count: int, rng: np.random.Generator) -> Floats:
    """Scatter classes of equal weight around each variable's marginal."""
    starts = rng.standard_exponential((count, len(problem.profile) + 1, rank))
    starts[:, :-1] *= problem.profile[:, None]
    starts[:, -1] = 1
    normalise(starts, problem.schema.offsets)
    return starts


def lift(problem: Problem, params: Floats, share: float) -> Floats:
    """Mix in the marginals and equal weights, so that nothing is zero."""
    marginals = np.append(problem.profile, 1 / params.shape[-1])
    return (1 - share) * params + share * marginals[:, None]


def given_start(problem: Problem, model: JointPMF) -> Floats:
    """Match a model to the data by name and label; what it lacks starts at the marginal."""
    found = model_of(model).schema.locate(problem.schema)
    if (found < 0).all():
        raise InputError(
            f"init shares no variable and level with the data: it has {listing(model.variables)}, "
            f"and the data {listing(problem.schema.names)}. Use the same names and labels."
        )
    start: Floats = model_of(model).parameters.array[np.append(found, -1)]
    if model_of(model).schema.variables != problem.schema.variables or not start.all():
        marginals = np.append(problem.profile, 1 / model.rank)[:, None]
        start = np.where(start > 0, start, _ZERO_LIFT * marginals)
        start[:-1][found < 0] = marginals[:-1][found < 0]
        normalise(start[None], problem.schema.offsets)
    return start


def spa_start(problem: Problem, settings: Settings, rank: int, rng: np.random.Generator) -> Floats:
    """Lift SPA's classes off the boundary, and draw any that it cannot find at random."""
    start: Floats = random_starts(problem, rank, 1, rng)[0]
    splits = spa_splits(problem, settings, rng) if problem.pairs.available.any() else []
    if splits:
        room = max(spa.most_classes(problem.pairs, split) for split in splits)
        found = best_spa(problem, splits, min(rank, room))[0]
        found[-1] *= found.shape[1] / rank
        start[:, : found.shape[1]] *= _SPA_LIFT
        start[:, : found.shape[1]] += (1 - _SPA_LIFT) * found
    return start


def spa_splits(problem: Problem, settings: Settings, rng: np.random.Generator) -> list[Ints]:
    """Return the given split, or balanced ones both ways round, as anchors may be on any side."""
    pairs = problem.pairs
    if settings.split is not None:
        split = np.array([problem.schema.index(name) for name in settings.split], np.int64)
        if not len(split) or not len(spa.other_side(pairs, split)):
            raise InputError(
                f"No other variable has a pair with all of split ({listing(settings.split)}). "
                "Name some but not all of the variables, or leave split out."
            )
        return [split]
    orders = [spa.split_order(pairs)]
    if settings.method == "spa":
        orders += [rng.permutation(len(pairs.sizes)) for _ in range((settings.n_init or 1) - 1)]
    return [side for order in orders for side in spa.balanced_split(pairs, order) if len(side)]


def best_spa(problem: Problem, splits: list[Ints], rank: int) -> tuple[Floats, float]:
    """Run SPA on each split. Return the result that fits the pairs best, and its divergence."""
    results = [spa.spa(problem.pairs, split, rank) for split in splits]
    step = CoupledNMF(problem.pairs, problem.pool, cyclic=False, by_counts=False)
    divergences = []
    for result in results:
        # SPA leaves exact zeros, at which the divergence is infinite.
        divergences.append(step(np.maximum(result, 1e-12)[None], np.zeros(1, np.int64))[0][0])
    best = int(np.argmin(divergences))
    return results[best], float(divergences[best])
