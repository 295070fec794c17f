"""Climb through ranks, priors and averaging, scoring each candidate on held-out data."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._plans.chain import Chain, average, last_solver
from fastpmf._plans.monitor import Monitor
from fastpmf._plans.settings import Settings
from fastpmf._solvers.problem import Problem
from fastpmf._tuning.holdout import Fold

FIRST_SMOOTHING = {"marginal": 1.0, "shared": 30.0}

_SMOOTHINGS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
_EM_RANKS = (2, 4, 8, 16, 32, 64, 128, 256, 512)
_MARGINAL_RANKS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
# A move must gain this share of all that was gained over one class, and this many nats in total.
_WORTH, _NOISE = 0.002, 0.5
# The shared prior assumes more, so it must gain more nats than that.
_PRIOR_NOISE = 3.0
# Averaging may leave about this share of the gain unclaimed.
_LEFT_OVER = 0.004
_PATIENCE = 2
_SEARCH_AVERAGE, _SEARCH_PASSES = 4, 45
# The most operations in one pass of one fit, which bounds the rank on large data.
_MOST_WORK = 2**24
_THREAD_WORK = 2**16
# A fit has settled when three passes gain this many nats per parameter, or this share of the total.
_SETTLED_NATS, _SETTLED_SHARE = 0.003, 3e-4


@dataclass(frozen=True)
class Trial:
    """A candidate, and the mean held-out log-likelihood of its average and of its fits alone."""

    settings: Settings
    score: float
    alone: float


class _StoppedError(Exception):
    """The callback ended the search."""


def useful_tolerance(problem: Problem, rank: int) -> float:
    """Find the tolerance below which a gain is lost in the sampling noise of the parameters."""
    entropy = max(-(problem.level_counts * np.log(problem.profile)).sum(), 1e-100)
    n_parameters = rank * (problem.schema.sizes - 1).sum()
    return float(f"{np.clip(_SETTLED_NATS * n_parameters / entropy, 1e-9, _SETTLED_SHARE):.1e}")


class Search:
    """Tries values for whatever `asked` leaves open, and remembers every trial.

    `leader` is the trial with the highest score so far, and `fits` are its fits on each fold.
    """

    leader: Trial
    fits: list[Floats]

    def __init__(
        self, folds: list[Fold], asked: Settings, priors: list[str], monitor: Monitor
    ) -> None:
        self._folds, self._asked, self._priors = folds, asked, priors
        self._problem = folds[0].problem
        self._uses_em = last_solver(self._problem, asked) == "em"
        self._watch = monitor.watch("search", self._problem.schema)
        self._weight = sum(fold.weight for fold in folds)
        self._baseline = np.inf
        self.trials: dict[tuple[object, ...], Trial] = {}

    def run(self) -> Trial:
        """Return the chosen trial, or the leader if the callback ends the search."""
        with suppress(_StoppedError):
            return self._choose_rank() if self._asked.rank is None else self._choose_prior()
        return self.leader

    def fits_wanted(self, trial: Trial) -> float:
        """Estimate how many fits to average, from how much a few of them gained over one."""
        gain = trial.score - self._baseline
        return (trial.score - trial.alone) / (_LEFT_OVER * gain) if gain > 0 else 0.0

    def _choose_rank(self) -> Trial:
        asked = self._asked
        best = self._try(self._first(replace(asked, rank=1, n_average=1), self._priors[0]))
        self._baseline = best.score
        averaged = replace(
            asked, n_average=asked.n_average or (_SEARCH_AVERAGE if self._uses_em else 1)
        )
        for prior in self._priors:
            trial = self._grow(self._first(replace(averaged, rank=1), prior), None)
            while trial and (tuned := self._tune(trial.settings)) is not trial:
                trial = self._grow(tuned.settings, tuned)
            best = self._challenge(best, trial or best)
        if asked.n_average is None and best.settings.n_average != 1:
            single = Trial(replace(best.settings, n_average=1), best.alone, best.alone)
            self.trials[_key(single.settings)] = single
            # Fits that agree gain nothing from being averaged.
            if best.score - single.score <= _WORTH / 4 * (best.score - self._baseline):
                return single
        return best

    def _choose_prior(self) -> Trial:
        """Tune the prior from one fit per fold, so that luck with starts does not blur it."""
        asked = replace(self._asked, n_average=self._asked.n_average or 1)
        self._try(self._first(asked, self._priors[0]))
        starts = self.fits
        return reduce(
            self._challenge, [self._tune(self._first(asked, p), starts) for p in self._priors]
        )

    def _first(self, settings: Settings, prior: str) -> Settings:
        chosen = FIRST_SMOOTHING[prior] if self._asked.smoothing is None else self._asked.smoothing
        return replace(settings, prior=prior, smoothing=chosen)

    def _grow(self, settings: Settings, best: Trial | None) -> Trial | None:
        """Raise the rank until it stops paying."""
        rows, misses = self._problem.rows, 0
        for rank in _EM_RANKS if self._uses_em else _MARGINAL_RANKS:
            if rank <= (settings.rank or 1):
                continue
            if (
                misses == _PATIENCE
                or rank > rows.n_rows
                or (rank > 16 and rows.pass_work(rank) > _MOST_WORK)
            ):
                break
            try:
                trial = self._try(replace(settings, rank=rank))
            except InputError:
                break  # The method cannot give this many classes, or they need too much memory.
            best = self._challenge(best or trial, trial)
            misses = 0 if best is trial else misses + 1
        return best

    def _tune(self, settings: Settings, starts: list[Floats] | None = None) -> Trial:
        """Walk along the strengths of the prior while that pays."""
        first = best = self._try(settings, starts)
        if self._asked.smoothing is not None:
            return best
        place = _SMOOTHINGS.index(settings.smoothing or 0)
        for strengths in _SMOOTHINGS[place + 1 :], _SMOOTHINGS[:place][::-1]:
            for strength in strengths:
                trial = self._try(replace(settings, smoothing=strength), starts)
                best = self._challenge(best, trial)
                if best is not trial:
                    break
            if best is not first:
                break
        return best

    def _challenge(self, best: Trial, trial: Trial) -> Trial:
        """Prefer `trial` only for a gain that is neither a flat stretch nor noise."""
        margin = max(_WORTH * (best.score - self._baseline), _NOISE / self._weight)
        if trial.settings.prior != best.settings.prior:
            margin = max(margin, _PRIOR_NOISE / self._weight)
        return trial if trial.score - best.score > margin else best

    def _try(self, settings: Settings, starts: list[Floats] | None = None) -> Trial:
        if _key(settings) in self.trials:
            return self.trials[_key(settings)]

        def on_fold(number: int) -> tuple[Floats, float, float]:
            fold = self._folds[number]
            quick = replace(
                settings,
                n_init=1 if self._asked.rank is None else 2,
                max_iter=_SEARCH_PASSES,
                tol=useful_tolerance(fold.problem, settings.rank or 1) if self._uses_em else None,
                seed=settings.seed + number + 1,
            )
            fits = Chain(fold.problem, quick).run(starts[number].copy() if starts else None).params
            together = fold.score(average(fits))
            return (
                fits,
                together,
                together if len(fits) == 1 else sum(map(fold.score, fits)) / len(fits),
            )

        # Threads only slow down passes so short that Python is most of their time.
        heavy = (
            self._problem.rows.pass_work(settings.rank or 1) * (settings.n_average or 1)
            > _THREAD_WORK
        )
        results = (self._problem.pool.map if heavy else map)(on_fold, range(len(self._folds)))
        fits, together, alone = zip(*results, strict=True)
        trial = Trial(settings, sum(together) / self._weight, sum(alone) / self._weight)
        if not self.trials or trial.score > self.leader.score:
            self.leader, self.fits = trial, list(fits)
        self.trials[_key(settings)] = trial
        if self._watch and self._watch(len(self.trials), -self.leader.score, average(self.fits[0])):
            raise _StoppedError
        return trial


def _key(settings: Settings) -> tuple[object, ...]:
    return settings.rank, settings.smoothing, settings.prior, settings.n_average
