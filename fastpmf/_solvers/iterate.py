"""The one loop: acceleration, stopping and the choice among starts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.simplex import extrapolate

# Given some starts' parameters and their numbers, a step returns their objectives and
# parameters that are no worse. It costs one pass over the solver's data.
Step: TypeAlias = Callable[[Floats, Ints], tuple[Floats, Floats]]
# Called with the pass, the best objective and its parameters; true stops the loop.
Watch: TypeAlias = Callable[[int, float, Floats], bool]

# Two plain steps give the direction, and the third pass tries a leap along it.
_CYCLE = 3
_ROUNDING = 1e-13
_SAME = 1e-6
_FIRST_CULL = 15


@dataclass(frozen=True)
class Budget:
    """When to stop. With `finalists`, the worse half of the starts is dropped again and again."""

    max_iter: int
    tol: float
    finalists: int | None = None


@dataclass(frozen=True)
class Run:
    """Where the starts ended, best first, and how the best got there."""

    params: Floats
    objectives: Floats
    trace: Floats
    n_iter: int
    converged: bool

    @property
    def n_best(self) -> int:
        """The number of starts that ended as well as the best."""
        return int(
            np.count_nonzero(
                self.objectives <= self.objectives[0] + _SAME * abs(self.objectives[0])
            )
        )


class _Walkers:
    """The starts that are still moving, by SQUAREM. No move makes one worse."""

    def __init__(self, step: Step, starts: Floats, offsets: Ints) -> None:
        self._step, self._offsets = step, offsets
        self.numbers = np.arange(len(starts))
        self.point = self._previous = starts
        self.value, self._proposal = step(starts, self.numbers)
        self._reach = np.full(len(starts), 4.0)

    def walk(self) -> None:
        self._move(self._proposal)

    def leap(self) -> None:
        target = np.empty_like(self.point)
        extrapolate(self._previous, self.point, self._proposal, self._offsets, self._reach, target)
        better, reach = self._move(target), self._reach
        self._reach = np.where(better, np.minimum(2 * reach, 1024), np.maximum(reach / 4, 2))

    def keep(self, kept: NDArray[np.bool_]) -> None:
        self.numbers, self.point, self.value = (
            self.numbers[kept],
            self.point[kept],
            self.value[kept],
        )
        self._proposal, self._reach = self._proposal[kept], self._reach[kept]

    def _move(self, target: Floats) -> Any:
        value, proposal = self._step(target, self.numbers)
        better = value <= self.value + _ROUNDING * np.abs(self.value)
        if np.count_nonzero(better) < len(better):
            kept = better[:, None, None]
            target, proposal = (
                np.where(kept, target, self.point),
                np.where(kept, proposal, self._proposal),
            )
            value = np.where(better, value, self.value)
        self._previous, self.point, self.value, self._proposal = self.point, target, value, proposal
        return better


def iterate(
    step: Step, starts: Floats, offsets: Ints, budget: Budget, watch: Watch | None = None
) -> Run:
    """Advance all starts together until each has converged, been dropped or run out of passes."""
    walkers = _Walkers(step, starts, offsets)
    ends, objectives = starts.copy(), walkers.value.copy()
    history = [objectives.copy()]
    passes, converged = np.zeros(len(starts), np.int64), np.zeros(len(starts), bool)
    next_cull, n_kept = _FIRST_CULL, len(starts)

    for iteration in range(1, budget.max_iter + 1):
        if iteration % _CYCLE:
            walkers.walk()
        else:
            walkers.leap()
        objectives[walkers.numbers] = walkers.value
        history.append(objectives.copy())
        if watch:
            ends[walkers.numbers] = walkers.point
            if watch(iteration, objectives.min(), ends[objectives.argmin()].copy()):
                break
        if iteration % _CYCLE:
            continue
        gain = history[-1 - _CYCLE][walkers.numbers] - walkers.value
        done = (gain <= budget.tol * np.abs(walkers.value)) & (budget.tol > 0)
        converged[walkers.numbers] = done
        if budget.finalists and iteration == next_cull:
            next_cull, n_kept = 2 * next_cull, max(budget.finalists, n_kept // 2)
            done |= walkers.value > np.sort(objectives)[:n_kept].max()
        if done.any():
            ends[walkers.numbers], passes[walkers.numbers] = walkers.point, iteration
            walkers.keep(~done)
            if done.all():
                break

    ends[walkers.numbers], passes[walkers.numbers] = walkers.point, len(history) - 1
    order = np.argsort(objectives, kind="stable")
    n_iter = int(passes[order[0]])
    trace = np.array(history)[min(1, n_iter) : n_iter + 1, order[0]].copy()
    return Run(ends[order], objectives[order], trace, n_iter, bool(converged[order[0]]))
