"""What the finishes share: a descent along a path of falling penalties."""

from abc import ABC, abstractmethod

from fastpmf._base.checks import Floats
from fastpmf._parameters import Parameters
from fastpmf._solvers.finish.quasi_newton import Position, minimise
from fastpmf._solvers.problem import Problem

# Nats that a step must promise.
_FINISH_NATS = 0.01


class Descent(ABC):
    """Minimises `-log P(target | rest) + penalty * |move|^2 / 2`, for each start's move."""

    def __init__(self, moves: Floats) -> None:
        self.moves, self.n_passes = moves, 0
        # The rows of the last descent, on which the next need not find its slope again.
        self._problem: Problem | None = None

    def descend(self, problem: Problem, penalty: float, n_steps: int) -> Parameters:
        """Go on from the last move, on rows that have the target, and return the moved fits."""

        def evaluate(moves: Floats, penalty: float = penalty) -> tuple[Floats, Floats]:
            self.n_passes += 1
            return Position(moves, *self._evaluate(problem, moves)).penalised(penalty)[1:3]

        if problem is not self._problem:
            self._problem, self._curvature = problem, self._curvatures(problem)
            self._position, self._penalty = Position(self.moves, *evaluate(self.moves, 0.0)), 0.0
        start = self._position.penalised(penalty - self._penalty)
        self._position = minimise(evaluate, start, penalty + self._curvature, n_steps, _FINISH_NATS)
        self.moves, self._penalty = self._position.points, penalty
        return self._moved(self.moves)

    @abstractmethod
    def _evaluate(self, problem: Problem, moves: Floats) -> tuple[Floats, Floats]:
        """Return each start's loss with no penalty, and its gradient."""

    @abstractmethod
    def _curvatures(self, problem: Problem) -> Floats:
        """Guess the diagonals of those losses' Hessians."""

    @abstractmethod
    def _moved(self, moves: Floats) -> Parameters:
        """Return the fits that these moves make."""
