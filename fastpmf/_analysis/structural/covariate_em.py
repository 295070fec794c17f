"""EM with class weights that depend on covariates (Dayton and Macready 1988)."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastpmf._analysis.errors.logit import Logit, intercepts, penalty
from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._base.threads import Pool
from fastpmf._fit.plans.plan import Context, Plan, run
from fastpmf._fit.plans.stages import Iterate, KeepBest
from fastpmf._fit.plans.starts import GivenStarts, RandomStarts
from fastpmf._fit.settings import prior_of
from fastpmf._model.model import Model, average_of
from fastpmf._parameters import Parameters, Signed
from fastpmf._rows import passes
from fastpmf._rows.blocks import Block
from fastpmf._solvers.em.m_step import MarginalPrior, MStep
from fastpmf._solvers.em.solver import EM
from fastpmf._solvers.iterate import Budget, Run
from fastpmf._solvers.problem import Problem

_COEFFICIENTS = Signed("coefficients")
# Rows of the logit, over all starts, that take their Newton step together.
_BATCH_ROWS = 2**14


@dataclass(frozen=True, eq=False)
class CovariateFit:
    """A logit's coefficients, the model that goes with them, and how their fit ended."""

    model: Model
    coefficients: Floats
    log_likelihood: float
    converged: bool


class _Rows:
    """Rows that are ready for the E-step, each with its covariates. None is merged with another."""

    def __init__(self, block: Block, logit: Logit, like: Parameters) -> None:
        self.logit = logit
        self._parts = [passes.prepare(block.take(rows), like) for rows in logit.parts]
        self._merged, self._places = logit.merged()

    def e_step(self, tables: Parameters, coefficients: Floats) -> tuple[Parameters, Floats, float]:
        """Return the expected counts, the rows' weighted posteriors, and the likelihood."""
        return self._e_step(tables, self._merged.log_chances(coefficients))

    def step(self, tables: Parameters) -> tuple[Parameters, Floats]:
        """Run each start's E-step, and then the logit's M-step.

        Return the counts with the new coefficients, and the penalised likelihoods of the old.
        """
        coefficients = tables.signed[_COEFFICIENTS]
        counts, totals = tables.map(np.empty_like), -penalty(coefficients)
        size = max(1, _BATCH_ROWS // len(self._merged.terms))
        for first in range(0, tables.n_starts, size):
            batch, classes = slice(first, first + size), []
            for start, priors in enumerate(self._merged.log_chances(coefficients[batch]), first):
                counts[start], posterior, total = self._e_step(tables[start], priors)
                totals[start] += total
                classes.append(self._by_merged_row(posterior))
            moved = self._merged.improve(coefficients[batch], np.array(classes))
            counts.signed[_COEFFICIENTS][batch] = moved
        return counts, totals

    def _e_step(self, tables: Parameters, log_priors: Floats) -> tuple[Parameters, Floats, float]:
        if self._places is not None:
            log_priors = log_priors.take(self._places, axis=0)
        parts = zip(self.logit.parts, self._parts, strict=True)
        found = (passes.with_row_priors(each, tables, log_priors[rows]) for rows, each in parts)
        (counts, *others), posteriors, totals = zip(*found, strict=True)
        for other in others:
            counts = counts.copy()
            counts.add(other)
        return counts, np.concatenate(posteriors), sum(totals)

    def _by_merged_row(self, posterior: Floats) -> Floats:
        if self._places is None:
            return posterior
        return np.array([np.bincount(self._places, column) for column in posterior.T], float).T


class _CovariateEM(EM):
    """Fits the tables and the coefficients, which stand in for the class weights."""

    def __init__(self, rows: _Rows, prior: MarginalPrior, problem: Problem) -> None:
        super().__init__(problem, MStep(prior if prior.smoothing else None, (_equal_weights,)))
        self._with_covariates = rows

    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        tables = self._shapes.tables(points)
        counts, totals = self._with_covariates.step(tables)
        return self.after_e_step(points, tables, counts, totals, numbers)


def _equal_weights(counts: Parameters) -> None:
    counts.weights[:] = 1


def _with_intercepts(starts: Parameters, weights: Floats, logit: Logit) -> Parameters:
    """Add the coefficients that give every row each start's class `weights`."""
    first = np.array([intercepts(each, logit.terms.shape[1]) for each in weights])
    return starts.with_signed({**starts.signed, _COEFFICIENTS: first})


def fit_with_logit(
    model: Model, block: Block, logit: Logit, smoothing: float, n_init: int = 1, seed: int = 0
) -> CovariateFit:
    """Fit the tables and the logit, from `model` and from `n_init - 1` random starts.

    The classes of the result are in order of falling size.
    """
    problem = Problem.in_memory(model.schema, block, Pool(1))
    rows, shapes = _Rows(block, logit, model.parameters), problem.shapes
    solver = partial(_CovariateEM, rows, replace(prior_of(model), smoothing=smoothing))

    def add_intercepts(context: Context, before: Run) -> Run:
        return Run(_with_intercepts(before.parameters, before.parameters.weights, logit))

    stages = (
        RandomStarts(model.rank, n_init),
        GivenStarts(shapes.points(problem.near(model.parameters)).as_start()),
        add_intercepts,
        Iterate("starts", solver, Budget(*policy.COVARIATE_STARTS_BUDGET)),
        KeepBest(1),
        Iterate("em", solver, Budget(*policy.COVARIATE_BUDGET)),
    )
    found = run(Plan(stages, seed), problem)
    blocks = dict(found.parameters.signed)
    (coefficients,), points = blocks.pop(_COEFFICIENTS), found.parameters.with_signed(blocks)
    _, posterior, total = rows.e_step(shapes.tables(points)[0], coefficients)
    points.weights[:] = posterior.sum(axis=0) / posterior.sum()
    order = np.argsort(-points.weights[0], kind="stable")
    fitted = average_of(model.schema, shapes.probabilities(points))
    coefficients = coefficients[:, order] - coefficients[:, order[:1]]
    return CovariateFit(fitted, coefficients, total, found.converged)
