"""What a number's bins held in training, so that numbers can come back as numbers."""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._schema.dates import date_at
from fastpmf._schema.grid import Grid
from fastpmf._schema.heaps import Heaps
from fastpmf._schema.labels import Array, object_array
from fastpmf._schema.ladder import Ladder

# The quantiles that are kept of each bin. They crowd toward its ends, where a tail may lie.
CHANCES = np.array([0, 0.002, 0.01, 0.04, 0.12, 0.3, 0.5, 0.7, 0.88, 0.96, 0.99, 0.998, 1])
MOST_DECIMALS = 6
# Beyond this, a float is too coarse to be rounded or to be taken for an integer.
_EXACT = 2**53
# Shares that differ by less are tied, so that the rounding of weights decides nothing.
TIE = 1e-10
# A density's tails fall with this power of the distance. Their scale is at least this share of the
# span of all bins at their usual spacing, which for normal data is about half a deviation.
_POWER, _TAIL_SCALE = 5, 0.1
# The most that a bin's tails weigh against its flat range: if it held one value, and if several.
_TAIL_ODDS = 0.1, 2.0


@dataclass(frozen=True, eq=False)
class Contents:
    """Each bin's mean, deviation and quantiles, and the decimals that no value exceeded."""

    means: Floats
    deviations: Floats
    quantiles: Floats
    decimals: int | None
    grid: Grid = field(default_factory=Grid)
    heaps: Heaps = field(default_factory=Heaps)
    # If the values stand for dates: the one that counts as 0.
    epoch: dt.date | None = None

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

    def pooled(self, other: "Contents", sizes: Floats, edges: Sequence[float]) -> "Contents":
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
        grid = self.grid.joined(other.grid) if self.decimals == other.decimals else Grid()
        ours, theirs = (side.heaps.within(edges, side.quantiles) for side in (self, other))
        heaps = ours.pooled(theirs, shares, np.append(other.below(ours), self.below(theirs)))
        deviations = np.hypot(*np.sqrt(shares) * spreads)
        return Contents(means, deviations, quantiles, decimals, grid, heaps, self.epoch)

    def below(self, heaps: Heaps) -> Floats:
        """Return the chance of a value below each of some heaps, within its bin."""
        pairs = zip(heaps.values, self.quantiles[heaps.bins], strict=True)
        return np.array([np.interp(value, quantiles, CHANCES) for value, quantiles in pairs])

    def detailed(self, values: Floats, bins: Ints, masses: Floats, people: Array) -> "Contents":
        """Add the grid and the heaps of the column, given its distinct rising values."""
        grid = Grid.of(values[np.isfinite(values)], self.decimals)
        return replace(self, grid=grid, heaps=Heaps.of(values, bins, masses, people))

    def is_on_grid(self, values: Floats) -> bool:
        """Return whether values have no more decimals than the data had, and lie on its grid."""
        return bool((replace(self, heaps=Heaps()).on_grid(values) == values).all())

    def draw(self, bins: Ints, rng: np.random.Generator) -> Array:
        """Draw a value within each of `bins`."""
        return self.rounded(self.ladder.values(bins, rng.random(len(bins))))

    @cached_property
    def ladder(self) -> Ladder:
        """The values that draws take, which unlike those of `at` keep the heaps."""
        return Ladder(CHANCES, self.quantiles, self.heaps, self.grid, self.decimals)

    def at(self, bins: Ints, chances: Floats) -> Floats:
        """Return the quantile of each chance within each of `bins`."""
        places = np.interp(chances, CHANCES, np.arange(len(CHANCES)))
        below = np.minimum(places.astype(np.int64), len(CHANCES) - 2)
        low, high = self.quantiles[bins, below], self.quantiles[bins, below + 1]
        share = places - below
        return np.asarray(np.clip((1 - share) * low + share * high, low, high))

    def log_densities(self, bins: Ints, values: Floats, edges: Sequence[float]) -> Floats:
        """Return each value's log-density within its bin, of which `edges` are the ends.

        It is flat where most of the bin's rows lay, and falls as a power from there to the ends.
        """
        if (edges := tuple(edges)) not in self._densities:
            self._densities[edges] = self._density(edges)
        table = self._densities[edges]
        if len(bins) == 1:  # Python is several times faster than NumPy for a single value.
            (low, high, scale, flat, tail), value = table[:, bins[0]].tolist(), values.item()
            away = max(low - value, value - high)
            return np.array([tail - _POWER * math.log(scale + away) if away > 0 else flat])
        low, high, scale, flat, tail = table[:, bins]
        with np.errstate(over="ignore"):
            away = np.maximum(np.maximum(low - values, values - high), 0)
            return np.asarray(np.where(away > 0, tail - _POWER * np.log(scale + away), flat))

    @cached_property
    def _densities(self) -> dict[tuple[float, ...], Floats]:
        return {}

    def _density(self, edges: Sequence[float]) -> Floats:
        """Return each bin's flat range, its tails' scale, and the constant terms of the two."""
        half_step = 0.0 if self.decimals is None else 10.0**-self.decimals / 2
        ends = np.array([-np.inf, *edges, np.inf]) + half_step
        # The fewer values a bin held, the less their spread says of where the next will lie.
        spacing = np.median(np.diff(self.means)) if edges else self.deviations[0]
        usual = max(spacing * len(self.means) * _TAIL_SCALE, half_step) or 1.0
        n_steps = np.count_nonzero(np.diff(self.quantiles), axis=1)
        scales = np.maximum(self.deviations, usual / np.maximum(n_steps, 1)) * (_POWER - 1)
        # A bin of one value still needs a width, if only a small part of a usual one.
        is_single = n_steps == 0
        pad = half_step or is_single * (spacing or 1.0) / 100
        reach = math.sqrt(3) * self.deviations
        low = np.maximum(self.quantiles[:, 0], self.means - reach) - pad
        high = np.minimum(self.quantiles[:, -1], self.means + reach) + pad
        low, high = np.maximum(low, ends[:-1] - 2 * half_step), np.minimum(high, ends[1:])
        room = np.maximum([low - ends[:-1], ends[1:] - high], 0)
        tails = (
            -np.expm1((1 - _POWER) * np.log1p(room / scales)).sum(axis=0) * scales / (_POWER - 1)
        )
        widths, tails = np.maximum(high - low, 1e-300), np.maximum(tails, 1e-300)
        # Wide tails are lowered, so that they cannot drain a value that many rows share.
        kept = np.minimum(tails, widths * np.where(is_single, *_TAIL_ODDS))
        flat = -np.log(widths + kept)
        tail = flat + np.log(kept) - np.log(tails) + _POWER * np.log(scales)
        return np.vstack([low, high, scales, flat, tail])

    def rounded(self, values: Floats) -> Array:
        """Return the nearest numbers, or dates, that the column can have."""
        return self.written(self.on_grid(values))

    def written(self, values: Array) -> Array:
        """Turn numbers into the dates that they stand for, if they do."""
        if self.epoch is None:
            return values
        return object_array(date_at(value, self.epoch) for value in values.tolist())

    def on_grid(self, values: Floats) -> Array:
        """Move numbers to the nearest that the column can have."""
        if self.heaps.are_all:
            values = self.heaps.nearest(values)
        if self.decimals is None:
            return values
        if self.grid.step > 1 or self.grid.is_calendar:
            values = self.grid.nearest(values, self.decimals, self.quantiles[[0, -1], [0, -1]])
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
