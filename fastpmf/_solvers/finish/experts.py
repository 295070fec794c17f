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
_TILT, _SHIFT, _WIDTH, _HEAT = 1.0, 0.3, 0.3, 0.1
# A fit's own posteriors are too sure, so the move begins from this heat.
_FIRST_HEAT = 0.5
# The log-odds of a class that only fills a vector.
_IDLE = -1e4
# Rows times classes that are kept in memory.
_MOST_ENTRIES = 2**23
_LEVEL = 1.0
_DOUBT = 0.1
_OWN = 1.0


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
        self._starts, rows = starts, problem.rows
        most = max(_MOST_ENTRIES // (starts.n_starts * starts.rank), policy.SEARCH_FEWEST_ROWS)
        block = rows.sample(most, np.random.default_rng(0)).dense()
        features = _features(starts, target, block)
        self._n_entries, n_starts, rank = features.n_entries, starts.n_starts, starts.rank
        weights = weights_of(block).reshape(len(block), -1).T[np.arange(n_starts) % problem.n_sets]

        if features.regressions is None:
            heights = _log_chances(starts, target, block)
            errors = sharpness = np.empty((0, n_starts * rank))
            rounding = np.empty(0)
        else:
            scale, means, deviations = features.regressions
            (scores,), _, (rounding,) = read_scores([target], [scale], block)
            errors, sharpness = scores[:, None] - means, 1 / deviations
            heights = np.log(sharpness)
        shared = _singles(features.numbers), features.cells.astype(np.uint32, order="C")
        by_class = features.odds, heights, errors, sharpness
        self._rows = [
            _Rows(
                *shared,
                _singles(rounding),
                *(_padded(each[:, own]) for each in by_class),
                _singles(w),
            )
            for own, w in zip(_classes(starts), weights, strict=True)
        ]

        # Each class's rows, by fit.
        shares = np.exp(features.odds) * weights.T.repeat(rank, axis=1)
        sizes = shares.sum(axis=0) + 1e-9
        spreads = np.exp(-(shares * heights).sum(axis=0) / sizes) * (len(errors) > 0)
        lengths = np.ones((2 * self._n_entries + 2, n_starts * rank))
        lengths[: self._n_entries] = _TILT
        lengths[self._n_entries :] = _SHIFT * spreads
        for first in 0, self._n_entries:
            lengths[first + features.numbers.shape[1] : first + self._n_entries] *= _LEVEL
        lengths[[self._n_entries - 1, -3]] = 0  # The entry of gaps.
        lengths[-2], lengths[-1] = _WIDTH * (len(errors) > 0), _HEAT * math.sqrt(rank)
        self._lengths = np.array(np.split(lengths, n_starts, axis=1))
        self._sizes = sizes.reshape(n_starts, 1, rank)
        super().__init__(np.zeros((n_starts, self._lengths[0].size)))

    def _curvatures(self, problem: Problem) -> Floats:
        return np.broadcast_to(
            _DOUBT * (self._sizes * _OWN + self._sizes.mean()), self._lengths.shape
        ).reshape(self.moves.shape)

    def _moved(self, moves: Floats) -> Parameters:
        return self._starts.with_signed({**self._starts.signed, MOVE: self._moves(moves)})

    def _moves(self, points: Floats) -> Floats:
        moves = self._lengths * points.reshape(self._lengths.shape)
        # The classes of a fit share one heat.
        moves[:, -1] = _FIRST_HEAT * np.exp(moves[:, -1].mean(axis=1, keepdims=True))
        return moves

    def _evaluate(self, problem: Problem, points: Floats) -> tuple[Floats, Floats]:
        moves = self._moves(points)
        found = list(problem.pool.map(lambda n: _pass(self._rows[n], moves[n]), range(len(moves))))
        losses, slopes = map(np.array, zip(*found, strict=True))
        slopes[:, -1] = (slopes[:, -1] * moves[:, -1]).mean(axis=1, keepdims=True)
        return losses, (self._lengths * slopes).reshape(points.shape)


def _pass(rows: _Rows, move: Floats) -> tuple[float, Floats]:
    padded, rank = _padded(move), move.shape[1]
    padded[0, rank:] = _IDLE
    slopes = np.zeros_like(padded)
    loss = experts_pass(*rows, padded, np.exp(-np.maximum(padded[-2], -20)), slopes)
    return loss, slopes[:, :rank].astype(np.float64)


def score_experts(fits: Parameters, target: int, block: Block) -> Floats:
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


def _classes(fits: Parameters) -> list[slice]:
    return [slice(n * fits.rank, (n + 1) * fits.rank) for n in range(fits.n_starts)]


def _singles(values: Floats) -> NDArray[np.float32]:
    return np.ascontiguousarray(values, np.float32)


def _padded(by_class: Floats) -> NDArray[np.float32]:
    """Fill the last vector of each row with zeros."""
    n_rows, rank = by_class.shape
    padded = np.zeros((n_rows, rank + -rank % (2 * LANES)), np.float32)
    padded[:, :rank] = by_class
    return padded
