"""EM with class weights that depend on covariates (Dayton and Macready 1988)."""

from dataclasses import dataclass

import numpy as np

from fastpmf._analysis.errors.logit import Logit, intercepts, penalty
from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._base.threads import Pool
from fastpmf._fit.plans.plan import Plan, run
from fastpmf._fit.plans.starts import RandomStarts
from fastpmf._model.model import Model, average_of
from fastpmf._parameters import Parameters
from fastpmf._rows import passes
from fastpmf._rows.blocks import Block
from fastpmf._rows.fused import fuse
from fastpmf._rows.rows import Rows
from fastpmf._solvers.em.m_step import MarginalPrior, MStep
from fastpmf._solvers.em.solver import EM
from fastpmf._solvers.iterate import Budget, Solver, iterate
from fastpmf._solvers.problem import Problem

# `iterate` leaps among positive numbers, so coefficients are kept with this added.
_SHIFT = 1000.0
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

    def __init__(self, block: Block, logit: Logit) -> None:
        self.logit = logit
        self._parts = [fuse(block.take(rows)) for rows in logit.parts]
        self._merged, self._places = logit.merged()

    def e_step(self, tables: Parameters, coefficients: Floats) -> tuple[Floats, Floats, float]:
        """Return the levels' expected counts, the rows' weighted posteriors, and the likelihood."""
        return self._e_step(tables, self._merged.log_chances(coefficients))

    def step(self, tables: Parameters, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        """Run each start's E-step, and then the logit's M-step.

        Return the levels' counts, the new coefficients, and the penalised likelihoods of the old.
        """
        counts, totals = np.empty_like(tables.array), -penalty(coefficients)
        moved, size = np.empty_like(coefficients), max(1, _BATCH_ROWS // len(self._merged.terms))
        for first in range(0, tables.n_starts, size):
            batch, classes = slice(first, first + size), []
            for start, priors in enumerate(self._merged.log_chances(coefficients[batch]), first):
                counts[start], posterior, total = self._e_step(tables[start], priors)
                totals[start] += total
                classes.append(self._by_merged_row(posterior))
            moved[batch] = self._merged.improve(coefficients[batch], np.array(classes))
        return counts, moved, totals

    def _e_step(self, tables: Parameters, log_priors: Floats) -> tuple[Floats, Floats, float]:
        counts, total = np.zeros_like(tables.array), 0.0
        posterior = np.empty((len(self.logit.terms), tables.rank))
        if self._places is not None:
            log_priors = log_priors.take(self._places, axis=0)
        for rows, fused in zip(self.logit.parts, self._parts, strict=True):
            found, posterior[rows], part = passes.with_row_priors(fused, tables, log_priors[rows])
            counts += found.array
            total += part
        return counts, posterior, total

    def _by_merged_row(self, posterior: Floats) -> Floats:
        if self._places is None:
            return posterior
        return np.array([np.bincount(self._places, column) for column in posterior.T], float).T


class _Frozen(Solver):
    """Fits the logit alone. A point is its coefficients, and the tables stay as they are."""

    def __init__(self, rows: _Rows, tables: Parameters) -> None:
        self._rows, self._tables = rows, tables

    def to_parameters(self, counts: Parameters) -> Parameters:
        return counts.copy()

    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        _, moved, totals = self._rows.step(self._tables.as_start(), points.array - _SHIFT)
        return -totals, points.like(moved + _SHIFT)


class _Together(Solver):
    """Fits the tables and the logit. A point is EM's, with the coefficients below it."""

    def __init__(self, problem: Problem, rows: _Rows, smoothing: float) -> None:
        self._em = EM(problem, MStep(MarginalPrior(smoothing) if smoothing else None))
        self._shapes, self._rows, self._logit = problem.shapes, rows, rows.logit

    def split(self, points: Parameters) -> tuple[Parameters, Floats]:
        """Return EM's part of some points, and their coefficients."""
        tables, coefficients = np.split(points.array, [-self._logit.terms.shape[1]], axis=1)
        return points.like(np.ascontiguousarray(tables)), coefficients - _SHIFT

    def join(self, tables: Parameters, coefficients: Floats) -> Parameters:
        """Undo `split`. The logit stands in for the class weights, which are kept equal."""
        tables.weights[:] = 1 / tables.rank
        return tables.like(np.concatenate([tables.array, coefficients + _SHIFT], axis=1))

    def to_parameters(self, counts: Parameters) -> Parameters:
        tables, coefficients = self.split(counts)
        return self.join(self._em.to_parameters(tables), coefficients)

    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        own, coefficients = self.split(points)
        tables = self._shapes.tables(own)
        found, moved, totals = self._rows.step(tables, coefficients)
        objectives, counts = self._em.after_e_step(own, tables, own.like(found), totals, numbers)
        return objectives, self.join(counts, moved)


def fit_coefficients(model: Model, tables: Parameters, block: Block, logit: Logit) -> CovariateFit:
    """Fit the logit, with the model's `tables` frozen."""
    rows, first = _Rows(block, logit), intercepts(model.weights, logit.terms.shape[1])
    found = iterate(
        _Frozen(rows, tables), tables.like(first[None] + _SHIFT), Budget(*policy.COVARIATE_BUDGET)
    )
    coefficients = found.parameters.array[0] - _SHIFT
    return CovariateFit(model, coefficients, rows.e_step(tables, coefficients)[2], found.converged)


def fit_together(
    model: Model, block: Block, logit: Logit, smoothing: float, n_init: int = 1, seed: int = 0
) -> CovariateFit:
    """Fit the tables and the logit, from `model` and from `n_init - 1` random starts.

    The classes of the result are in order of falling size.
    """
    pool = Pool(1)
    problem = Problem(Rows.in_memory(model.schema, block, pool), pool)
    rows, shapes = _Rows(block, logit), problem.shapes
    solver = _Together(problem, rows, smoothing)
    starts = run(Plan((RandomStarts(model.rank, n_init),), seed), problem).parameters
    near = model.parameters.mixed_with(problem.independent(model.rank), policy.BOOTSTRAP_MIX)
    starts.array[0] = shapes.points(near).array
    first = np.array([intercepts(weights, logit.terms.shape[1]) for weights in starts.weights])
    best = iterate(solver, solver.join(starts, first), Budget(*policy.COVARIATE_STARTS_BUDGET))
    found = iterate(solver, best.parameters[:1], Budget(*policy.COVARIATE_BUDGET))

    points, (coefficients,) = solver.split(found.parameters)
    _, posterior, total = rows.e_step(shapes.tables(points)[0], coefficients)
    points.weights[:] = posterior.sum(axis=0) / posterior.sum()
    order = np.argsort(-points.weights[0], kind="stable")
    fitted = average_of(model.schema, shapes.probabilities(points), points)
    log_likelihood = total - shapes.log_scale(problem.level_counts)
    coefficients = coefficients[:, order] - coefficients[:, order[:1]]
    return CovariateFit(fitted, coefficients, log_likelihood, found.converged)
