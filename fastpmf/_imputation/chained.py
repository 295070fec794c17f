"""Draw each incomplete column from a model of its own, in turns (van Buuren 2007)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._fit.plans.finishing import one_class_per_label, without_grouped_numbers
from fastpmf._fit.plans.request import Request
from fastpmf._fit.search.effort import quick_fits
from fastpmf._imputation.cells import Cells
from fastpmf._imputation.clusters import ClusteredColumn
from fastpmf._imputation.column_models import (
    ColumnModel,
    FinishedModel,
    JointModel,
    LinearRegression,
    OrdinalRegression,
    has_line,
    predictors,
)
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Dense, reweight, weights_of
from fastpmf._rows.patterns import find_patterns
from fastpmf._schema.labels import Name
from fastpmf._solvers.problem import Problem

# Penalties that are tried for a column's own model.
IMPUTATION_PENALTIES = 100.0, 10.0, 1.0, 0.1, 0.01
# Parts, of which one is held out to choose that model, and the least chance that a row is given.
IMPUTATION_PARTS, IMPUTATION_LEAST_CHANCE = 3, 1e-4
# Standard errors by which a freer kind of model must lead there, since it shrinks slopes more.
IMPUTATION_ERRORS = 2.0
# Rounds of the columns: until only this share of the first draws' bias is left, and at most.
IMPUTATION_BIAS_LEFT, IMPUTATION_ROUNDS = 0.02, 5
# Work of one pass of all the columns' own models, and terms of all the rows in a regression.
# Beyond either, the joint model draws alone.
IMPUTATION_WORK, IMPUTATION_TERMS = 2**28, 2**26

# Held-out nats that a lower penalty must gain, and a freer kind of model at the least.
_NOISE_NATS, _LEAST_LEAD_NATS = 0.5, 3.0


@dataclass(frozen=True)
class Equation:
    """An incomplete column's fit to all the rows, or None if it comes from each joint refit."""

    fit: ColumnModel | None
    penalty: float


class _Candidate(NamedTuple):
    fit: ColumnModel
    penalty: float
    # The log-likelihood of each held-out row.
    scores: Floats


def _held_shares(rows: Dense, is_relative: bool, seed: int) -> Floats:
    """Say what share of each row is held out: all or none, unless its pattern recurs by nature."""
    counted, shares = np.flatnonzero(weights_of(rows)), np.zeros(len(rows))
    patterns = find_patterns(rows.take(counted), is_relative)
    dealt = patterns.deal(IMPUTATION_PARTS, np.random.default_rng([seed, 1]))
    shares[counted] = dealt[patterns.owners, 0]
    return shares


def is_affordable(problem: Problem, names: list[Name], rank: int) -> bool:
    """Return whether each of these columns can have a model of its own."""
    schema, rows = problem.schema, without_grouped_numbers(problem).rows
    n_terms = sum(min(len(v.labels), 16) if v.numeric else len(v.labels) for v in schema)
    # A product of matrices does about a hundred multiplications in the time of one look-up.
    regression = (rows.n_rows + n_terms) * n_terms**2 // 100
    work = sum(rows.pass_cost.work(max(rank, len(schema[n].labels))) + regression for n in names)
    return work <= IMPUTATION_WORK and rows.n_rows * n_terms <= IMPUTATION_TERMS


class ChainedEquations:
    """The incomplete columns of a table, each with the model that best predicts held-out rows.

    `filled` has the table's gaps drawn once, and `request` asks for one fit of the joint model.
    """

    def __init__(
        self,
        problem: Problem,
        filled: Dense,
        gaps: dict[Name, Ints],
        request: Request,
        penalty: float | None,
        is_relative: bool,
    ) -> None:
        self._problem, self._gaps, self._terms = (
            without_grouped_numbers(problem),
            gaps,
            predictors(problem),
        )
        self._can_finish = not problem.schema.has_grouped_numbers
        self._penalties = IMPUTATION_PENALTIES if penalty is None else (penalty,)
        # The first draws came from a model that has seen the held rows, and they hide copies.
        codes = filled.codes.copy()
        numbers = {n: values.copy() for n, values in filled.numbers.items()}
        for name, rows in gaps.items():
            codes[n := problem.schema.index(name), rows] = 0
            if n in numbers:
                numbers[n][rows] = np.nan
        unfilled, weights = replace(filled, codes=codes, numbers=numbers), weights_of(filled)
        held_shares = _held_shares(unfilled, is_relative, request.seed)
        training = replace(filled, weights=weights * (1 - held_shares))
        held = replace(filled, weights=weights * held_shares)
        joint = self._problem.independent(1)
        if weights_of(training).any():
            rest = problem.on(reweight(unfilled, weights_of(training)))
            joint = quick_fits(rest, 0, request, request)[0]

        def equation(name: Name) -> Equation:
            fit, chosen = self._choose(name, joint, training, held)
            return Equation(fit and fit.refit(self._having(name, filled), chosen), chosen)

        self._equations = dict(zip(gaps, problem.pool.map(equation, list(gaps)), strict=True))
        self.needs_joint = any(each.fit is None for each in self._equations.values())
        if not self._can_finish:
            # A column that the joint model predicts best keeps the draws that it has from that.
            self._equations = {name: each for name, each in self._equations.items() if each.fit}
        # Each round leaves about this share of what the round before got wrong.
        share = min(max(map(len, gaps.values())) / len(filled), 0.9)
        n_rounds = math.ceil(math.log(IMPUTATION_BIAS_LEFT) / math.log(share))
        self._n_rounds = min(n_rounds, IMPUTATION_ROUNDS) if len(gaps) > 1 else 1

    def redraw(
        self,
        rows: Dense,
        joint: Parameters,
        cells: Cells,
        clustered: dict[int, ClusteredColumn],
        rng: np.random.Generator,
    ) -> None:
        """Draw the gaps of filled `rows` again, in place, from fits under the rows' weights."""
        index, equations = self._problem.schema.index, self._equations.items()
        fits = {
            name: each.fit or FinishedModel.starting_at(self._problem, index(name), joint)
            for name, each in equations
        }
        for _ in range(self._n_rounds):
            for name, each in equations:
                gaps, seen = self._gaps[name], self._having(name, rows)
                # A resample may hold none of the rows that have this column.
                if len(seen):
                    fits[name] = fits[name].refit(seen, each.penalty)
                n, fit = index(name), fits[name]
                if not (n in clustered and clustered[n].redraw(rows, fit, cells, rng)):
                    cells.write(rows, n, gaps, fit.draw(rows.take(gaps), rng), rng)

    def has_model(self, name: Name) -> bool:
        """Return whether `redraw` draws a column."""
        return name in self._equations

    def _having(self, name: Name, rows: Dense) -> Dense:
        """Keep the rows in which a column was observed."""
        weights = weights_of(rows).copy()
        weights[self._gaps[name]] = 0
        return reweight(rows, weights).dense()

    def _choose(
        self, name: Name, joint: Parameters, training: Dense, held: Dense
    ) -> tuple[ColumnModel | None, float]:
        """Return a column's model and penalty. A later kind must lead by more than noise."""
        training, held = self._having(name, training), self._having(name, held)
        starts = list(self._regressions(name))
        if not (len(training) and len(held)):
            return starts[0], self._penalties[0]
        variable = self._problem.schema.index(name)
        starts.append(
            FinishedModel.starting_at(self._problem, variable, joint)
            if self._can_finish
            else JointModel(variable, joint)
        )
        best, *others = (self._tune(name, start, training, held) for start in starts)
        for other in others:
            leads, weights = other.scores - best.scores, weights_of(held)
            noise = IMPUTATION_ERRORS * math.sqrt(weights @ leads**2)
            if weights @ leads > max(noise, _LEAST_LEAD_NATS):
                best = other
        return None if best is others[-1] else best.fit, best.penalty

    def _tune(self, name: Name, start: ColumnModel, training: Dense, held: Dense) -> _Candidate:
        """Lower the penalty until that no longer pays."""
        best = None
        for penalty in self._penalties:
            fit = (start if best is None else best.fit).refit(training, penalty)
            scores = self._scores(name, fit, held)
            if best and weights_of(held) @ (scores - best.scores) < _NOISE_NATS:
                break
            best = _Candidate(fit, penalty, scores)
        assert best is not None
        return best

    def _scores(self, name: Name, fit: ColumnModel, rows: Dense) -> Floats:
        """Return each row's log-likelihood, with bins in groups, so that their noise is less."""
        column = self._problem.schema[name]
        levels = rows.codes[self._problem.schema.index(name)] - 1
        groups = np.arange(len(column.labels))
        if column.edges is not None:
            groups = groups * policy.BUMPS // len(groups)
        if column.contents is not None:
            # A bin of one value stays apart, or smearing a heap of zeros would cost nothing.
            is_heap = column.contents.quantiles[:, 0] == column.contents.quantiles[:, -1]
            groups = np.where(is_heap, -1 - np.arange(len(groups)), groups)
        chances = (fit.chances(rows) * (groups == groups[levels, None])).sum(axis=1)
        return np.asarray(np.log(chances + IMPUTATION_LEAST_CHANCE))

    def _regressions(self, name: Name) -> Iterator[ColumnModel]:
        problem, column = self._problem, self._problem.schema[name]
        variable, n_levels = problem.schema.index(name), len(column.labels)
        if has_line(column):
            yield LinearRegression.unfitted(problem, variable, self._terms)
        if n_levels < 3 or column.numeric or not column.is_free:
            yield OrdinalRegression.independent(problem, variable, self._terms)
        # Numbers that are not binned may be mere codes.
        if n_levels > 2 and column.edges is None:
            yield FinishedModel.starting_at(problem, variable, one_class_per_label(problem, name))
