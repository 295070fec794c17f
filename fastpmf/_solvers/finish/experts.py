"""The finish for fits with groups of numbers, which moves them as `_parts.experts` describes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastpmf._base import policy
from fastpmf._base.checks import Floats
from fastpmf._kernels.experts import experts_pass
from fastpmf._kernels.vector import LANES
from fastpmf._parameters import Parameters
from fastpmf._parts.distribution import distributions_of
from fastpmf._parts.experts import MOVE, Features, moved, read_features
from fastpmf._parts.normals.scores import read_scores
from fastpmf._rows import passes
from fastpmf._rows.blocks import Block, weights_of, without_variable
from fastpmf._solvers.finish.descent import Descent
from fastpmf._solvers.problem import Problem

# What one unit of the penalty moves: the log-odds, a regression in its own deviations, the
# logarithm of those deviations, and that of the heat.
_TILT, _SHIFT, _WIDTH, _HEAT = 4.0, 0.7, 0.6, 0.2
# A fit's own posteriors are too sure, so the move begins from this heat.
_FIRST_HEAT = 0.3
# The curvature that one row gives a unit of the move, as the first step takes it.
_DOUBT = 0.4
# The logarithms of the widths and of the heat are cut off here, so that a long step stays finite.
_MOST_LOG = 10.0
# The log-odds of a class that only fills a vector.
_IDLE = -1e4
# Rows times classes that are kept in memory.
_MOST_ENTRIES = 2**23


class _Rows(NamedTuple):
    """One fit's features and its forecast of their target: the first arguments of the kernel."""

    numbers: NDArray[np.float32]
    cells: NDArray[np.uint32]
    rounding: NDArray[np.float32]
    odds: NDArray[np.float32]
    heights: NDArray[np.float32]
    errors: NDArray[np.float32]
    sharpness: NDArray[np.float32]
    weights: NDArray[np.float32]


class ExpertFinisher(Descent):
    """Moves the experts of `starts`, on the rows of one problem, which all have the target."""

    def __init__(self, problem: Problem, target: int, starts: Parameters) -> None:
        n_starts, rank = starts.n_starts, starts.rank
        most = max(_MOST_ENTRIES // (n_starts * rank), policy.SEARCH_FEWEST_ROWS)
        block = problem.rows.sample(most, np.random.default_rng(0)).dense()
        features, self._starts = _features(starts, target, block), starts
        weights = weights_of(block).reshape(len(block), -1)[:, np.arange(n_starts) % problem.n_sets]
        self._rows = _rows_by_fit(features, starts, target, block, weights)

        shares = np.exp(features.odds) * weights.repeat(rank, axis=1)
        sizes, n_entries = shares.sum(axis=0) + 1e-9, features.n_entries
        lengths = np.zeros((2 * n_entries + 2, n_starts * rank))
        # The last entry of each line is that of gaps.
        lengths[: n_entries - 1], lengths[-1] = _TILT, _HEAT * math.sqrt(rank)
        if features.regressions is not None:
            spreads = np.exp((shares * np.log(features.regressions.deviations)).sum(axis=0) / sizes)
            lengths[n_entries:-3], lengths[-2] = _SHIFT * spreads, _WIDTH
        self._lengths = np.array(np.split(lengths, n_starts, axis=1))
        self._sizes = sizes.reshape(n_starts, rank) + sizes.mean()
        super().__init__(np.zeros((n_starts, self._lengths[0].size)))

    def _curvatures(self, problem: Problem) -> Floats:
        return np.asarray(_DOUBT * np.tile(self._sizes, self._lengths.shape[1]))

    def _moved(self, moves: Floats) -> Parameters:
        return self._starts.with_signed({**self._starts.signed, MOVE: self._moves(moves)})

    def _moves(self, points: Floats) -> Floats:
        moves = self._lengths * points.reshape(self._lengths.shape)
        moves[:, -2] = np.clip(moves[:, -2], -_MOST_LOG, _MOST_LOG)
        # The classes of a fit share one heat.
        moves[:, -1] = (
            _FIRST_HEAT * np.exp(np.minimum(moves[:, -1].mean(axis=1), _MOST_LOG))[:, None]
        )
        return moves

    def _evaluate(self, problem: Problem, points: Floats) -> tuple[Floats, Floats]:
        moves = self._moves(points)
        found = list(problem.pool.map(lambda n: _pass(self._rows[n], moves[n]), range(len(moves))))
        losses, slopes = map(np.array, zip(*found, strict=True))
        slopes[:, -1] = (slopes[:, -1] * moves[:, -1]).mean(axis=1, keepdims=True)
        return losses, (self._lengths * slopes).reshape(points.shape)


def _rows_by_fit(
    features: Features, fits: Parameters, target: int, block: Block, weights: Floats
) -> list[_Rows]:
    """Prepare the kernel's input for each fit, which has a column of the rows' `weights`."""
    if features.regressions is None:
        heights, rounding = _log_chances(fits, target, block), np.empty(0)
        errors = sharpness = heights[:0]
    else:
        scale, means, deviations = features.regressions
        (scores,), _, (rounding,) = read_scores([target], [scale], block)
        errors, sharpness = scores[:, None] - means, 1 / deviations
        heights = np.log(sharpness)
    shared = _singles(features.numbers), features.cells.astype(np.uint32, "C"), _singles(rounding)
    by_class = features.odds, heights, errors, sharpness
    by_fit = zip(*(np.split(each, fits.n_starts, axis=1) for each in by_class), strict=True)
    return [
        _Rows._make((*shared, *map(_padded, own), _singles(column)))
        for own, column in zip(by_fit, weights.T, strict=True)
    ]


def _pass(rows: _Rows, move: Floats) -> tuple[float, Floats]:
    padded, rank = _padded(move), move.shape[1]
    padded[0, rank:] = _IDLE
    slopes = np.zeros_like(padded)
    loss = experts_pass(*rows, padded, np.exp(-padded[-2]), slopes)
    return loss, slopes[:, :rank].astype(np.float64)


def score_experts(target: int, fits: Parameters, block: Block) -> Floats:
    """Return the log-probability of each row's target under the average of finished fits."""
    from scipy.special import logsumexp

    features = _features(fits, target, block)
    shares, regressions = moved(features, fits.average().signed[MOVE], fits.n_starts)
    if regressions is None:
        return np.asarray(logsumexp(_log_chances(fits, target, block), axis=1, b=shares))
    scale, means, deviations = regressions
    (scores,), log_slopes, (rounding,) = read_scores([target], [scale], block)
    squares = ((scores[:, None] - means) ** 2 + rounding[:, None]) / deviations**2
    heights = shares / deviations / math.sqrt(2 * math.pi)
    return np.asarray(logsumexp(-squares / 2, axis=1, b=heights) + log_slopes)


def _features(fits: Parameters, target: int, block: Block) -> Features:
    base, rest = fits.average(), without_variable(block, target)
    posterior = passes.score(rest, base, with_posterior=True)[1]
    return read_features(distributions_of(base), target, fits.n_starts, rest, posterior)


def _log_chances(fits: Parameters, target: int, block: Block) -> Floats:
    """Return the log-probability of each row's label in each class."""
    logs = np.log(np.maximum(np.hstack(list(fits.factor(target))), 1e-30))
    return np.asarray(logs[block.column(target) - 1])


def _singles(values: Floats) -> NDArray[np.float32]:
    return np.ascontiguousarray(values, np.float32)


def _padded(by_class: Floats) -> NDArray[np.float32]:
    """Fill the last vector of each row with zeros."""
    n_rows, rank = by_class.shape
    padded = np.zeros((n_rows, rank + -rank % (2 * LANES)), np.float32)
    padded[:, :rank] = by_class
    return padded
