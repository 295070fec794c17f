"""Models of one column given the rest of its row, for imputation."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._base.newton import log_softmax, newton
from fastpmf._fit.plans.finishing import Finish
from fastpmf._fit.plans.plan import Plan, run
from fastpmf._model import queries
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Codes, Dense, weights_of, without_variable
from fastpmf._shapes.directions import standardised
from fastpmf._shapes.shapes import directions
from fastpmf._solvers.iterate import Run
from fastpmf._solvers.problem import Problem

_MOST_STEPS = 40
# Fixes the shift of all intercepts, which changes nothing, and those of levels that no row has.
_INTERCEPT_RIDGE = 1e-6


class ColumnModel(Protocol):
    """A model of one variable, which can be fitted again from where it is."""

    def refit(self, rows: Dense, penalty: float) -> Self:
        """Return the fit to weighted rows that all have the variable."""

    def chances(self, rows: Dense) -> Floats:
        """Return the variable's distribution in each row, given the other cells."""


@dataclass(frozen=True, eq=False)
class FinishedModel:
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
        main, n_steps = policy.IMPUTATION_MAIN, policy.IMPUTATION_STEPS
        finish = Finish(name, labelled, (penalty,), main=main, n_steps=n_steps)
        return replace(self, fit=run(Plan((finish,)), self.problem, after=self.fit))

    def chances(self, rows: Dense) -> Floats:
        rest = without_variable(rows, self.variable)
        return queries.predict(rest, self.fit.parameters[0], 1, self.variable)


def predictors(problem: Problem) -> list[Floats]:
    """For each variable, return each code's terms in a regression. A gap's are zero: the mean."""
    tables = []
    for variable in problem.schema:
        shares = problem.level_shares[problem.schema.span(variable.name)]
        terms = directions(variable, shares, policy.IMPUTATION_MAIN)
        if terms is None:
            terms = policy.IMPUTATION_MAIN * np.eye(len(shares))
        tables.append(np.vstack([np.zeros(terms.shape[1]), terms - shares @ terms]))
    return tables


@dataclass(frozen=True, eq=False)
class OrdinalRegression:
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
        (found,) = newton(evaluate, propose, start, _MOST_STEPS, policy.IMPUTATION_NATS)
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
