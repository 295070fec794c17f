"""The one loop of every iterative solver: acceleration, stopping and the choice among starts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.simplex import extrapolate
from fastpmf._parameters import Parameters

Mask: TypeAlias = NDArray[np.bool_]
# Called with the pass, the best objective and its parameters; true stops the loop.
Watch: TypeAlias = Callable[[int, float, Parameters], bool]

# Two plain steps give the direction, and the third pass tries a leap along it.
_CYCLE = 3
# Shares of an objective: what rounding can add to it, and what two equal optima differ by.
_ROUNDING, _SAME = 1e-13, 1e-6


class Solver(ABC):
    """What `iterate` needs of a method."""

    # Passes at the start in which the objective itself still changes, as a prior is learnt.
    n_learning_passes = 0

    def begin(self, starts: Parameters) -> Parameters:
        """Return the first points."""
        return starts

    @abstractmethod
    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        """Make one pass over the data, for the starts that have these `numbers`.

        Return their objectives, and points that are no worse.
        """


@dataclass(frozen=True)
class Budget:
    """When to stop. With `finalists`, the worse half of the starts is dropped again and again."""

    max_iter: int
    tol: float
    finalists: int | None = None


@dataclass(frozen=True)
class Run:
    """Where the starts are, best first if they have been scored, and how the best got there."""

    parameters: Parameters
    objectives: Floats = field(default_factory=lambda: np.empty(0))
    trace: Floats = field(default_factory=lambda: np.empty(0))
    n_iter: int = 0
    converged: bool = False

    @property
    def n_best(self) -> int:
        """The number of starts that ended as well as the best."""
        best = self.objectives[0]
        return int(np.count_nonzero(self.objectives <= best + _SAME * abs(best)))


class _Descent:
    """The starts that are still moving, by SQUAREM (Varadhan and Roland 2008)."""

    def __init__(self, solver: Solver, starts: Parameters) -> None:
        self._solver = solver
        self.numbers = np.arange(starts.n_starts)
        self.points = self._previous = solver.begin(starts)
        self.objectives, self._next = solver.step(self.points, self.numbers)
        self._reach = np.full(starts.n_starts, policy.FIRST_REACH)

    def follow(self) -> None:
        """Take a plain step, whatever it does to the objective."""
        self.points = self._previous = self._next
        self.objectives, self._next = self._solver.step(self.points, self.numbers)

    def walk(self) -> None:
        """Try a plain step."""
        self._try(self._next)

    def leap(self) -> None:
        """Try a longer step along the last two."""
        targets = self.points.like(np.empty_like(self.points.array))
        path = self._previous.array, self.points.array, self._next.array
        extrapolate(*path, targets.offsets, self._reach, targets.array)
        longer = np.minimum(2 * self._reach, policy.MOST_REACH)
        shorter = np.maximum(self._reach / 4, policy.LEAST_REACH)
        self._reach = np.where(self._try(targets), longer, shorter)

    def keep(self, kept: Mask) -> None:
        """Stop moving the other starts."""
        self.numbers, self.objectives = self.numbers[kept], self.objectives[kept]
        self.points, self._next = self.points[kept], self._next[kept]
        self._reach = self._reach[kept]

    def _try(self, targets: Parameters) -> Mask:
        """Move the starts for which the target is no worse, and return which they are."""
        objectives, following = self._solver.step(targets, self.numbers)
        moved = objectives <= self.objectives + _ROUNDING * np.abs(self.objectives)
        if np.count_nonzero(moved) < len(moved):
            targets = _choose(moved, targets, self.points)
            following = _choose(moved, following, self._next)
            objectives = np.where(moved, objectives, self.objectives)
        self._previous, self.points, self._next = self.points, targets, following
        self.objectives = objectives
        return moved


def _choose(mask: Mask, chosen: Parameters, otherwise: Parameters) -> Parameters:
    return chosen.like(np.where(mask[:, None, None], chosen.array, otherwise.array))


def iterate(solver: Solver, starts: Parameters, budget: Budget, watch: Watch | None = None) -> Run:
    """Advance all starts together until each has converged, been dropped or run out of passes."""
    descent = _Descent(solver, starts)
    ends, objectives = descent.points.copy(), descent.objectives.copy()
    history = [objectives.copy()]
    passes, converged = np.zeros(starts.n_starts, np.int64), np.zeros(starts.n_starts, bool)
    next_cull, n_kept = policy.FIRST_CULL_PASS, starts.n_starts

    # Passes that learn a prior are numbered up to 0, and count toward nothing.
    for iteration in range(1 - solver.n_learning_passes, budget.max_iter + 1):
        if iteration <= 0:
            descent.follow()
            history.clear()
        elif iteration % _CYCLE:
            descent.walk()
        else:
            descent.leap()
        moving = descent.numbers
        objectives[moving] = descent.objectives
        history.append(objectives.copy())
        if watch and iteration > 0:
            ends.array[moving] = descent.points.array
            if watch(iteration, objectives.min(), ends[objectives.argmin()].copy()):
                break
        if iteration <= 0 or iteration % _CYCLE:
            continue

        gain = history[-1 - _CYCLE][moving] - descent.objectives
        done = (gain <= budget.tol * np.abs(descent.objectives)) & (budget.tol > 0)
        converged[moving] = done
        if budget.finalists and iteration == next_cull:
            next_cull, n_kept = 2 * next_cull, max(budget.finalists, n_kept // 2)
            done |= descent.objectives > np.sort(objectives)[:n_kept].max()
        if done.any():
            ends.array[moving], passes[moving] = descent.points.array, iteration
            descent.keep(~done)
            if done.all():
                break

    ends.array[descent.numbers], passes[descent.numbers] = descent.points.array, len(history) - 1
    order = np.argsort(objectives, kind="stable")
    n_iter = int(passes[order[0]])
    trace = np.array(history)[min(1, n_iter) : n_iter + 1, order[0]].copy()
    return Run(ends[order], objectives[order], trace, n_iter, bool(converged[order[0]]))
