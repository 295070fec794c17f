"""The one loop of every iterative solver: acceleration, stopping and the choice among starts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._kernels.simplex import CYCLE, extrapolate
from fastpmf._parameters import Parameters

if TYPE_CHECKING:
    from fastpmf._solvers.em.small_loop import Runs
    from fastpmf._solvers.finish.descent import Descent

# Called with the pass, the best objective and its parameters; true stops the loop.
Watch: TypeAlias = Callable[[int, float, Parameters], bool]

# A rise of this many times the solver's rounding is a step uphill.
_UPHILL = 1e4
# The share of the objective by which two equal optima may differ.
SAME_OPTIMUM = 1e-6


class Solver(ABC):
    """What `iterate` needs of a method: a step that gives counts, and a way to make them a point.

    Extrapolation is among counts, which only have to be positive, and signed blocks, which say
    what they allow. Each point that is tried has come out of `to_parameters`, and so has whatever
    form the solver requires.
    """

    # Passes at the start in which the objective itself still changes, as a prior is learnt.
    n_learning_passes = 0
    # The share of the objective that rounding may add to it.
    rounding = 1e-13

    def begin(self, starts: Parameters) -> Parameters:
        """Return the first points."""
        return self.to_parameters(starts)

    @abstractmethod
    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        """Make one pass over the data, for the starts that have these `numbers`.

        Return their objectives, and counts whose points are no worse.
        """

    def to_parameters(self, counts: Parameters) -> Parameters:
        """Turn any counts into valid parameters, in a new array."""
        points = counts.copy()
        points.normalise()
        return points

    def collapsed(self, points: Parameters) -> Mask:
        """Mark the starts whose objective is low only because a class has no spread."""
        return np.zeros(points.n_starts, bool)


@dataclass(frozen=True)
class Budget:
    """When to stop. With `finalists`, the worse half of the starts is dropped again and again."""

    max_iter: int
    tol: float
    finalists: int | None = None
    # A start has also converged once three passes gain less than this.
    nats: float = 0.0


@dataclass(frozen=True)
class Run:
    """Where the starts are, best first if they have been scored, and how the best got there."""

    parameters: Parameters
    objectives: Floats = field(default_factory=lambda: np.empty(0))
    trace: Floats = field(default_factory=lambda: np.empty(0))
    n_iter: int = 0
    converged: bool = False
    # Each start's place before they were sorted.
    numbers: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    # The share of the starts that ended with a collapsed class.
    collapsed_share: float = 0.0
    # The finish that moved them, from which a later one goes on.
    finisher: "Descent | None" = None
    # In a batch, each table's own course, of which the fields above say nothing.
    tables: "Runs | None" = None

    @property
    def n_best(self) -> int:
        """The number of starts that ended as well as the best."""
        best, *others = self.objectives.tolist()
        return 1 + sum(math.isclose(other, best, rel_tol=SAME_OPTIMUM) for other in others)


class _Descent:
    """The starts that are still moving, by SQUAREM (Varadhan and Roland 2008)."""

    def __init__(self, solver: Solver, starts: Parameters) -> None:
        self._solver = solver
        self.numbers = np.arange(starts.n_starts)
        self.points = solver.begin(starts)
        # The counts that gave the last points, those that gave these, and those that these give.
        self._before = self._now = self.points
        self.objectives, self._after = solver.step(self.points, self.numbers)
        # The objectives that the last plain step reached, and those that were kept.
        self._stepped = self._kept = self.objectives
        self._reach = np.full(starts.n_starts, policy.FIRST_REACH)

    def step_unchecked(self) -> None:
        """Take a plain step, whatever it does to the objective."""
        self.points = self._solver.to_parameters(self._after)
        self.objectives, self._after = self._solver.step(self.points, self.numbers)

    def step(self) -> None:
        """Try a plain step."""
        self._stepped, self._kept = self._try(self._after), self.objectives

    def stalled(self) -> Mask:
        """Mark the starts whose last plain step went uphill, as a sound solver's never does."""
        slack = _UPHILL * self._solver.rounding * (1 + np.abs(self._kept))
        return np.asarray(~(self._stepped <= self._kept + slack))

    def step_further(self) -> None:
        """Try a longer step along the last two."""
        counts = _extrapolated((self._before, self._now, self._after), self._reach)
        moved = self._try(counts) == self.objectives
        longer = np.minimum(2 * self._reach, policy.MOST_REACH)
        shorter = np.maximum(self._reach / 4, policy.LEAST_REACH)
        self._reach = np.where(moved, longer, shorter)

    def keep(self, kept: Mask) -> None:
        """Stop moving the other starts."""
        self.numbers, self.objectives = self.numbers[kept], self.objectives[kept]
        self.points, self._now, self._after = self.points[kept], self._now[kept], self._after[kept]
        self._reach = self._reach[kept]

    def _try(self, counts: Parameters) -> Floats:
        """Move the starts that `counts` make no worse. Return every objective that was tried."""
        points = self._solver.to_parameters(counts)
        tried, after = self._solver.step(points, self.numbers)
        objectives = tried
        # Most steps gain, which is the cheaper thing to check.
        if np.count_nonzero(tried <= self.objectives) < len(tried):
            slack = self._solver.rounding * np.abs(self.objectives)
            failed = np.flatnonzero(~(tried <= self.objectives + slack))
            objectives, counts = tried.copy(), counts.copy()
            objectives[failed] = self.objectives[failed]
            for new, old in (points, self.points), (counts, self._now), (after, self._after):
                new[failed] = old[failed]
        self._before, self._now, self._after = self._now, counts, after
        self.points, self.objectives = points, objectives
        return tried


def _extrapolated(path: tuple[Parameters, ...], reach: Floats) -> Parameters:
    """Go on along three successive counts."""
    last = path[-1]
    if not last.signed:
        array = np.empty_like(last.array)
        extrapolate(path[0].array, path[1].array, last.array, reach, array[0].size, array)
        return last.like(array)

    # One length serves all the blocks, so they are laid end to end.
    blocks = [[each.array, *(each.signed[name] for name in last.signed)] for each in path]
    flat = [np.concatenate([b.reshape(len(b), 1, -1) for b in each], axis=2) for each in blocks]
    found = np.empty_like(flat[0])
    extrapolate(flat[0], flat[1], flat[2], reach, last.array[0].size, found)
    pieces = np.split(found, np.cumsum([block[0].size for block in blocks[0]])[:-1], axis=2)
    array, *signed = (p.reshape(b.shape).copy() for p, b in zip(pieces, blocks[0], strict=True))
    pairs = zip(last.signed.items(), signed, strict=True)
    return last.like(array).with_signed(
        {name: name.restrain(new, old) for (name, old), new in pairs}
    )


def iterate(solver: Solver, starts: Parameters, budget: Budget, watch: Watch | None = None) -> Run:
    """Advance all starts together until each has converged, stalled, been dropped or run out.

    A start that has collapsed ranks below every other.
    """
    descent = _Descent(solver, starts)
    ends, objectives = descent.points.map(np.empty_like), descent.objectives.copy()
    history = [objectives.copy()]
    passes, converged = np.zeros(starts.n_starts, np.int64), np.zeros(starts.n_starts, bool)
    next_cull, n_kept = policy.FIRST_CULL_PASS, starts.n_starts
    dropped = np.zeros(starts.n_starts, bool)

    # Passes that learn a prior are numbered up to 0, and count toward nothing.
    for iteration in range(1 - solver.n_learning_passes, budget.max_iter + 1):
        if iteration <= 0:
            descent.step_unchecked()
            history.clear()
        elif iteration % CYCLE:
            descent.step()
        else:
            descent.step_further()
        moving = descent.numbers
        objectives[moving] = descent.objectives
        history.append(objectives.copy())
        if watch and iteration > 0:
            ends[moving] = descent.points
            if watch(iteration, objectives.min(), ends[objectives.argmin()].copy()):
                break
        if iteration <= 0 or iteration % CYCLE:
            continue

        gain = history[-1 - CYCLE][moving] - descent.objectives
        least = np.maximum(budget.tol * np.abs(descent.objectives), budget.nats)
        done = (gain <= least) & (budget.tol + budget.nats > 0)
        if np.count_nonzero(done):
            converged[moving] = done & ~descent.stalled()
        if budget.finalists and iteration == next_cull:
            next_cull, n_kept = 2 * next_cull, max(budget.finalists, n_kept // 2)
            ends[moving] = descent.points
            merits = np.where(solver.collapsed(ends), np.inf, objectives)
            dropped[moving] = ~done & (merits[moving] > np.sort(merits)[:n_kept].max())
            done |= dropped[moving]
        if np.count_nonzero(done):
            ends[moving], passes[moving] = descent.points, iteration
            descent.keep(~done)
            if done.all():
                break

    ends[descent.numbers], passes[descent.numbers] = descent.points, len(history) - 1
    collapsed = solver.collapsed(ends)
    order, share = np.lexsort((objectives, collapsed)), np.count_nonzero(collapsed) / len(collapsed)
    if dropped[order[0]] and collapsed.any() and not collapsed.all():
        # All that overtook it have collapsed since, so the sound starts race again.
        again = iterate(solver, ends[~collapsed], budget, watch)
        return replace(again, collapsed_share=1 - (1 - share) * (1 - again.collapsed_share))
    n_iter = int(passes[order[0]])
    trace = np.array(history)[min(1, n_iter) : n_iter + 1, order[0]].copy()
    has_converged = bool(converged[order[0]])
    return Run(ends[order], objectives[order], trace, n_iter, has_converged, order, share)
