"""A number's distribution in each row, which is a mixture of normals on its scale."""

import math
from dataclasses import dataclass

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._shapes.scales import Scale

# A class with less of a row's posterior is left out. In a model of over so many classes, which
# only predicts, most have next to none, and the limit is higher.
_NEGLIGIBLE, _MANY_CLASSES, _NEGLIGIBLE_OF_MANY = 1e-16, 32, 1e-5
# Entries of the classes' tables at a time.
_ENTRIES = 2**18
# Steps toward a quantile, and the share of its tail's probability that it may miss.
_MOST_STEPS, _SETTLED = 60, 1e-9


def counts_in(posterior: Floats) -> Mask:
    """Mark the classes that count in each row."""
    return posterior > (_NEGLIGIBLE if posterior.shape[1] <= _MANY_CLASSES else _NEGLIGIBLE_OF_MANY)


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The normals that count in each of `n_rows`, listed row by row, with their `owners`."""

    scale: Scale
    n_rows: int
    owners: Ints
    classes: Ints
    shares: Floats
    means: Floats
    deviations: Floats

    @classmethod
    def of(cls, scale: Scale, posterior: Floats, means: Floats, variances: Floats) -> "Mixtures":
        """Take each class's moments in each row, in the shape (slabs, rows, lanes)."""
        owners, classes = np.nonzero(counts_in(posterior))
        slabs, lanes = np.divmod(classes, means.shape[-1])
        shares, at = posterior[owners, classes], (slabs, owners, lanes)
        shares /= np.bincount(owners, shares)[owners]
        deviations = np.sqrt(np.maximum(variances[at], 1e-300))
        return cls(scale, len(posterior), owners, classes, shares, means[at], deviations)

    def mean(self, ratios: Floats | None = None) -> Floats:
        """Return each row's mean value. `ratios` stretch each class's, from the least level."""
        means = self.scale.mean(self.means, self.deviations)
        if ratios is not None:
            least, most = self.scale.variable.quantities.min(), self.scale.values(np.array([9.0]))
            means += (ratios[self.classes] - 1) * np.maximum(means - least, 0)
            means = np.minimum(means, most)
        return self._sum(means)

    def probabilities(self, edges: Floats | None = None) -> Floats:
        """Return each row's distribution over the levels, which may have `edges` in each class."""
        found = np.zeros((self.n_rows, len(self.scale.order)))
        step = max(1, _ENTRIES // found.shape[1])
        for part in (slice(first, first + step) for first in range(0, len(self.owners), step)):
            own = None if edges is None else edges[self.classes[part]]
            each = self.scale.probabilities(self.means[part], self.deviations[part], own)
            rows, firsts = np.unique(self.owners[part], return_index=True)
            found[rows] += np.add.reduceat(self.shares[part, None] * each, firsts)
        return found

    def quantiles(self, chances: Floats) -> Floats:
        """Return each row's quantiles, by Newton's steps, or by halving where those stray."""
        from scipy.special import ndtr, ndtri

        found, firsts = np.empty((self.n_rows, len(chances))), np.unique(self.owners, True)[1]
        for column, chance in zip(found.T, np.clip(chances, 1e-12, 1 - 1e-12), strict=True):
            # A mixture's quantile lies between those of its parts.
            own = self.means + ndtri(chance) * self.deviations
            low, high = np.minimum.reduceat(own, firsts), np.maximum.reduceat(own, firsts)
            scores = self._sum(own)
            for _ in range(_MOST_STEPS):
                standard = (scores[self.owners] - self.means) / self.deviations
                surplus = self._sum(ndtr(standard)) - chance
                is_found = np.abs(surplus) <= _SETTLED * min(chance, 1 - chance) + 1e-15
                if is_found.all():
                    break
                low, high = np.where(surplus < 0, scores, low), np.where(surplus < 0, high, scores)
                slopes = self._sum(np.exp(-(standard**2) / 2) / self.deviations) / math.sqrt(
                    2 * math.pi
                )
                moved = scores - surplus / np.maximum(slopes, 1e-300)
                moved = np.where((moved > low) & (moved < high), moved, (low + high) / 2)
                scores = np.where(is_found, scores, moved)
            column[:] = self.scale.values(scores)
        return found

    def _sum(self, values: Floats) -> Floats:
        return np.bincount(self.owners, self.shares * values, self.n_rows).astype(np.float64)
