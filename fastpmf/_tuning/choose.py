"""Decide every setting that was left to "auto"."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._inputs.align import align
from fastpmf._model.pmf import JointPMF
from fastpmf._plans.chain import last_solver
from fastpmf._plans.monitor import Monitor
from fastpmf._plans.settings import Settings
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import ReadOnly
from fastpmf._solvers import shared_scale
from fastpmf._solvers.problem import Problem
from fastpmf._tables.encoded import Encoded
from fastpmf._tables.observations import unwrap_observations
from fastpmf._tuning import holdout
from fastpmf._tuning.search import FIRST_SMOOTHING, Search, Trial, useful_tolerance

# With this many observed cells per parameter, no prior of a sensible strength matters.
_AMPLE_CELLS = 300
# The search sees a sample of about this many stored cells.
_RANK_SAMPLE_CELLS, _PRIOR_SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 4_000_000, 500_000, 5000
# The final model averages as many fits as these operations per pass and classes allow.
_AVERAGE_WORK, _MOST_CLASSES = 2**27, 4096
_WANTED_AVERAGE, _FEWEST_AVERAGED = (10, 64), 4
_FINAL_PASSES = 150


@dataclass(frozen=True)
class Task:
    """What is known about the data, besides its rows, that bears on the choices."""

    observations: Encoded | None
    validation: Any
    target: Name | None

    @property
    def listed(self) -> bool:
        """Whether the data came as a list of cells, as ratings do."""
        return self.observations is not None and self.observations.listed


@dataclass(frozen=True)
class Choice:
    """The settings, the problem that they are for, and the trials behind them.

    `start` holds the best fits so far if the callback ended the search.
    """

    problem: Problem
    settings: Settings
    trials: tuple[Mapping[str, Any], ...] = ()
    start: Floats | None = None


def choose(problem: Problem, asked: Settings, task: Task, monitor: Monitor) -> Choice:
    """Fill in `asked`, searching on held-out data where the answer is not plain."""
    if not problem.has_rows and (asked.rank is None or task.validation is not None):
        raise InputError(
            "Marginals leave no rows to hold out, so the rank cannot be chosen or validated. "
            "Give it, as in fit(marginals, 5)."
        )
    candidates = [asked.prior or "marginal"]
    searching = _needs_search(problem, asked, task)
    wide = problem
    if task.listed and (asked.prior == "shared" or (searching and asked.rank is None)):
        wide = problem.recode(shared_scale.widen_to_scale(problem.schema))
    open_prior = (
        asked.prior is None and asked.smoothing != 0 and last_solver(problem, asked) == "em"
    )
    if searching and open_prior and shared_scale.looks_like_ratings(wide.schema):
        candidates.append("shared")
    searched = wide if "shared" in candidates else problem
    folds = _folds(searched, asked, task, ratings="shared" in candidates) if searching else []
    if not folds:
        return Choice(searched if asked.prior == "shared" else problem, _defaults(problem, asked))

    search = Search(folds, asked, candidates, monitor)
    best = search.run()
    trials = tuple(_describe(trial, trial is best) for trial in search.trials.values())
    if monitor.stopped:
        return Choice(searched, best.settings, trials, search.fits[0])
    final = searched if best.settings.prior == "shared" else problem
    return Choice(
        final, _for_all_rows(final, asked, best.settings, search.fits_wanted(best)), trials
    )


def _needs_search(problem: Problem, asked: Settings, task: Task) -> bool:
    if asked.rank is None:
        return True
    if asked.smoothing is not None or last_solver(problem, asked) != "em":
        return False
    if isinstance(asked.init, JointPMF):
        return False  # It may have been fitted on the very rows that would be held out.
    n_parameters = asked.rank * (problem.schema.sizes - 1).sum()
    return task.validation is not None or problem.level_counts.sum() < _AMPLE_CELLS * n_parameters


def _defaults(problem: Problem, asked: Settings) -> Settings:
    prior, smoothing = asked.prior or "marginal", asked.smoothing
    if smoothing is None:
        smoothing = FIRST_SMOOTHING[prior] if last_solver(problem, asked) == "em" else 0.0
    rank, n_average = asked.rank or 1, asked.n_average or 1
    return replace(asked, rank=rank, prior=prior, smoothing=smoothing, n_average=n_average)


def _folds(problem: Problem, asked: Settings, task: Task, ratings: bool) -> list[holdout.Fold]:
    rng, rows = np.random.default_rng([asked.seed, 1]), problem.rows
    cells = _RANK_SAMPLE_CELLS if asked.rank is None else _PRIOR_SAMPLE_CELLS
    cells = max(cells, 50 * len(problem.profile))
    size = max(_FEWEST_SAMPLE_ROWS, cells * rows.n_rows // max(rows.n_cells, 1))
    if task.validation is None:
        block = rows.sample(size, rng)
        if ratings and task.listed and task.target is None:
            return holdout.split_cells(problem, block.sparse(), rng)
        return holdout.split_rows(problem, block, task.target, rng)

    held = align(task.validation, problem.schema, "ignore")
    ours, theirs = task.observations, unwrap_observations(task.validation)
    both_encoded = ours is not None and isinstance(theirs, Encoded)
    if ours is not None and both_encoded and (task.listed or len(ours) == len(theirs)):
        given = rows.sample(rows.n_rows, rng)
        placed = holdout.as_cells(given, ours.ids().tolist(), held, theirs.ids().tolist())
        if placed is not None:
            return [
                holdout.require_evidence(holdout.cell_fold(problem, given, placed, task.target))
            ]
    training = problem if rows.n_rows <= size else problem.on(rows.sample(size, rng))
    return [holdout.require_evidence(holdout.row_fold(training, held, task.target))]


def _for_all_rows(problem: Problem, asked: Settings, best: Settings, wanted: float) -> Settings:
    """Average as many fits as are `wanted` and affordable, and stop each where the search did."""
    if asked.rank is not None or last_solver(problem, asked) != "em":
        return best
    rank, n_average = best.rank or 1, best.n_average or 1
    if asked.n_average is None and n_average > 1:
        by_work = _AVERAGE_WORK // problem.rows.pass_work(rank)
        affordable = max(min(by_work, _MOST_CLASSES // rank), _FEWEST_AVERAGED)
        n_average = min(int(np.clip(wanted, *_WANTED_AVERAGE)), affordable)
    return replace(
        best,
        n_average=n_average,
        max_iter=_FINAL_PASSES if asked.max_iter is None else asked.max_iter,
        tol=useful_tolerance(problem, rank) if asked.tol is None else asked.tol,
    )


def _describe(trial: Trial, chosen: bool) -> Mapping[str, Any]:
    tried = {
        name: getattr(trial.settings, name) for name in ("rank", "smoothing", "prior", "n_average")
    }
    return ReadOnly({**tried, "score": float(trial.score), "chosen": chosen})
