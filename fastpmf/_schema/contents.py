"""What a number's bins held in training, so that numbers can come back as numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._schema.labels import Array

# The quantiles that are kept of each bin. They crowd toward its ends, where a tail may lie.
CHANCES = np.array([0, 0.002, 0.01, 0.04, 0.12, 0.3, 0.5, 0.7, 0.88, 0.96, 0.99, 0.998, 1])
MOST_DECIMALS = 6
# Beyond this, a float is too coarse to be rounded or to be taken for an integer.
_EXACT = 2**53
# Shares that differ by less are tied, so that the rounding of weights decides nothing.
TIE = 1e-10


@dataclass(frozen=True, eq=False)
class Contents:
    """Each bin's mean, deviation and quantiles, and the decimals that no value exceeded."""

    means: Floats
    deviations: Floats
    quantiles: Floats
    decimals: int | None

    @classmethod
    def of(cls, values: Floats, counts: Array, cuts: Ints, stand_ins: Floats) -> "Contents":
        """Describe sorted values, of which bin `i` has those from `cuts[i]` up to `cuts[i + 1]`.

        A bin with none holds its entry of `stand_ins`. An infinite value counts as the nearest
        finite one, or it would make every mean infinite.
        """
        finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        values = np.clip(values, finite[0], finite[-1])
        lengths, unit = np.diff(cuts), max(abs(finite[0]), abs(finite[-1])) or 1.0

        def by_bin(terms: Array) -> Floats:
            sums = np.zeros(len(lengths))
            sums[lengths > 0] = np.add.reduceat(terms, cuts[:-1][lengths > 0])
            return sums

        sizes = by_bin(counts)
        shares = counts / sizes.repeat(lengths)
        means = by_bin(shares * values)
        squares = by_bin(shares * (values / unit - (means / unit).repeat(lengths)) ** 2)
        quantiles = values[quantile_places(counts, cuts, CHANCES - TIE)]
        quantiles[sizes == 0] = stand_ins[sizes == 0, None]
        means = np.clip(means, quantiles[:, 0], quantiles[:, -1])
        return cls(means, unit * np.sqrt(squares), quantiles, _decimals(values))

    @classmethod
    def of_single(cls, values: Floats) -> "Contents":
        """Describe bins that each hold one value."""
        return cls.of(values, np.ones(len(values)), np.arange(len(values) + 1), values)

    def pooled(self, other: "Contents", sizes: Floats) -> "Contents":
        """Describe both sides' values together, given their `sizes`, of shape (2, bins)."""
        sizes = np.where(sizes.any(axis=0), sizes, 1)
        shares, sides = sizes / sizes.sum(axis=0), np.array([self.means, other.means])
        means = (shares * sides).sum(axis=0)
        spreads = np.hypot([self.deviations, other.deviations], sides - means)
        bins = zip(self.quantiles, other.quantiles, shares.T, strict=True)
        quantiles = np.array([_mixed(np.array(both), own) for *both, own in bins])
        decimals = None
        if self.decimals is not None and other.decimals is not None:
            decimals = max(self.decimals, other.decimals)
        means = np.clip(means, quantiles[:, 0], quantiles[:, -1])
        return Contents(means, np.hypot(*np.sqrt(shares) * spreads), quantiles, decimals)

    def draw(self, bins: Ints, rng: np.random.Generator) -> Array:
        """Draw a value within each of `bins`."""
        return self.rounded(self.at(bins, rng.random(len(bins))))

    def at(self, bins: Ints, chances: Floats) -> Floats:
        """Return the quantile of each chance within each of `bins`."""
        places = np.interp(chances, CHANCES, np.arange(len(CHANCES)))
        below = np.minimum(places.astype(np.int64), len(CHANCES) - 2)
        low, high = self.quantiles[bins, below], self.quantiles[bins, below + 1]
        share = places - below
        return np.asarray(np.clip((1 - share) * low + share * high, low, high))

    def log_densities(self, bins: Ints, values: Floats, edges: Sequence[float]) -> Floats:
        """Return each value's log-density within its bin, of which `edges` are the ends.

        It is flat where most of the bin's rows lay, and falls exponentially from there to the ends.
        """
        half_step = 0.0 if self.decimals is None else 10.0**-self.decimals / 2
        ends = np.array([-np.inf, *edges, np.inf]) + half_step
        # A bin of one value still needs a width, if only a small part of a usual one.
        spans = np.append(self.deviations, np.diff(self.means))
        least = half_step or (np.median(spans[spans > 0]) / 100 if spans.any() else 1.0)
        scales, reach = np.maximum(self.deviations, least), math.sqrt(3) * self.deviations
        low = np.maximum(self.quantiles[:, 0], self.means - reach) - half_step
        high = np.minimum(self.quantiles[:, -1], self.means + reach) + half_step
        tails = -np.expm1(-np.maximum([low - ends[:-1], ends[1:] - high], 0) / scales)
        widths = np.maximum(high - low + scales * tails.sum(axis=0), 1e-300)
        outside = np.maximum(np.maximum(low[bins] - values, values - high[bins]), 0)
        return np.asarray(
            -np.minimum(outside, 1e100 * scales[bins]) / scales[bins] - np.log(widths[bins])
        )

    def rounded(self, values: Floats) -> Array:
        """Give values no more decimals than the data had."""
        if self.decimals is None:
            return values
        return values.round(self.decimals) if self.decimals else values.round().astype(np.int64)


def quantile_places(counts: Array, cuts: Ints, chances: Floats) -> Ints:
    """Find in each bin the first value that reaches each chance, whatever the counts' scale."""
    places = np.zeros((len(cuts) - 1, len(chances)), np.int64)
    for n in np.flatnonzero(np.diff(cuts)):
        running = np.cumsum(counts[cuts[n] : cuts[n + 1]])
        places[n] = cuts[n] + running.searchsorted(chances * running[-1])
        # The greatest value is kept however little it weighs.
        places[n, chances >= 1 - TIE] = cuts[n + 1] - 1
    return places


def _mixed(quantiles: Floats, shares: Floats) -> Floats:
    """Return the quantiles of a mixture, given a row of quantiles for each of its parts."""
    values = np.unique(quantiles[shares > 0])
    # Where many rows share a value, the share below it differs from the share up to it.
    running = np.zeros((len(values), 2))
    for own, share in zip(quantiles, shares, strict=True):
        running[:, 0] += share * np.interp(-values, -own[::-1], CHANCES[::-1])
        running[:, 1] += share * np.interp(values, own, CHANCES)
    return np.asarray(np.interp(CHANCES * running[-1, 1], running.ravel(), values.repeat(2)))


def _decimals(values: Floats) -> int | None:
    largest = np.abs(values).max()
    for decimals in range(MOST_DECIMALS + 1):
        if largest >= _EXACT / 10**decimals:
            break
        if all((some.round(decimals) == some).all() for some in (values[:100], values)):
            return decimals
    return None
