"""The shared-scale prior, for ratings and Likert items."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError
from fastpmf._parameters import Parameters
from fastpmf._schema.scales import scale_places
from fastpmf._solvers.m_step import PriorEstimator, pseudo_rows
from fastpmf._solvers.problem import Problem


@dataclass(frozen=True)
class SharedScalePrior:
    """`smoothing` pseudo-rows in each class, which answer as `SharedScale` expects."""

    smoothing: float
    n_learning_passes = policy.SCALE_LEARNING_PASSES

    def estimator(self, problem: Problem) -> PriorEstimator:
        return partial(SharedScale(problem).estimate, self.smoothing)


class SharedScale:
    """Expects of each item its profile, times a tilt per class that all items share.

    Variables that are not on the scale keep their marginal.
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
        self._estimates: list[tuple[Floats, Floats]] = []

    def tilt_at_random(self, starts: Parameters, rng: np.random.Generator) -> None:
        """Make each class of `starts` rate high, low, mildly or extremely."""
        position = np.linspace(-2, 2, len(self._overall))
        position = (position - self._overall @ position)[:, None]
        profiles = self._shrink(self._counts)
        for factors in starts.factors:
            slopes, curves = rng.normal(size=(2, starts.rank))
            logits = policy.SCALE_START_SLOPE * slopes * position
            logits += policy.SCALE_START_CURVE * curves * position**2
            factors[self._on_scale] = self._means(profiles, np.exp(logits))
        starts.normalise()

    def estimate(self, smoothing: float, counts: Parameters) -> Parameters:
        """Refit each start's profiles and tilts, from where the last call left them.

        Return the pseudo-counts of `smoothing` rows per class.
        """
        if not self._estimates:
            profiles, no_tilts = (
                self._shrink(self._counts),
                np.ones((len(self._overall), counts.rank)),
            )
            self._estimates = [(profiles.copy(), no_tilts.copy()) for _ in counts.factors]
        prior = pseudo_rows(self._problem, smoothing, counts.n_starts, counts.rank)

        def work(batch: slice) -> None:
            for start in range(counts.n_starts)[batch]:
                profiles, tilts = self._estimates[start]
                self._refit(counts.factors[start], profiles, tilts)
                prior.factors[start, self._on_scale] = self._means(profiles, tilts, smoothing)

        batch_size = policy.M_STEP_TASK // counts.array[0].size
        self._problem.pool.for_starts(work, counts.n_starts, batch_size)
        return prior

    def _refit(self, counts: Floats, profiles: Floats, tilts: Floats) -> None:
        """Set `tilts`, then `profiles`, to the counts seen over those that the other explains.

        So an item is not marked down for having had harsh raters.
        """
        if self._full:
            seen = counts[self._on_scale].reshape(*profiles.shape, -1)
        else:
            seen = np.zeros((*profiles.shape, tilts.shape[1]))
            seen[self._grid] = counts[self._on_scale]
        ratings, anchor = seen.sum(axis=1), policy.SCALE_TILT_ROWS * self._overall[:, None]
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
        signal = np.maximum(spreads, policy.SCALE_LEAST_SPREAD) * sizes
        shrunk = self._overall + (gaps @ ways * signal / (signal + 1)) @ ways.T * root
        return _shares(
            (np.maximum(shrunk, 0) + policy.SCALE_LEAST_SHARE * self._overall) * self._exists
        )


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300))
