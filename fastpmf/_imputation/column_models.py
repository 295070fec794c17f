"""Models of one column given the rest of its row, for imputation."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.newton import log_softmax, newton
from fastpmf._fit.plans.finishing import Finish
from fastpmf._fit.plans.plan import Plan, run
from fastpmf._model import queries
from fastpmf._parameters import Parameters
from fastpmf._parts.kinds import directions
from fastpmf._parts.margins import Drawn, pick
from fastpmf._rows.blocks import Codes, Dense, weights_of, without_variable
from fastpmf._schema.schema import Variable
from fastpmf._shapes.directions import curves, standardised
from fastpmf._solvers.iterate import Run
from fastpmf._solvers.problem import Problem

# How much further main effects may move: they are all but free, while curves are held back.
IMPUTATION_MAIN = 10.0
# Steps of a column's finish, and the nats that a Newton step must promise for another to follow.
IMPUTATION_STEPS, IMPUTATION_NATS = 30, 1.0

_MOST_STEPS = 40
# Fixes the shift of all intercepts, which changes nothing, and those of levels that no row has.
_INTERCEPT_RIDGE = 1e-6


class ColumnModel(ABC):
    """A model of one variable, which can be fitted again from where it is."""

    variable: int

    @abstractmethod
    def refit(self, rows: Dense, penalty: float) -> Self:
        """Return the fit to weighted rows that all have the variable."""

    @abstractmethod
    def chances(self, rows: Dense) -> Floats:
        """Return the variable's distribution in each row, given the other cells."""

    def draw(self, rows: Dense, rng: np.random.Generator) -> Drawn:
        """Draw the variable in each row, given the other cells."""
        return self.at(rows, rng.random(len(rows)))

    def at(self, rows: Dense, ranks: Floats) -> Drawn:
        """Return the cell that has each rank, from 0 to 1, in its row's distribution."""
        return Drawn(pick(self.chances(rows), ranks))

    def ranks(self, rows: Dense, rng: np.random.Generator) -> Floats:
        """Undo `at` for the rows' own cells, with a random rank within a level."""
        chances, own = self.chances(rows), (np.arange(len(rows)), rows.codes[self.variable] - 1)
        return np.asarray(chances.cumsum(axis=1)[own] - rng.random(len(rows)) * chances[own])


@dataclass(frozen=True, eq=False)
class FinishedModel(ColumnModel):
    """A joint model that is finished for the variable."""

    problem: Problem
    variable: int
    fit: Run

    @classmethod
    def starting_at(cls, problem: Problem, variable: int, start: Parameters) -> Self:
        """Begin with one model."""
        return cls(problem, variable, Run(start.as_start()))

    def refit(self, rows: Dense, penalty: float) -> Self:
        name, labelled = self.problem.schema.names[self.variable], self.problem.on(rows)
        main, n_steps = IMPUTATION_MAIN, IMPUTATION_STEPS
        finish = Finish(name, labelled, (penalty,), main=main, n_steps=n_steps)
        return replace(self, fit=run(Plan((finish,)), self.problem, after=self.fit))

    def chances(self, rows: Dense) -> Floats:
        rest = without_variable(rows, self.variable)
        return queries.predict(rest, self.fit.parameters[0], 1, self.variable)


@dataclass(frozen=True, eq=False)
class JointModel(ColumnModel):
    """A joint model as it is, since one with a group of numbers cannot be finished."""

    variable: int
    parameters: Parameters

    def refit(self, rows: Dense, penalty: float) -> Self:
        return self

    def chances(self, rows: Dense) -> Floats:
        rest = without_variable(rows, self.variable)
        return queries.predict(rest, self.parameters, 1, self.variable)


def predictors(problem: Problem) -> list[Floats]:
    """For each variable, return each code's terms in a regression. A gap's are zero: the mean."""
    tables = []
    for variable in problem.schema:
        shares = problem.level_shares[problem.schema.span(variable.name)]
        terms = directions(variable, shares, IMPUTATION_MAIN)
        if terms is None:
            terms = IMPUTATION_MAIN * np.eye(len(shares))
        tables.append(np.vstack([np.zeros(terms.shape[1]), terms - shares @ terms]))
    return tables


@dataclass(frozen=True, eq=False)
class OrdinalRegression(ColumnModel):
    """For an ordered variable: level `l` has the logit `a[l] + values[l] * (terms @ b)`.

    This is linear regression if the noise is normal, and logistic regression for two levels. Its
    fit matches the variable's covariance with every term, which a mixture shrinks.
    """

    variable: int
    terms: list[Floats]
    values: Floats
    # The intercepts `a`, and then the slopes `b`.
    coefficients: Floats

    @classmethod
    def independent(cls, problem: Problem, variable: int, terms: list[Floats]) -> Self:
        """Begin with the marginal."""
        column = problem.schema.variables[variable]
        shares = problem.level_shares[problem.schema.span(column.name)]
        is_measured = column.numeric and (np.abs(column.numbers()) < 1e100).all()
        values = column.numbers() if is_measured else np.arange(len(shares), dtype=np.float64)
        terms = [table[:, :0] if n == variable else table for n, table in enumerate(terms)]
        slopes = np.zeros(sum(table.shape[1] for table in terms))
        return cls(variable, terms, standardised(values, shares), np.append(np.log(shares), slopes))

    def refit(self, rows: Dense, penalty: float) -> Self:
        design, weights = self._design(rows), weights_of(rows)
        seen = np.arange(len(rows)), rows.codes[self.variable] - 1
        ridge = np.repeat([_INTERCEPT_RIDGE, penalty], [len(self.values), design.shape[1]])

        def evaluate(points: Floats, _: Ints) -> tuple[Floats, Floats]:
            logs = self._log_chances(design, points[0])
            return np.array([ridge @ points[0] ** 2 / 2 - weights @ logs[seen]]), logs[None]

        def propose(points: Floats, logs: Floats, _: Ints) -> tuple[Floats, Floats]:
            gradient, hessian = self._derivatives(design, weights, seen[1], np.exp(logs[0]))
            gradient += ridge * points[0]
            steps = -np.linalg.solve(hessian + np.diag(ridge), gradient)[None]
            return np.asarray(steps, np.float64), np.asarray(-steps @ gradient / 2, np.float64)

        start = self.coefficients[None]
        (found,) = newton(evaluate, propose, start, _MOST_STEPS, IMPUTATION_NATS)
        return replace(self, coefficients=found)

    def chances(self, rows: Dense) -> Floats:
        return np.asarray(np.exp(self._log_chances(self._design(rows), self.coefficients)))

    def _design(self, rows: Dense) -> Floats:
        return np.hstack(
            [table[codes] for table, codes in zip(self.terms, rows.codes, strict=True)]
        )

    def _log_chances(self, design: Floats, coefficients: Floats) -> Floats:
        intercepts, slopes = np.split(coefficients, [len(self.values)])
        return log_softmax(intercepts + np.outer(design @ slopes, self.values), axis=1)

    def _derivatives(
        self, design: Floats, weights: Floats, levels: Codes, chances: Floats
    ) -> tuple[Floats, Floats]:
        """Return the gradient and the Hessian of minus the log-likelihood."""
        expected, means = weights[:, None] * chances, chances @ self.values
        centred = self.values - means[:, None]
        by_level = expected.sum(axis=0) - np.bincount(levels, weights, len(self.values))
        by_term = (weights * (means - self.values[levels])) @ design
        cross = (expected * centred).T @ design
        scaled = design * np.sqrt((expected * centred**2).sum(axis=1, keepdims=True))
        levels_alone = np.diag(expected.sum(axis=0)) - expected.T @ chances
        hessian = np.block([[levels_alone, cross], [cross.T, scaled.T @ scaled]])
        return np.append(by_level, by_term), hessian


@dataclass(frozen=True, eq=False)
class _Line:
    """A binned number's standard scores, which come from its values and not from its bins."""

    column: Variable
    centre: float
    unit: float

    @classmethod
    def of(cls, column: Variable, shares: Floats) -> Self:
        (centre,), (deviation,) = column.moments(shares[:, None])
        return cls(column, float(centre), float(deviation) or 1.0)

    def scores(self, rows: Dense, n: int) -> Floats:
        """Return the scores of variable `n`. A gap's is zero: the mean."""
        codes = rows.codes[n].astype(np.int64)
        values = self.column.values_of(codes - 1, rows.numbers[n])
        return np.where(codes > 0, (values - self.centre) / self.unit, 0)


def has_line(column: Variable) -> bool:
    """Return whether a variable is binned, and has values whose squares can be summed."""
    return column.contents is not None and bool((np.abs(column.contents.quantiles) < 1e100).all())


@dataclass(frozen=True, eq=False)
class LinearRegression(ColumnModel):
    """For a binned number: its value is `terms @ b`, plus the residual of a random row.

    It alone follows a line through the outer bins, and on past the values that were observed.
    """

    variable: int
    terms: list[Floats]
    lines: dict[int, _Line]
    slopes: Floats = field(default_factory=lambda: np.empty(0))
    # The residuals in rising order, and the share of the rows up to each.
    residuals: Floats = field(default_factory=lambda: np.empty(0))
    shares: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def unfitted(cls, problem: Problem, variable: int, terms: list[Floats]) -> Self:
        """Begin with the terms. A number's straight line is taken from its values."""
        terms, lines = list(terms), {}
        for n, column in enumerate(problem.schema):
            if has_line(column):
                shares = problem.level_shares[problem.schema.span(column.name)]
                bends = curves(column, shares, 0.0)
                terms[n] = np.vstack([np.zeros(bends.shape[1]), bends - shares @ bends])
                lines[n] = _Line.of(column, shares)
        terms[variable] = terms[variable][:, :0]
        return cls(variable, terms, lines)

    def refit(self, rows: Dense, penalty: float) -> Self:
        design, weights = self._design(rows), weights_of(rows)
        scores = self.lines[self.variable].scores(rows, self.variable)
        weighted = design * weights[:, None]
        products = weighted.T @ design
        ridge = np.append(0, np.full(design.shape[1] - 1, penalty))

        def solve() -> tuple[Floats, Floats]:
            # Under vast weights, the penalty alone would be lost in rounding.
            inverse = np.linalg.inv(products + np.diag(ridge + 1e-10 * (1 + products.diagonal())))
            return np.asarray(inverse, np.float64), np.asarray(inverse @ (scores @ weighted))

        # A line's prior is in units of its spread in these rows and of the variable's, and not of
        # the noise. A tighter one would hand some of it to the curves, which end at the last bin.
        noise = np.average((scores - design @ solve()[1]) ** 2, weights=weights)
        lines = slice(1, len(self.lines))
        spreads = products.diagonal()[lines] / weights.sum() / IMPUTATION_MAIN**2
        ridge[lines] *= noise * spreads
        inverse, slopes = solve()
        # A row pulls the fit toward itself, so its residual is smaller than its noise.
        leverages = (weighted @ inverse * design).sum(axis=1)
        residuals = (scores - design @ slopes) / np.sqrt(np.maximum(1 - leverages, 1e-6))
        order = np.argsort(residuals, kind="stable")
        running = np.cumsum(weights[order])
        centred = residuals[order] - weights @ residuals / running[-1]
        return replace(self, slopes=slopes, residuals=centred, shares=running / running[-1])

    def chances(self, rows: Dense) -> Floats:
        line = self.lines[self.variable]
        assert line.column.contents is not None
        # An edge is its bin's last value, and what rounds to that lies half a step further.
        decimals = line.column.contents.decimals
        edges = np.array(line.column.edges) + (0 if decimals is None else 10.0**-decimals / 2)
        needed = (edges - line.centre) / line.unit - (self._design(rows) @ self.slopes)[:, None]
        below = np.interp(needed, self.residuals, self.shares, left=0)
        return np.asarray(np.diff(below, prepend=0, append=1))

    def ranks(self, rows: Dense, rng: np.random.Generator) -> Floats:
        scores = self.lines[self.variable].scores(rows, self.variable)
        # A rank of 0 or 1 would be infinitely far out.
        middles = self.shares - np.diff(self.shares, prepend=0) / 2
        residuals = scores - self._design(rows) @ self.slopes
        return np.asarray(np.interp(residuals, self.residuals, middles))

    def at(self, rows: Dense, ranks: Floats) -> Drawn:
        line = self.lines[self.variable]
        noise = self.residuals[self.shares.searchsorted(ranks)]
        values = line.centre + line.unit * (self._design(rows) @ self.slopes + noise)
        return Drawn(line.column.positions(values), values)

    def _design(self, rows: Dense) -> Floats:
        lines = (line.scores(rows, n) for n, line in self.lines.items() if n != self.variable)
        return np.column_stack(
            [
                np.ones(len(rows)),
                *(IMPUTATION_MAIN * scores for scores in lines),
                *(table[codes] for table, codes in zip(self.terms, rows.codes, strict=True)),
            ]
        )
