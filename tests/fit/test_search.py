"""The search, on folds whose score is a known function of the candidate."""

import math

import pytest

from fastpmf._fit.plans.monitor import Monitor
from fastpmf._fit.plans.request import Request
from fastpmf._fit.tuning.holdout import Fold
from fastpmf._fit.tuning.search import Search


@pytest.fixture
def search(problem):
    def run(score, priors=("marginal",), averaging_gain=0.1, callback=None, **request):
        class Scripted(Search):
            def _fit_fold(self, number, choices, starts):
                alone = score(choices) - (averaging_gain if choices.n_average > 1 else 0)
                fits = problem.independent(choices.rank).as_start()
                return fits, 1000 * score(choices), 1000 * alone

        folds, monitor = [Fold(problem, None, 1000.0)], Monitor(callback=callback)
        scripted = Scripted(folds, Request(**request), list(priors), monitor)
        return scripted.run().choices, list(scripted.trials)

    return run


def peak_at(rank, smoothing):
    return lambda c: -abs(math.log(c.rank / rank)) - abs(math.log(c.smoothing / smoothing))


@pytest.mark.parametrize(("rank", "smoothing"), [(2, 1), (16, 30), (64, 0.03)])
def test_it_climbs_to_the_best_rank_and_prior(search, rank, smoothing):
    assert search(peak_at(rank, smoothing))[0] == (rank, smoothing, "marginal", 4)


def test_it_looks_past_one_rank_that_does_not_pay_but_not_past_two(search):
    scores = {1: 0, 2: 1, 4: 0.9, 8: 2, 16: 1.9, 32: 1.8, 64: 5}
    chosen, tried = search(lambda c: scores[c.rank], smoothing=1.0)
    assert chosen.rank == 8
    assert max(choices.rank for choices in tried) == 32


def test_a_gain_within_the_noise_does_not_raise_the_rank(search):
    assert search(lambda c: 1e-5 * math.log(c.rank))[0].rank == 1


def test_fits_that_agree_are_not_averaged(search):
    assert search(peak_at(8, 1), averaging_gain=0)[0].n_average == 1


@pytest.mark.parametrize(("nats", "prior"), [(2, "marginal"), (4, "shared")])
def test_the_shared_prior_must_gain_more_than_noise(search, nats, prior):
    def score(choices):
        return nats / 1000 if choices.prior == "shared" else 0

    assert search(score, ("marginal", "shared"), rank=3)[0].prior == prior


def test_what_is_given_is_not_searched(search):
    chosen, tried = search(peak_at(16, 10), rank=3)
    assert chosen == (3, 10, "marginal", 1)
    assert {choices.rank for choices in tried} == {3}
    assert {choices.smoothing for choices in search(peak_at(16, 10), smoothing=2.0)[1]} == {2}


def test_a_callback_ends_it_with_the_best_so_far(search):
    chosen, tried = search(peak_at(64, 1), callback=lambda state: state.iteration == 3)
    assert [choices.rank for choices in tried] == [1, 2, 4]
    assert chosen.rank == 4
