"""Fits with groups of numbers, read as mixtures of experts (Jacobs et al. 1991).

Given the rest of a row, each class has log-odds and a forecast of the target: a regression, or for
a label its table. A *move* adds a straight line to both. It has a column for each class, and as
rows: the line of the log-odds, that of the regression, the logarithm of what multiplies the
regression's deviation, and the *heat* that multiplies the log-odds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parameters import Signed
from fastpmf._parts.distribution import Distribution
from fastpmf._parts.normals.mixtures import counts_in
from fastpmf._parts.reading import Cells
from fastpmf._shapes.scales import Scale

# The key of the move in `Parameters.signed`.
MOVE = Signed("move")
# No class's log-odds fall further, so that the move can still call on it.
_LEAST_ODDS = -60.0
# Scores are cut off here, so that a far value cannot run away along a line.
_MOST_SCORE = 30.0


class Regressions(NamedTuple):
    """A number's normal on its scale, in each row and class."""

    scale: Scale
    means: Floats
    deviations: Floats


class Features(NamedTuple):
    """What the experts read of some rows. A line has an entry for each number, then each level."""

    # A constant and the grouped numbers' scores, of shape (rows, numbers).
    numbers: Floats
    # Each other variable's entry in each row. All gaps have the last one, which stays at 0.
    cells: Ints
    n_entries: int
    odds: Floats
    # None, unless the target is in a group of numbers.
    regressions: Regressions | None

    def along(self, line: Floats) -> Floats:
        """Return each class's line in each row."""
        found = self.numbers @ line[: self.numbers.shape[1]]
        for entries in self.cells.T:
            found += line[entries]
        return found


def read_features(
    parts: Sequence[Distribution], target: int, n_fits: int, rows: Cells, posterior: Floats
) -> Features:
    """Read rows that lack the target, given their posterior under the average of `n_fits`.

    A number that is a gap counts as what the rest of its row suggests.
    """
    numbers, regressions, others = [np.ones(len(rows))], None, np.ones(len(rows.offsets) - 1, bool)
    for each in (each for each in parts if each.scales):
        others[each.part.places] = False
        for member, (scores, *_) in enumerate(each.as_numbers(rows)):
            if each.part.places[member] == target:
                means, variances = each.regress(member, rows, np.ones(posterior.shape, bool))
                regressions = Regressions(each.scales[member], means, np.sqrt(variances))
                continue
            if len(gaps := np.flatnonzero(np.isnan(scores))):
                shares = posterior[gaps] * (is_wanted := counts_in(posterior[gaps]))
                scores[gaps] = np.vecdot(
                    shares, each.regress(member, rows.take(gaps), is_wanted)[0]
                )
            numbers.append(scores)

    others[target] = False
    ends = len(numbers) + np.cumsum([0, *np.diff(rows.offsets)[others]])
    codes = np.array([*map(rows.column, np.flatnonzero(others).tolist())], np.int64)
    codes = codes.reshape(len(codes), len(rows)).T
    cells = np.where(codes > 0, ends[:-1] + codes - 1, ends[-1])
    scores = np.clip(np.transpose(numbers), -_MOST_SCORE, _MOST_SCORE)
    odds = np.log(within_fits(posterior, n_fits) + np.exp(_LEAST_ODDS))
    return Features(scores, cells, int(ends[-1]) + 1, odds, regressions)


def moved(features: Features, move: Floats, n_fits: int) -> tuple[Floats, Regressions | None]:
    """Return each class's share of each row, and its regression, after a move."""
    tilts, shifts, (widths, heats) = np.split(move, [features.n_entries, -2])
    logits = heats * features.odds + features.along(tilts)
    by_fit = logits.reshape(len(logits), n_fits, len(heats) // n_fits)
    by_fit -= by_fit.max(axis=2, keepdims=True)
    shares = within_fits(np.exp(logits), n_fits) / n_fits
    if features.regressions is None:
        return shares, None
    scale, means, deviations = features.regressions
    return shares, Regressions(scale, means + features.along(shifts), deviations * np.exp(widths))


def within_fits(posterior: Floats, n_fits: int) -> Floats:
    """Turn an average's posterior into each fit's own. The fits' classes lie side by side."""
    by_fit = posterior.reshape(len(posterior), n_fits, posterior.shape[1] // n_fits) + 1e-300
    by_fit /= by_fit.sum(axis=2, keepdims=True)
    return by_fit.reshape(posterior.shape)
