"""The scales on which numbers are normal: standard scores, rounded values and normal scores."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._schema.contents import CHANCES
from fastpmf._schema.schema import Variable

# The least variance of a class's normal scores in any direction. Ties would otherwise be spikes.
LEAST_SCORE_VARIANCE = 1e-3
# The same for standard scores of rounded values, in which a long tail leaves the rest less room.
LEAST_VALUE_VARIANCE = 1e-4
# The least step between two levels, in deviations. An empty bin may touch its neighbour.
_FINEST_STEP = 1e-9

# The least probability of a level, so that no outlier is impossible in every class.
LEAST_CHANCE = math.exp(-600)
# Scores are cut off here, so that their squares over any variance stay finite.
_MOST_SCORE = 1e30
# The least share of the rows that makes a value a tie.
_LEAST_TIE = 0.005
# A bin is crowded with so many times all the rows for each deviation, which is fifty times a
# normal's peak. A number with such a share of crowded rows has a long tail.
_CROWDED, _CROWDED_SHARE = 20, 0.25
# The scores that a table of means covers to either side, its step, and its length with padding.
_REACH, _STEP, _GRID = 6.0, 0.02, 2048
_STANDARD_NORMAL, _LOG_2_PI = NormalDist(), math.log(2 * math.pi)


class Scale(ABC):
    """A rising map from a variable's values to scores, of a mean near 0 and a deviation near 1."""

    # No class's scores may vary less.
    least_variance: float
    # The scores at which the levels, in rising order, begin and end.
    edges: Floats
    # If the map is a straight line with no ends: the values that one score spans, and their step.
    unit: float | None = None
    spacing = 0.0

    def __init__(self, variable: Variable) -> None:
        self.variable = variable
        self.order: Ints = np.argsort(variable.quantities, kind="stable")
        self.places = np.argsort(self.order)

    @abstractmethod
    def scores(self, values: Floats) -> Floats:
        """Map values to scores."""

    def tie_variances(self, values: Floats, levels: Ints) -> Floats:
        """Return the variance of the range of scores that each value stands for."""
        return np.zeros(len(values))

    @abstractmethod
    def values(self, scores: Floats) -> Floats:
        """Map scores to values."""

    @abstractmethod
    def log_slopes(self, squares: Floats, levels: Ints) -> Floats:
        """Return what turns a log-density of scores with these mean `squares` into `log_prob`."""

    @abstractmethod
    def read_one(self, level: int, known: float) -> tuple[float, float, float]:
        """Return one cell's score, tie variance and log-slope, without the cost of arrays."""

    @abstractmethod
    def mean(self, means: Floats, deviations: Floats) -> Floats:
        """Return the mean value under each of some normals of the scores."""

    def probabilities(
        self, means: Floats, deviations: Floats, edges: Floats | None = None
    ) -> Floats:
        """Return the levels' probabilities under some normals, on a new last axis.

        Each normal may have `edges` of its own.
        """
        from scipy.special import ndtr

        bounds = ((self.edges if edges is None else edges) - means[..., None]) / deviations[
            ..., None
        ]
        # Each side of the mean is measured from its own tail, where small numbers are exact.
        tails, is_above = ndtr(-np.abs(bounds)), bounds > 0
        rising = np.diff(np.where(is_above, -tails, tails)) + np.diff(is_above)
        return np.asarray(np.maximum(rising[..., self.places], LEAST_CHANCE))

    def levels(self, scores: Floats) -> Ints:
        """Find the level that each score lies in."""
        return self.order[self.edges[1:-1].searchsorted(scores)]

    @property
    def is_steep(self) -> bool:
        """Whether a small step in the scores can multiply the values many times."""
        return False

    def moments(self, factor: Floats) -> tuple[Floats, Floats]:
        """Return the scores' mean and variance in each class of a factor, judged from its bins."""
        contents, centres = self.variable.contents, self.variable.quantities
        within = 0.0 if contents is None else contents.deviations
        low, middle, high = (self.scores(centres + side * within)[:, None] for side in (-1, 0, 1))
        means = (factor * middle).sum(axis=-2)
        squares = (middle - means[..., None, :]) ** 2 + ((high - low) / 2) ** 2
        return means, np.maximum((factor * squares).sum(axis=-2), self.least_variance)


class StandardScores(Scale):
    """The values less a `centre`, in a `unit`. A class on one value keeps what rounding adds."""

    unit: float

    def __init__(self, variable: Variable, centre: float, unit: float, spacing: float) -> None:
        super().__init__(variable)
        self.centre, self.unit, self.spacing = centre, unit, spacing
        self.least_variance = max(min(spacing / unit, 1e3) ** 2 / 12, 1e-200)
        rising, contents = variable.numbers()[self.order], variable.contents
        edges = rising[:-1] / 2 + rising[1:] / 2 if variable.edges is None else variable.edges
        if contents is not None:
            # An edge is its bin's last value, and the next bin begins halfway to its first.
            edges = np.array(edges) / 2 + contents.quantiles[1:, 0] / 2
        self.edges = np.array([-np.inf, *self.scores(np.array(edges)), np.inf])

    def scores(self, values: Floats) -> Floats:
        reach = _MOST_SCORE * self.unit
        return np.asarray(np.clip(values - self.centre, -reach, reach) / self.unit)

    def values(self, scores: Floats) -> Floats:
        return self.centre + self.unit * scores

    def log_slopes(self, squares: Floats, levels: Ints) -> Floats:
        """Give the density in the variable's own units."""
        return np.full(len(squares), -math.log(self.unit))

    def read_one(self, level: int, known: float) -> tuple[float, float, float]:
        score = (self.variable.value_of(level, known) - self.centre) / self.unit
        return min(max(score, -_MOST_SCORE), _MOST_SCORE), 0.0, -math.log(self.unit)

    def mean(self, means: Floats, deviations: Floats) -> Floats:
        return self.values(means)


class RoundedValues(Scale):
    """Standard scores of values that were rounded to their steps, and never leave their range.

    Each value stands for its whole step, so no class gains by sitting on one.
    """

    least_variance = LEAST_VALUE_VARIANCE

    def __init__(self, variable: Variable, shares: Floats) -> None:
        super().__init__(variable)
        values, contents = variable.quantities, variable.contents
        within = np.zeros(len(values)) if contents is None else contents.deviations
        self._centre = float(shares @ values)
        self._unit = math.sqrt(shares @ ((values - self._centre) ** 2 + within**2))
        lows, highs = (
            (values[self.order],) * 2 if contents is None else contents.quantiles.T[[0, -1]]
        )
        self._range = float(lows[0]), float(highs[-1])
        gaps = np.maximum(lows[1:] - highs[:-1], _FINEST_STEP * self._unit)
        nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
        steps = np.minimum(nearest, np.median(gaps))[self.places] / self._unit
        self._rounding = steps**2 / 12
        self._log_widths = np.log(steps + math.sqrt(12) * within / self._unit)
        self.edges = np.array([-np.inf, *self.scores(highs[:-1] / 2 + lows[1:] / 2), np.inf])

    def scores(self, values: Floats) -> Floats:
        return np.asarray((np.clip(values, *self._range) - self._centre) / self._unit)

    def tie_variances(self, values: Floats, levels: Ints) -> Floats:
        return np.asarray(self._rounding[levels])

    def values(self, scores: Floats) -> Floats:
        if self.variable.edges is None:
            return self.variable.quantities[self.levels(scores)]
        return np.asarray(np.clip(self._centre + self._unit * scores, *self._range))

    def log_slopes(self, squares: Floats, levels: Ints) -> Floats:
        """Give the density times the level's width, which compares with a table's probability."""
        return np.asarray(self._log_widths[levels])

    def read_one(self, level: int, known: float) -> tuple[float, float, float]:
        value = min(max(self.variable.value_of(level, known), self._range[0]), self._range[1])
        score = (value - self._centre) / self._unit
        return score, self._rounding.item(level), self._log_widths.item(level)

    def mean(self, means: Floats, deviations: Floats) -> Floats:
        return np.asarray(np.clip(self._centre + self._unit * means, *self._range))


class NormalScores(Scale):
    """Each value lies where its rank would in a standard normal.

    A value that many rows share stands for all their scores, or it would be a spike of any height.
    """

    least_variance = LEAST_SCORE_VARIANCE

    def __init__(self, variable: Variable, shares: Floats) -> None:
        from scipy.special import ndtri

        super().__init__(variable)
        self._log_shares = np.log(shares)
        self._quantiles, self._chances = quantile_function(variable, shares)
        self.edges = ndtri(np.array([0, *np.cumsum(shares[self.order])[:-1], 1]))
        # The least and the greatest value lie a little inside the outer bins.
        least, most = shares[self.order[[0, -1]]] * CHANCES[2]
        self._range = float(least), min(1 - float(most), math.nextafter(1, 0))
        distinct, firsts, counts = np.unique(self._quantiles, True, False, True)
        ends = np.clip(self._chances[np.array([firsts, firsts + counts - 1])], *self._range)
        is_tie = ends[1] - ends[0] > _LEAST_TIE
        # The moments of a standard normal between each tie's first score and its last.
        bounds, sizes = ndtri(ends[:, is_tie]), (ends[1] - ends[0])[is_tie]
        heights = np.exp(-(bounds**2) / 2) / math.sqrt(2 * math.pi) / sizes
        self._ties, self._tie_means = np.append(distinct[is_tie], np.inf), heights[0] - heights[1]
        squares = 1 + bounds[0] * heights[0] - bounds[1] * heights[1]
        self._tie_variances = np.append(np.maximum(squares - self._tie_means**2, 0), 0)

    def scores(self, values: Floats) -> Floats:
        from scipy.special import ndtri

        chances = np.interp(values, self._quantiles, self._chances)
        scores, ties = ndtri(np.clip(chances, *self._range)), self._find_ties(values)
        scores[ties >= 0] = self._tie_means[ties[ties >= 0]]
        return np.asarray(scores)

    def tie_variances(self, values: Floats, levels: Ints) -> Floats:
        return self._tie_variances[self._find_ties(values)]

    @property
    def is_steep(self) -> bool:
        return has_long_tail(self.variable, np.exp(self._log_shares))

    def _find_ties(self, values: Floats) -> Ints:
        places = self._ties[:-1].searchsorted(values)
        return np.where(self._ties[places] == values, places, -1)

    def values(self, scores: Floats) -> Floats:
        from scipy.special import ndtr

        return np.asarray(np.interp(ndtr(scores), self._chances, self._quantiles))

    def log_slopes(self, squares: Floats, levels: Ints) -> Floats:
        """Give the density over the ranks, times the bin's share, which compares with a table's."""
        return np.asarray((squares + _LOG_2_PI) / 2 + self._log_shares[levels])

    def read_one(self, level: int, known: float) -> tuple[float, float, float]:
        value, (quantiles, chances, ties) = self.variable.value_of(level, known), self._as_lists
        if value in ties:
            score, variance = ties[value]
        else:
            after = bisect_right(quantiles, value)
            chance = 1.0 if after else 0.0
            if 0 < after < len(quantiles):
                share = (value - quantiles[after - 1]) / (quantiles[after] - quantiles[after - 1])
                chance = chances[after - 1] + share * (chances[after] - chances[after - 1])
            least, most = self._range
            score, variance = _STANDARD_NORMAL.inv_cdf(min(max(chance, least), most)), 0.0
        return score, variance, (score**2 + variance + _LOG_2_PI) / 2 + self._log_shares.item(level)

    @cached_property
    def _as_lists(self) -> tuple[list[float], list[float], dict[float, tuple[float, float]]]:
        """The quantiles, their chances, and each tie's mean and variance."""
        moments = zip(self._tie_means.tolist(), self._tie_variances[:-1].tolist(), strict=True)
        ties = dict(zip(self._ties[:-1].tolist(), moments, strict=True))
        return self._quantiles.tolist(), self._chances.tolist(), ties

    def mean(self, means: Floats, deviations: Floats) -> Floats:
        from scipy.ndimage import map_coordinates

        places = (means + _REACH) / _STEP, np.sqrt(deviations) / _STEP
        return np.asarray(map_coordinates(self._mean_values, places, order=1, mode="nearest"))

    @cached_property
    def _mean_values(self) -> Floats:
        """The mean value on a grid of the scores' mean, and of the root of their deviation."""
        values = self.values(np.arange(-_REACH, _REACH + _STEP / 2, _STEP))
        before = (_GRID - len(values)) // 2
        waves = np.fft.rfft(np.pad(values, (before, _GRID - before - len(values)), mode="edge"))
        blurred = np.fft.irfft(waves * _blurs())[:, before : before + len(values)]
        return np.asarray(np.clip(blurred.T, values[0], values[-1]))


@cache
def _blurs() -> Floats:
    """Return the spectrum of a normal of each deviation of that grid, cut off at four of them."""
    widths = np.maximum(_STEP * np.arange(round(1.5 / _STEP)) ** 2, 1e-3)[:, None]
    away = np.abs(np.fft.fftfreq(_GRID, 1 / _GRID))
    heights = np.exp(-((away / widths) ** 2) / 2) * (away <= 4 * widths + 0.5)
    return np.asarray(np.fft.rfft(heights / heights.sum(axis=1, keepdims=True)).real)


def has_long_tail(variable: Variable, shares: Floats) -> bool:
    """Return whether far values crowd many others too closely for a normal to tell those apart."""
    if variable.contents is None:
        return False
    quantiles = variable.contents.quantiles
    widths = np.ptp(quantiles, axis=1) / variable.moments(shares[:, None])[1]
    # A heap is narrow too, but has nothing to tell apart.
    is_spread = (np.diff(quantiles) > 0).mean(axis=1) > 0.5
    return bool(shares[is_spread & (shares > _CROWDED * widths)].sum() > _CROWDED_SHARE)


def quantile_function(variable: Variable, shares: Floats) -> tuple[Floats, Floats]:
    """Return rising values, and the share of the rows that lie below each."""
    order = np.argsort(variable.quantities, kind="stable")
    values = variable.quantities[order, None].repeat(len(CHANCES), axis=1)
    if variable.contents is not None:
        values = variable.contents.quantiles
    ends = np.cumsum(shares[order])
    chances = (ends - shares[order])[:, None] + shares[order, None] * CHANCES
    return values.ravel(), np.maximum.accumulate(chances.ravel()) / ends[-1]
