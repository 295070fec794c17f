"""Judge the kinds of model by how well they fill hidden numbers, beside their likelihood.

That rewards a sharp heap far more than a near guess, and is only a bound for a group with heaps.
Ranks and priors are left to the likelihood, which has much less noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._fit.search.scores import RowScorer
from fastpmf._fit.search.trials import Search, Trial
from fastpmf._model import queries
from fastpmf._parameters import Parameters
from fastpmf._schema.labels import Name

# Nats that each number's squared error counts for, in units of its variance.
_ERROR_WEIGHT = 16.0
# Share of the cells that are hidden.
_HIDDEN = 0.2
# Deviations at which an error is cut off, so that one far value decides nothing.
_MOST_ERROR = 5.0


class Fills:
    """Compares a search's trials with their errors in some numbers, unless it has a target."""

    def __init__(self, search: Search, names: Sequence[Name]) -> None:
        self._search, self._names = search, names if search.request.target is None else ()
        self.counted = cache(self._count)

    def better(self, plain: Trial, costlier: Trial, price: float | None = None) -> Trial:
        """Do as `Search.better` does. Where the fills' noise hides any lead, do without them."""
        better, one, other = self._search.better, self.counted(plain), self.counted(costlier)
        if better(one, other, price) is other:
            return costlier
        return plain if better(other, one, 1) is one else better(plain, costlier, price)

    def _count(self, trial: Trial) -> Trial:
        """Add to a trial's scores what its fills gain over those of the first."""
        if not self._folds:
            return trial
        gains = self._first_losses - self._losses(trial)
        score = trial.score + self._search.units.mean(gains)
        return replace(trial, score=score, scores=trial.scores + gains)

    @cached_property
    def _folds(self) -> list["_Hidden"]:
        scorers = (fold.score for fold in self._search.folds if self._names)
        return [_Hidden(each, self._names) for each in scorers if isinstance(each, RowScorer)]

    @cached_property
    def _first_losses(self) -> Floats:
        return self._losses(self._search.first)

    def _losses(self, trial: Trial) -> Floats:
        pairs = zip(self._folds, trial.runs, strict=True)
        return np.concatenate([fold.losses(run.parameters) for fold, run in pairs])


class _Hidden:
    """One fold's held-out rows, in which a fixed part of the cells of some numbers is hidden."""

    def __init__(self, scorer: RowScorer, names: Sequence[Name]) -> None:
        problem, rows, rng = scorer.problem, scorer.block.dense(), np.random.default_rng(0)
        schema, codes, self._numbers = problem.schema, rows.codes.copy(), {}
        for place in map(schema.index, names):
            variable = schema.variables[place]
            is_hidden = (codes[place] > 0) & (rng.random(len(rows)) < _HIDDEN)
            levels = np.maximum(codes[place].astype(np.int64) - 1, 0)
            values = variable.values_of(levels, rows.numbers.get(place))
            deviation = variable.moments(problem.level_shares[schema.span(variable.name), None])[1]
            self._numbers[place] = (
                variable.numbers(),
                np.where(is_hidden, values, np.nan),
                deviation,
            )
            codes[place, is_hidden] = 0
        self._scorer, self._rows = scorer, replace(rows, codes=codes, weights=None)

    def losses(self, fits: Parameters) -> Floats:
        """Return the nats that the average of some fits loses by its errors in each unit."""
        squares = [self._squares(*each) for each in self._scorer.by_set(fits)]
        return _ERROR_WEIGHT / _HIDDEN * np.concatenate(squares)

    def _squares(self, fits: Parameters, rows: Ints) -> Floats:
        squares = np.zeros(len(rows))

        def add(evidence: queries.Evidence) -> None:
            for place, (values, truths, deviation) in self._numbers.items():
                own = truths[rows[evidence.rows]]
                hidden = np.flatnonzero(~np.isnan(own))
                errors = (evidence.mean(place, values, hidden) - own[hidden]) / deviation
                squares[evidence.rows][hidden] += np.minimum(np.abs(errors), _MOST_ERROR) ** 2

        queries.for_each_chunk(self._rows.take(rows), fits.average(), 1, add)
        return squares
