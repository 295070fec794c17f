"""The shared-scale prior, for ratings and Likert items."""

from collections import Counter
from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError
from fastpmf._kernels.simplex import normalise
from fastpmf._schema.labels import key
from fastpmf._schema.schema import Schema
from fastpmf._solvers.problem import Problem

_MOST_LEVELS = 32
# Parameters that one task updates.
_TASK_WORK = 2**16
# Pseudo-rows that pull a class's tilt toward none.
_TILT_ROWS = 2.0
# Items are taken to differ by at least this variance, and to keep this much of every level.
_LEAST_SPREAD, _LEAST_SHARE = 0.002, 0.02
# The spread of the starts' lean toward one end of the scale, and toward both ends.
_LEAN, _EXTREMITY = 0.7, 0.2


def scale_places(schema: Schema) -> Ints:
    """Find each stacked level's place on the scale that most variables lie on, or -1."""
    orders = [() if v.edges is not None else tuple(map(key, v.labels)) for v in schema]
    counts = Counter(order for order in orders if 0 < len(order) <= _MOST_LEVELS)

    def n_members(scale: tuple[object, ...]) -> int:
        return sum(count for order, count in counts.items() if set(order) <= set(scale))

    scale = max((order for order, _ in counts.most_common(64)), key=n_members, default=())
    places = {label: place for place, label in enumerate(scale)}
    found: list[int] = []
    for order, size in zip(orders, schema.sizes.tolist(), strict=True):
        on_scale = order and all(label in places for label in order)
        found += [places[label] for label in order] if on_scale else [-1] * size
    return np.array(found)


def looks_like_ratings(schema: Schema) -> bool:
    """Tell whether at least half of the variables share a scale of three or more levels."""
    places = scale_places(schema)
    members = np.count_nonzero(places[schema.offsets[:-1]] >= 0)
    return bool(places.max() >= 2 and members >= max(3, len(schema) / 2))


def widen_to_scale(schema: Schema) -> Schema:
    """Give every variable all the numbers that any has, if they are few enough to be a scale."""
    scale = {label for variable in schema for label in variable.labels}
    if len(scale) > _MOST_LEVELS or not all(variable.numeric for variable in schema):
        return schema
    labels = tuple(sorted(scale))
    widened = (v if v.declared else replace(v, labels=labels, spelling=None) for v in schema)
    return Schema(widened, schema.columns)


class SharedScale:
    """A prior whose mean is each item's profile times a tilt per class that all items share.

    Variables that are not on the scale keep their own marginal.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, schema = problem, problem.schema
        places = scale_places(schema)
        self._on_scale: Ints | slice = np.flatnonzero(places >= 0)
        owners = np.repeat(np.arange(len(schema)), schema.sizes)[self._on_scale]
        items, item_of_level = np.unique(owners, return_inverse=True)
        if len(items) < 2:
            raise InputError(
                "prior='shared' needs variables with the same levels, such as ratings, and no two "
                "have them here. Declare their levels, or use prior='marginal'."
            )
        # Items by places on the scale.
        self._grid = item_of_level, places[self._on_scale]
        self._exists, self._counts = np.zeros((2, len(items), places.max() + 1))
        self._exists[self._grid] = 1
        self._counts[self._grid] = problem.level_counts[self._on_scale]
        # Ratings usually fill the grid in order, which spares the large arrays their gathers.
        self._full = np.array_equal(places, np.tile(np.arange(places.max() + 1), len(items)))
        if self._full:
            self._on_scale = slice(len(places))
        self._overall = _shares(self._counts.sum(axis=0) + 0.5)

    def lean(self, starts: Floats, rng: np.random.Generator) -> None:
        """Turn random starts into classes that rate high, low, mildly or extremely."""
        position = np.linspace(-2, 2, len(self._overall))
        position = (position - self._overall @ position)[:, None]
        profiles = self._shrink(self._counts)
        for start in starts:
            lean, extremity = rng.normal(size=(2, start.shape[1]))
            tilts = np.exp(_LEAN * lean * position + _EXTREMITY * extremity * position**2)
            start[self._on_scale] = self._means(profiles, tilts)
        normalise(starts, self._problem.schema.offsets)

    def learn(self, starts: Floats, smoothing: float, n_passes: int) -> tuple[Floats, Floats]:
        """Run EM passes that refit the prior each time. Return the priors and the parameters."""
        problem, rank = self._problem, starts.shape[2]
        priors = np.tile(smoothing * problem.pseudo_row[:, None], (len(starts), 1, rank))
        points, first = starts.copy(), self._shrink(self._counts)

        def work(batch: slice) -> None:
            parts = [(first.copy(), np.ones((first.shape[1], rank))) for _ in points[batch]]
            for _ in range(n_passes):
                counts = problem.rows.expected_counts(points[batch]).counts
                for own, prior, part in zip(counts, priors[batch], parts, strict=True):
                    self._refit(own, *part)
                    prior[self._on_scale] = self._means(*part, smoothing)
                np.add(counts, priors[batch], out=points[batch])
                normalise(points[batch], problem.schema.offsets)

        problem.pool.for_starts(work, len(starts), _TASK_WORK // starts[0].size)
        return priors, points

    def _refit(self, counts: Floats, profiles: Floats, tilts: Floats) -> None:
        """Set `tilts`, then `profiles`, to the counts seen over those that the other explains.

        So an item is not marked down for having had harsh raters.
        """
        if self._full:
            seen = counts[self._on_scale].reshape(*profiles.shape, -1)
        else:
            seen = np.zeros((*profiles.shape, tilts.shape[1]))
            seen[self._grid] = counts[self._on_scale]
        ratings, anchor = seen.sum(axis=1), _TILT_ROWS * self._overall[:, None]
        explained = profiles.T @ (ratings / (profiles @ tilts))
        tilts[:] = (seen.sum(axis=0) + anchor) / (explained + anchor)
        exposure = ratings / (profiles @ tilts) @ tilts.T
        profiles[:] = self._shrink(self._counts / np.maximum(exposure, 1e-300))

    def _means(self, profiles: Floats, tilts: Floats, total: float = 1.0) -> Floats:
        means: Floats = profiles[:, :, None] * tilts
        means *= (total / (profiles @ tilts))[:, None]
        return means.reshape(-1, tilts.shape[1]) if self._full else means[self._grid]

    def _shrink(self, raw: Floats) -> Floats:
        """Pull profiles toward the overall one, least in the ways in which items really differ."""
        sizes, root = self._counts.sum(axis=1, keepdims=True), np.sqrt(self._overall)
        gaps = (_shares(raw) - self._overall) / root
        noise = (np.eye(len(root)) - np.outer(root, root)) * np.count_nonzero(sizes)
        spreads, ways = np.linalg.eigh(((gaps * sizes).T @ gaps - noise) / max(sizes.sum(), 1e-300))
        signal = np.maximum(spreads, _LEAST_SPREAD) * sizes
        shrunk = self._overall + (gaps @ ways * signal / (signal + 1)) @ ways.T * root
        return _shares((np.maximum(shrunk, 0) + _LEAST_SHARE * self._overall) * self._exists)


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300))
