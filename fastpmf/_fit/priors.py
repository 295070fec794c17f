"""Priors, as pseudo-counts shaped like the stacked factors."""

from collections import Counter
from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError
from fastpmf._data.labels import key
from fastpmf._data.schema import Schema
from fastpmf._fit.problem import Problem

_MOST_SCALE_LEVELS = 32
# Pseudo-rows that pull an item's profile toward the whole scale's, and a class's tilt toward none.
_PROFILE_ROWS = 10.0
_TILT_ROWS = 2.0


def marginal_prior(problem: Problem, smoothing: float) -> Floats | None:
    """Give every class `smoothing` pseudo-rows drawn from each variable's own marginal."""
    return smoothing * problem.profile[None, :, None] if smoothing else None


def scale_places(schema: Schema) -> Ints:
    """Find each stacked level's place on the scale that most variables share, or -1."""
    sets = [None if v.edges is not None else frozenset(map(key, v.labels)) for v in schema]
    counts = Counter(own for own in sets if own and len(own) <= _MOST_SCALE_LEVELS)
    candidates = [own for own, _ in counts.most_common(64)]
    scale = max(
        candidates,
        key=lambda scale: sum(count for own, count in counts.items() if own <= scale),
        default=frozenset(),
    )
    places: dict[object, int] = {}
    return np.array(
        [
            places.setdefault(key(label), len(places)) if own and own <= scale else -1
            for variable, own in zip(schema, sets, strict=True)
            for label in variable.labels
        ]
    )


def looks_like_ratings(schema: Schema) -> bool:
    """Tell whether at least half of the variables share a scale of three or more levels."""
    places = scale_places(schema)
    members = np.count_nonzero(places[schema.offsets[:-1]] >= 0)
    return bool(places.max() >= 2 and members >= max(3, len(schema) / 2))


def widen_to_scale(schema: Schema) -> Schema:
    """Give every variable all the numbers that any has, if they are few enough to be a scale."""
    scale = {label for variable in schema for label in variable.labels}
    if len(scale) > _MOST_SCALE_LEVELS or not all(variable.numeric for variable in schema):
        return schema
    labels = tuple(sorted(scale))
    widened = (v if v.declared else replace(v, labels=labels, spelling=None) for v in schema)
    return Schema(widened, schema.columns)


class SharedScale:
    """A prior whose mean is each item's profile times a tilt per class that all items share.

    Variables that are not on the scale keep their own marginal.
    """

    def __init__(self, problem: Problem, smoothing: float) -> None:
        self._problem, self._smoothing = problem, smoothing
        places = scale_places(problem.schema)
        if np.count_nonzero(places[problem.schema.offsets[:-1]] >= 0) < 2:
            raise InputError(
                "prior='shared' needs variables with the same levels, such as ratings, and no two "
                "have them here. Declare their levels, or use prior='marginal'."
            )
        self._places = places
        self._members = [np.flatnonzero(places == place) for place in range(places.max() + 1)]
        overall = self._pool(problem.level_counts) + 0.5
        self._overall = overall / overall.sum()
        counts = problem.level_counts + _PROFILE_ROWS * self._overall[places]
        self._profile = np.where(
            places < 0, problem.profile, counts / problem.variable_sums(counts)
        )

    def estimate(self, counts: Floats) -> Floats:
        """Build each start's prior from its expected counts."""
        return np.array([self._estimate(own[:-1]) for own in counts])

    def _estimate(self, counts: Floats) -> Floats:
        expected = self._problem.variable_sums(counts) * self._profile[:, None]
        anchor = _TILT_ROWS * self._overall[:, None]
        tilt = (self._pool(counts) + anchor) / (self._pool(expected) + anchor)
        mean: Floats = (
            self._profile[:, None] * np.vstack([tilt, np.ones(tilt.shape[1])])[self._places]
        )
        return self._smoothing * mean / self._problem.variable_sums(mean)

    def _pool(self, stacked: Floats) -> Floats:
        """Sum over the items, for each level of the scale."""
        return np.array([stacked[members].sum(axis=0) for members in self._members])
