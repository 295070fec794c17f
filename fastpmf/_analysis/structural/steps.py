"""Three ways to regress the classes on covariates, each with its coefficients' covariance."""

from dataclasses import dataclass

import numpy as np

from fastpmf._analysis.errors.information import Information, information_of
from fastpmf._analysis.sample import Sample
from fastpmf._analysis.structural.assignment import Assignment
from fastpmf._analysis.structural.auxiliary import warn_of_other_rows
from fastpmf._analysis.structural.logit_fits import CovariateFit, fit_coefficients, fit_with_logit
from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, Dense
from fastpmf._shapes.shape import Derivatives


@dataclass(frozen=True, eq=False)
class RegressionProblem:
    """A model and its sample, of which `rows` have every covariate, and make up the `block`."""

    model: Model
    sample: Sample
    rows: Ints
    block: Block
    information: str
    n_init: int
    seed: int

    def variance(self, influence: Floats, of_all_rows: Floats | float = 0.0) -> Floats:
        """Estimate a covariance from the effects of `rows`, and of all the rows in a first step."""
        total = np.zeros((len(self.sample.block), influence.shape[1]))
        total[self.rows] = influence
        total += of_all_rows
        return self.sample.variance([(slice(None), total)])


def one_step(problem: RegressionProblem) -> tuple[CovariateFit, Floats]:
    """Fit the classes again, together with the logit."""
    model, block = problem.model, problem.block
    # A token prior only keeps new answers possible, which does not matter here.
    smoothing = 0 if model.smoothing <= policy.TOKEN_SMOOTHING else model.smoothing
    fit = fit_with_logit(model, block, smoothing, problem.n_init, problem.seed)
    found = information_of(fit.model, block, fit.coefficients, smoothing)
    inverse = found.inverse(found.matrix(problem.information))[:, found.of_logit]
    if problem.information == "sandwich":
        return fit, problem.variance(found.project(inverse))
    return fit, inverse[found.of_logit]


def two_step(problem: RegressionProblem) -> tuple[CovariateFit, Floats]:
    """Freeze the classes, and add their uncertainty to the logit's (Bakk and Kuha 2018)."""
    model, block, kind = problem.model, problem.block, problem.information
    warn_of_other_rows(model, problem.sample)
    fit = fit_coefficients(model, model.parameters, block)
    first = information_of(model, problem.sample.block)
    second = first.on(block, fit.coefficients)
    inverse, by_tables = _second_step(second, kind)
    through_tables = first.inverse(first.matrix(kind))[:, first.of_tables] @ by_tables
    if kind == "sandwich":
        return fit, problem.variance(second.project(inverse), first.project(through_tables))
    return fit, inverse[second.of_logit] + by_tables.T @ through_tables[first.of_tables]


def three_step(problem: RegressionProblem) -> tuple[CovariateFit, Floats]:
    """Regress the assigned class, with its chances of error as a frozen factor (Vermunt 2010)."""
    model, sample, rank = problem.model, problem.sample, problem.model.rank
    warn_of_other_rows(model, sample)
    assignment, offsets = Assignment(model, sample), np.array([0, rank])
    tables = Parameters.of(np.maximum(assignment.table.T, policy.LEAST_PROBABILITY), 1.0, offsets)
    codes = assignment.classes[None, problem.rows].astype(np.uint16) + 1
    block = Dense(offsets, codes, problem.block.weights, covariates=problem.block.covariates)
    fit = fit_coefficients(model, tables, block)

    # The parameters of that factor are its entries, as `assignment.table` lists them.
    entries = np.eye(rank**2).reshape(rank, rank, -1).transpose(1, 0, 2)
    factor = Derivatives(entries / tables.factors[..., None], np.zeros((rank**2,) * 2), entries)
    third = Information(block, tables, fit.coefficients, lambda _: ([factor], []))
    inverse, by_table = _second_step(third, "observed")
    parts = assignment.influence(by_table.reshape(rank, rank, -1))
    through_table = np.vstack([influence for _, influence in parts])
    return fit, problem.variance(third.project(inverse), through_table)


def _second_step(found: Information, kind: str) -> tuple[Floats, Floats]:
    """Return how the coefficients move with a row's score, and with the frozen parameters."""
    columns, logit = found.logit_columns(kind), found.of_logit
    inverse = np.zeros_like(columns)
    inverse[logit] = found.inverse(columns[logit], logit)
    return inverse, -columns[found.of_tables] @ inverse[logit]


METHODS = {"one-step": one_step, "two-step": two_step, "three-step": three_step}
