"""Expectation maximisation (Dempster, Laird and Rubin 1977), with an M-step made of parts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._kernels.prior import add_prior
from fastpmf._parameters import Parameters
from fastpmf._parts.part import Part
from fastpmf._rows.rows import Rows
from fastpmf._solvers.em.m_step import MStep
from fastpmf._solvers.iterate import Solver
from fastpmf._solvers.problem import Problem


class EM(Solver):
    """Minimises `-log_likelihood - sum(pseudo_counts * log(parameters))`.

    With `single`, the E-step runs in single precision.
    """

    def __init__(self, problem: Problem, m_step: MStep, single: bool = False) -> None:
        self._single = single
        if single:
            self.rounding = policy.SINGLE_ROUNDING
        self._problem, self._rows, self._shapes = problem, problem.rows, problem.shapes
        self._constraints = (problem.shapes.constrain, *m_step.constraints)
        self._pseudo_counts: Parameters | None = None
        self._estimates_left = 0
        if m_step.prior is not None:
            self.n_learning_passes = m_step.prior.n_learning_passes
            self._estimate_prior = m_step.prior.estimator(problem)
            self._estimates_left = max(1, self.n_learning_passes)

    def begin(self, starts: Parameters) -> Parameters:
        return self.to_parameters(self._shapes.with_parts(starts))

    def collapsed(self, points: Parameters) -> Mask:
        return self._shapes.collapsed(points)

    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        """Run the E-step, and add the prior to its counts."""
        return self.step_on(self._rows, points, numbers)

    def step_on(self, rows: Rows, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        """Do as `step` does, with some of the rows standing for all."""
        tables = self._shapes.tables(points)
        counts, log_likelihoods = rows.expected_counts(tables, numbers, self._single)
        if rows is not self._rows:
            for block in counts.array, *counts.signed.values():
                block *= self._rows.total_weight / rows.total_weight
        return self.after_e_step(points, tables, counts, log_likelihoods, numbers)

    def after_e_step(
        self,
        points: Parameters,
        tables: Parameters,
        counts: Parameters,
        log_likelihoods: Floats,
        numbers: Ints,
    ) -> tuple[Floats, Parameters]:
        """Add the prior to what an E-step with `tables` gave, and pass the counts to the shapes."""
        if self._estimates_left:
            self._pseudo_counts = self._estimate_prior(counts)
            self._shapes.clear_members(self._pseudo_counts)
            self._estimates_left -= 1
        objectives, prior = -log_likelihoods, self._pseudo_counts
        if prior is not None:
            arrays = numbers, tables.array, counts.array, objectives
            self._in_batches(partial(add_prior, prior.array), counts, *arrays)
            if self._shapes.parts:
                objectives += self._add_to_parts(prior, points, counts, numbers)
        self._shapes.gather(points, tables, counts)
        return objectives, counts

    def _add_to_parts(
        self, prior: Parameters, points: Parameters, counts: Parameters, numbers: Ints
    ) -> Floats:
        """Add the prior to the parts' counts, and return its share of the objectives."""
        objectives, smoothing = np.zeros(len(numbers)), prior.weights[0, 0]
        for part in self._shapes.parts:
            point, own = points.signed[part], counts.signed[part]
            if (given := prior.signed.get(part)) is not None:
                objectives += part.add_rows(point, own, given[numbers % len(given)])
            else:
                overall = partial(self._overall, part, numbers)
                objectives += part.add_prior(point, own, smoothing, overall)
        return objectives

    def _overall(self, part: Part, numbers: Ints) -> Floats:
        return self._problem.overall_blocks[part][numbers % self._problem.n_sets]

    def to_parameters(self, counts: Parameters) -> Parameters:
        """Run the rest of the M-step."""
        points = counts.map(np.empty_like)
        self._in_batches(self._maximise, counts, counts, points)
        return points

    def _maximise(self, counts: Parameters, points: Parameters) -> None:
        points[:] = counts
        for constrain in self._constraints:
            constrain(points)
        points.normalise()

    def _in_batches(self, work: Callable[..., None], starts: Parameters, *arguments: Any) -> None:
        """Call `work` on threads, with some starts' part of each argument."""
        if starts.array.size <= policy.M_STEP_TASK:
            work(*arguments)
            return
        size = policy.M_STEP_TASK // starts.array[0].size
        self._rows.pool.for_starts(
            lambda batch: work(*(argument[batch] for argument in arguments)), starts.n_starts, size
        )
