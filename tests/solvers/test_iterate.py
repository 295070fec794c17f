"""The loop, on a solver whose every step is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastpmf._parameters import Parameters, Signed
from fastpmf._solvers.iterate import Budget, Solver, iterate


def starts_at(*chances):
    """One class, and one variable whose first level has each of these chances."""
    factors = np.array([[[chance], [1 - chance]] for chance in chances])
    return Parameters.of(factors, 1.0, np.array([0, 2]))


class Creep(Solver):
    """Start `s` moves a share `rate` of the way to 0.3, where its objective is `floors[s]`."""

    def __init__(self, rate, floors=(1.0,)):
        self.rate, self.floors, self.seen = rate, np.array(floors), []

    def step(self, points, numbers):
        chances = points.factors[:, 0, 0]
        self.seen.append((numbers, points))
        counts = starts_at(*(chances + self.rate * (0.3 - chances)))
        return self.floors[numbers] + (chances - 0.3) ** 2, counts.like(100 * counts.array)


def test_leaps_reach_the_optimum_in_far_fewer_passes_than_plain_steps_need():
    result = iterate(Creep(0.01), starts_at(0.9), Budget(5000, 1e-12))
    assert result.converged
    assert_allclose(result.parameters.factors[0, 0], 0.3, atol=1e-4)
    assert result.n_iter < np.log(1e-4 / 0.6) / np.log(0.99) / 10


def test_every_point_that_is_tried_has_the_form_that_the_solver_requires():
    class Capped(Creep):
        def to_parameters(self, counts):
            return starts_at(*np.maximum(super().to_parameters(counts).factors[:, 0, 0], 0.5))

    solver = Capped(0.01)
    result = iterate(solver, starts_at(0.9), Budget(500, 1e-12))
    assert min(points.factors[0, 0, 0] for _, points in solver.seen) == 0.5
    assert result.converged


@pytest.mark.parametrize("rate", [-0.1, np.nan])
def test_a_solver_that_goes_uphill_keeps_its_start_and_has_not_converged(rate):
    class Broken(Creep):
        def to_parameters(self, counts):
            return counts.like(counts.array / counts.weights[:, None])

    result = iterate(Broken(rate), starts_at(0.5), Budget(100, 1e-9))
    assert (result.n_iter, result.converged) == (3, False)
    assert_allclose(result.parameters.factors[0, 0], 0.5)


def test_a_start_at_the_optimum_has_converged():
    result = iterate(Creep(0.5), starts_at(0.3), Budget(100, 1e-9))
    assert (result.n_iter, result.converged) == (3, True)


def test_the_budget_ends_a_run():
    solver = Creep(0.001)
    result = iterate(solver, starts_at(0.9), Budget(4, 1e-15))
    assert (result.n_iter, len(result.trace), len(solver.seen)) == (4, 4, 5)
    assert not result.converged


def test_starts_come_back_best_first_and_equal_optima_are_counted():
    result = iterate(Creep(0.5, [3, 1, 2, 1]), starts_at(0.9, 0.8, 0.7, 0.6), Budget(100, 1e-12))
    assert_allclose(result.objectives, [1, 1, 2, 3])
    assert result.n_best == 2


def test_the_worse_half_is_dropped_down_to_the_finalists():
    solver = Creep(0.5, np.arange(8, 0, -1))
    iterate(solver, starts_at(*[0.9] * 8), Budget(100, 0, finalists=2))
    moving = [solver.seen[n][0].tolist() for n in (15, 16, 31, 100)]
    assert moving == [[0, 1, 2, 3, 4, 5, 6, 7], [4, 5, 6, 7], [6, 7], [6, 7]]


def test_passes_that_learn_a_prior_may_go_uphill_and_are_not_counted():
    class Learning(Creep):
        n_learning_passes = 2

        def step(self, points, numbers):
            self.floors[:] = 10 * min(len(self.seen), 2)
            return super().step(points, numbers)

    solver = Learning(0.5)
    result = iterate(solver, starts_at(0.7), Budget(1, 0))
    assert len(solver.seen) == 4
    assert_allclose(result.trace, [20 + (0.4 / 8) ** 2])


def test_a_watcher_can_stop_the_loop():
    result = iterate(Creep(0.1), starts_at(0.9), Budget(100, 0), lambda n, *_: n == 2)
    assert result.n_iter == 2
    assert_allclose(result.parameters.factors[0, 0], 0.3 + 0.6 * 0.9**2)


class AtLeast(Signed):
    """A block that refuses to be extrapolated below -4."""

    def restrain(self, extrapolated, plain):
        return np.where(extrapolated >= -4, extrapolated, plain)


class Slide(Solver):
    """A signed number moves a hundredth of the way to -5."""

    def __init__(self):
        self.seen = []

    def step(self, points, numbers):
        ((name, values),) = points.signed.items()
        self.seen.append(values[0, 0])
        return 1 + (values[:, 0] + 5) ** 2, points.with_signed({name: 0.99 * values - 0.05})


def test_a_signed_block_is_extrapolated_through_zero():
    start = starts_at(0.5).with_signed({Signed("x"): np.array([[3.0]])})
    result = iterate(Slide(), start, Budget(5000, 1e-12))
    assert_allclose(result.parameters.signed[Signed("x")], -5, atol=1e-4)
    assert result.n_iter < 100


def test_a_signed_block_can_refuse_an_extrapolation():
    solver = Slide()
    iterate(solver, starts_at(0.5).with_signed({AtLeast("x"): np.array([[3.0]])}), Budget(60, 0))
    seen = np.array(solver.seen)
    is_plain = np.isclose(seen[1:], 0.99 * seen[:-1] - 0.05)
    assert not is_plain.all()
    assert is_plain[seen[1:] < -4].all()
