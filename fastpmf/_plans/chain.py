"""Run the chain of solvers for settings whose rank and prior are decided."""

from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats, check_memory
from fastpmf._base.errors import InputError
from fastpmf._kernels.simplex import normalise
from fastpmf._model.pmf import JointPMF
from fastpmf._plans import starts
from fastpmf._plans.monitor import Monitor
from fastpmf._plans.settings import Settings
from fastpmf._solvers import spa
from fastpmf._solvers.cnmf import CoupledNMF
from fastpmf._solvers.ctd import CoupledTensors
from fastpmf._solvers.em import EM
from fastpmf._solvers.iterate import Budget, Run, Step, iterate
from fastpmf._solvers.problem import Problem
from fastpmf._solvers.shared_scale import SharedScale

_BUDGETS = {"em": Budget(5000, 1e-9), "cnmf": Budget(2000, 1e-7), "ctd": Budget(500, 1e-6)}
_PAIRS_START = Budget(60, 1e-4)
_SAMPLE_START = Budget(120, 1e-6, finalists=2)
_PAIRS_LIFT, _SAMPLE_LIFT = 0.02, 1e-3
_TILT_PASSES = 6
_LEAST = 1e-12
_STREAM = 0x5EED

# The automatic number of starts is what fits into this many operations per pass.
_STARTS_WORK = 2**21
_FEWEST_STARTS, _MOST_STARTS, _FINALISTS = 4, 96, 4
_MANY_STARTS, _TINY_CELLS = 16, 2000
# Starts compete on this many rows when there are over twice as many.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLASS = 16_000, 400


def last_solver(problem: Problem, settings: Settings) -> str:
    """Name the solver that ends the chain."""
    if settings.method != "auto":
        return settings.method
    return "em" if problem.has_rows else "cnmf"


def average(fits: Floats) -> Floats:
    """Return the one model whose classes are those of all the fits."""
    params = np.hstack(list(fits))
    params[-1] /= len(fits)
    return params


class Chain:
    """One fit, from its starts to its last solver."""

    def __init__(
        self, problem: Problem, settings: Settings, monitor: Monitor | None = None
    ) -> None:
        self._problem, self._settings, self._monitor = problem, settings, monitor or Monitor()
        self._rank, self._n_average = settings.rank or 1, settings.n_average or 1
        self._solver = last_solver(problem, settings)
        # A stream of our own, or a simulation that drew its truth from the same seed would
        # find that very truth as its random start.
        self._rng = np.random.default_rng([settings.seed, _STREAM])

    def run(self, given: Floats | None = None) -> Run:
        """Return the best `n_average` fits, from the `given` starts or else from its own."""
        problem, settings = self._problem, self._settings
        if self._solver in ("spa", "cnmf") and not problem.pairs.available.any():
            raise InputError(
                "No two variables are observed together, so there are no pairs. Use EM."
            )
        if self._solver == "spa":
            run = self._spa()
        else:
            default = _BUDGETS[self._solver]
            budget = Budget(
                default.max_iter if settings.max_iter is None else settings.max_iter,
                default.tol if settings.tol is None else settings.tol,
                max(_FINALISTS, self._n_average) if settings.n_init is None else None,
            )
            run = self._solve(self._solver, self._starts() if given is None else given, budget)
        fits = run.params[: self._n_average]
        return replace(run, params=fits if self._solver == "em" else self._smooth(fits))

    def _solve(self, solver: str, points: Floats, budget: Budget, stage: str | None = None) -> Run:
        problem, settings = self._problem, self._settings
        step: Step
        if solver == "em":
            step, points = self._em(points)
        elif solver == "cnmf":
            weighting = settings.pair_weights or (
                "equal" if settings.method == "cnmf" else "counts"
            )
            cyclic = settings.blocks == "cyclic"
            step = CoupledNMF(
                problem.pairs, problem.pool, cyclic=cyclic, by_counts=weighting == "counts"
            )
        else:
            triples = problem.triples(settings.max_triples, settings.seed)
            step = CoupledTensors(triples, problem.schema.offsets, problem.pool)
            used = np.isin(np.arange(len(problem.schema)), list(triples))
            unused = np.flatnonzero(np.repeat(~used, problem.schema.sizes))
            points[:, unused] = problem.profile[unused, None]
        budget = replace(budget, max_iter=0) if self._monitor.stopped else budget
        watch = self._monitor.watch(stage or solver, problem.schema)
        return iterate(step, points, problem.schema.offsets, budget, watch)

    def _em(self, points: Floats) -> tuple[EM, Floats]:
        """Build the EM step. A shared prior is learnt first, and then held while EM converges."""
        problem, smoothing = self._problem, self._settings.smoothing
        if not smoothing:
            return EM(problem.rows), points
        if self._settings.prior != "shared":
            prior = np.tile(smoothing * problem.pseudo_row[:, None], (1, 1, points.shape[2]))
            return EM(problem.rows, prior), points
        scale, n_passes = SharedScale(problem), 1 if self._monitor.stopped else _TILT_PASSES
        prior, points = scale.learn(points, smoothing, n_passes)
        return EM(problem.rows, prior), points

    def _spa(self) -> Run:
        problem, rank = self._problem, self._rank
        splits = starts.spa_splits(problem, self._settings, self._rng)
        most = max(spa.most_classes(problem.pairs, split) for split in splits)
        if rank > most:
            raise InputError(
                f"SPA can find at most {most} classes here, the rank of the pairs across its "
                f"split, but rank is {rank}. Lower it, or use method='cnmf' or 'em'."
            )
        found, divergence = starts.best_spa(problem, splits, rank)
        # Pairs of too low a rank leave the remaining classes empty.
        empty = np.tile(np.append(problem.profile, 0)[:, None], rank - found.shape[1])
        params, objective = np.hstack([found, empty]), np.array([divergence])
        if watch := self._monitor.watch("spa", problem.schema):
            watch(1, divergence, params)
        return Run(params[None], objective, objective, 1, converged=True)

    def _starts(self) -> Floats:
        problem, settings, rank = self._problem, self._settings, self._rank
        automatic = settings.init == "auto" and settings.n_init is None and self._n_average == 1
        if automatic and self._solver == "em" and rank > 1:
            size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLASS * rank, 4 * len(problem.profile))
            if problem.rows.n_rows > 2 * size:
                return self._best_on_sample(size)

        count = max(
            settings.n_init or (self._affordable_starts() if automatic else 1), self._n_average
        )
        check_memory(
            80 * count * (len(problem.profile) + 1) * rank,
            f"{count:,} starts of rank {rank:,} on {len(problem.profile):,} levels",
            "Lower rank, n_init or n_average.",
        )
        points = starts.random_starts(problem, rank, count, self._rng)
        if settings.prior == "shared":
            SharedScale(problem).lean(points, self._rng)
        if isinstance(settings.init, JointPMF):
            points[0] = starts.given_start(problem, settings.init)
        elif settings.init == "spa" or (settings.init == "auto" and self._pairs_pay(count)):
            points[0] = starts.spa_start(problem, settings, rank, self._rng)
            if settings.method == "auto" and self._solver == "em" and problem.pairs.available.any():
                refined = self._solve("cnmf", points[:1], _PAIRS_START, "starts").params[0]
                points[0] = (1 - _PAIRS_LIFT) * refined + _PAIRS_LIFT * points[0]
        return points

    def _best_on_sample(self, size: int) -> Floats:
        problem = self._problem
        sample = problem.on(problem.rows.sample(size, self._rng))
        chain = Chain(sample, self._settings, self._monitor)
        best = chain._solve("em", chain._starts(), _SAMPLE_START, "starts").params[:1]
        # The sample may lack a rare level, which would then be impossible for good.
        return starts.lift(problem, best, _SAMPLE_LIFT)

    def _affordable_starts(self) -> int:
        if self._rank == 1:
            return 1
        affordable = (
            _STARTS_WORK // self._problem.rows.pass_work(self._rank) if self._solver == "em" else 0
        )
        return int(np.clip(affordable, _FEWEST_STARTS, _MOST_STARTS))

    def _pairs_pay(self, n_starts: int) -> bool:
        """Tell whether a start from the pairs costs no more than the fit that follows it."""
        if self._rank == 1 or self._n_average > 1:
            return False
        if self._solver != "em":
            return self._solver == "cnmf" or len(self._problem.profile) <= 2000
        rows, n_levels = self._problem.rows, len(self._problem.profile)
        if n_starts >= _MANY_STARTS and rows.pass_cells < _TINY_CELLS:
            return False  # Python's overhead alone would double the time.
        return n_levels <= 4000 and n_levels**2 <= 2**14 + 2 * rows.pass_cells * n_starts

    def _smooth(self, fits: Floats) -> Floats:
        """Add pseudo-rows to the counts that a fit to marginals implies, as an M-step would."""
        problem = self._problem
        if problem.exact:
            return fits
        # Least squares leaves exact zeros, which would call rows of the sample impossible.
        smoothed = np.maximum(fits, _LEAST)
        if smoothing := self._settings.smoothing:
            smoothed[:, :-1] *= problem.variable_sums(problem.level_counts)[:, None] * fits[:, -1:]
            smoothed[:, :-1] += smoothing * problem.profile[:, None]
        normalise(smoothed, problem.schema.offsets)
        return smoothed
