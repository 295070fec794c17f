"""Propose the priors, starts and groups that are worth trying on a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._fit.plans.methods import method_for
from fastpmf._fit.plans.request import Request
from fastpmf._fit.search.groups import groups_of_labels
from fastpmf._fit.search.numbers import Numbers, groups_of_numbers
from fastpmf._parts.assign_groups import Groups
from fastpmf._rows.blocks import Dense, best_layout, weights_of
from fastpmf._schema.labels import Name
from fastpmf._schema.scales import looks_like_ratings, scale_places
from fastpmf._schema.schema import Schema
from fastpmf._solvers.em.m_step import level_strengths
from fastpmf._solvers.problem import Problem, shares_of

# Times the strength of another that "levels" must give a sparse variable, to differ enough.
_CONTRAST = 9
# Share of all the levels from which such variables would choose the smoothing for the others.
_SPARSE_SHARE = 1 / 3
# Rows agree if that adds this share to their variance, or stands out by so many standard errors.
_STYLE_SHARE, _STYLE_ERRORS = 0.2, 2.0


class Space(NamedTuple):
    """What may be tried, besides ranks and smoothings."""

    # The plainest first, and any that shares a scale last.
    priors: Sequence[str]
    tries_svd: bool = False
    may_finish: bool = False
    # The groups that are proposed, of labels and of numbers.
    labels: Groups = ()
    numbers: Numbers = Numbers()


def propose(problem: Problem, request: Request, is_listed: bool, has_validation: bool) -> Space:
    """Say what the search may try. Data that came as a list of cells `is_listed`."""
    if not method_for(request, problem).fits_rows:
        return Space([request.choices.prior])
    posed = problem.on_scale if is_listed else problem
    small = None if is_listed or has_validation else problem.small
    priors = priors_for(request, posed.schema, posed.level_counts, small.block if small else None)
    if not request.is_open:
        return Space(priors)
    may_finish = request.finish == "auto" and request.target is not None
    given = request.prior, request.smoothing, request.n_average, request.max_iter
    tries_svd = is_listed and "shared" in priors and given == (None,) * len(given)
    space = Space(priors, tries_svd and request.init == "auto", may_finish)
    if (
        request.dependent != "auto"
        or is_listed
        or not isinstance(best_layout(problem.some_rows), Dense)
    ):
        return space
    return space._replace(
        labels=groups_of_labels(problem), numbers=groups_of_numbers(problem, request)
    )


def priors_for(request: Request, schema: Schema, counts: Floats, small: Dense | None) -> list[str]:
    """List the priors for EM on a table with these counts of its levels.

    The shared scale would take most of a `small` table's search, so its rows must call for that.
    """
    if request.prior is not None or request.smoothing == 0:
        return [request.choices.prior]
    names = ["marginal"]
    if request.smoothing is None and _is_mostly_sparse(schema, counts, request.target):
        names.append("levels")
    is_rated = looks_like_ratings(schema, places := scale_places(schema))
    if is_rated and (
        small is None or _has_styles(small, schema, places, shares_of(counts, schema))
    ):
        names.append("shared")
    return names


def _is_mostly_sparse(schema: Schema, counts: Floats, target: Name | None) -> bool:
    """Return whether variables of far more levels than others, with few cells each, could rule."""
    strengths, sizes = level_strengths(schema), schema.sizes
    if not (is_large := strengths >= _CONTRAST * strengths.min()).any():
        return False
    is_sparse = np.add.reduceat(counts, schema.offsets[:-1]) < policy.AMPLE_CELLS * sizes
    is_feature = [name != target for name in schema.names]
    return bool(sizes[is_large & is_sparse & is_feature].sum() >= _SPARSE_SHARE * sizes.sum())


def _has_styles(rows: Dense, schema: Schema, places: Ints, shares: Floats) -> bool:
    """Return whether a row's answers agree more than chance has them, as the shared prior expects.

    It compares the variance of each row's counts of the places with that of independent answers.
    `places` and `shares` are each stacked level's place on the scale, and its marginal.
    """
    # How far each level lies from its item's marginal. The first row is a gap's.
    is_at = places[:, None] == np.arange(places.max() + 1)
    marginals = np.add.reduceat(is_at * shares[:, None], schema.offsets[:-1])
    residuals = np.zeros((len(places) + 1, is_at.shape[1]))
    residuals[1:] = is_at - marginals.repeat(schema.sizes, axis=0)

    levels = rows.stacked_codes()
    by_chance = np.square(residuals).sum(axis=1).take(levels).sum(axis=0)
    excess = np.square(residuals.take(levels, axis=0).sum(axis=0)).sum(axis=1) - by_chance
    weights = weights_of(rows)
    large = _STYLE_SHARE * (weights @ by_chance)
    significant = _STYLE_ERRORS * np.sqrt(weights @ np.square(excess))
    return bool(weights @ excess >= min(large, significant))
