"""The calls that users wait on, each with a score that shows a faster wrong answer.

They use only what the last release offered, so that `bench.speedups` can time that too.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import fastpmf
from fastpmf import Observations, crowd, datasets, diagnostics, fit
from fastpmf.recommender import Recommender

from . import public
from .cases import SMALL, Timed, sizes
from .workloads import WORKLOADS, Workload, timed

DENSITY_SETS = "nltcs", "mushrooms", "dna", "nips", "jester", "baudio", "tmovie", "plants"


class Call(NamedTuple):
    """What is timed, and the loss of its result, which is lower for a better one."""

    run: Callable
    loss: Callable


def density(name, n_threads=1):
    train, validation, test = (Observations.from_codes(part, 2) for part in public.density(name))
    run = partial(fit, train, validation=validation, n_threads=n_threads)
    return Call(run, lambda model: -model.log_prob(test).mean())


def survey(n_rows=10**6, n_threads=1):
    workload = WORKLOADS["survey"]
    train = Observations.from_codes(workload.codes(n_rows), 10)
    test = Observations.from_codes(workload.codes(10**5, seed=1), 10)
    return Call(
        partial(fit, train, n_threads=n_threads), lambda model: -model.log_prob(test).mean()
    )


def tall(rank="auto", n_rows=10**7):
    workload = WORKLOADS["complete"]
    train = Observations.from_codes(workload.codes(n_rows), 4)
    test = Observations.from_codes(workload.codes(10**5, seed=1), 4)
    return Call(partial(fit, train, rank, n_threads=1), lambda model: -model.log_prob(test).mean())


def held_back(path, n_columns=None):
    """The default fit of 70% of a small table."""
    *parts, test = public.split(public.read(path).iloc[:, :n_columns], 0)
    run = partial(fit, pd.concat(parts), n_threads=1)
    return Call(run, lambda model: -model.log_prob(test, unknown="ignore").mean())


def clear_classes(n_columns=300, rank=16, seed=0, select=False):
    """Any of 10,000 rows tells its class. The loss is the number of classes that are missed."""
    rng = np.random.default_rng(seed)
    classes, factors = rng.integers(rank, size=10_000), rng.dirichlet([1] * 5, (n_columns, rank))
    codes = [(rng.random((10_000, 1)) > f.cumsum(axis=1)[classes, :4]).sum(axis=1) for f in factors]
    data = Observations.from_codes(np.transpose(codes), 5)

    def run():
        if select:
            return fastpmf.select_rank(data, [rank - 1, rank, rank + 1], n_threads=1).models[rank]
        return fit(data, rank, n_threads=1)

    def n_missed(model):
        return (
            rank
            - pd.crosstab(classes, model.posterior(data).argmax(axis=1)).idxmax(axis=1).nunique()
        )

    return Call(run, n_missed)


def recommender():
    """All the ratings are timed. The loss is the RMSE of another fit, on 70% of them."""
    ratings = public.read("ml-latest-small/ratings.csv")

    def fit_to(part):
        return Recommender(n_threads=1).fit(part.userId, part.movieId, part.rating)

    def rmse(_):
        *training, test = public.split(ratings, 0)
        predicted = fit_to(pd.concat(training)).predict(test.userId, test.movieId)
        return np.sqrt(np.mean((predicted - test.rating) ** 2))

    return Call(partial(fit_to, ratings), rmse)


def _small_table(seed):
    truth = datasets.make_model(10, 3, 3, draw="columns", seed=seed)
    return datasets.make_observations(truth, 100, observed=0.9, seed=seed).to_table()


def small_tables(n_tables=1000, *, by=None, n_threads=1, **options):
    """With `by`, the tables are groups of one frame."""

    def test_loss(seed, model):
        test = datasets.make_model(10, 3, 3, draw="columns", seed=seed).sample(500, seed=10**6)
        return -model.log_prob(test, unknown="ignore").mean()

    def loss(models):
        """Maximum likelihood is judged on its own rows, and a prior on new ones."""
        if options.get("smoothing") == 0:
            return -np.mean([model.report.log_likelihood for model in models.values()])
        return np.mean([test_loss(seed, model) for seed, model in models.items()])

    tables = [_small_table(seed) for seed in range(n_tables)]
    if by:
        tables = pd.concat([pd.DataFrame({**table, by: n}) for n, table in enumerate(tables)])
    return Call(partial(fastpmf.fit_many, tables, 3, by=by, n_threads=n_threads, **options), loss)


def _election():
    return Observations.from_table(public.read("lca/election.csv").iloc[:, :12])


def selection():
    run = partial(fastpmf.select_rank, _election(), range(1, 5), n_bootstrap=99, n_threads=1)
    return Call(run, lambda found: -found.table["log_likelihood"].mean())


def refits():
    """The loss stands in for agreement: it is the class weights' mean standard error."""
    data = _election()
    run = partial(diagnostics.bootstrap, fit(data, 3, smoothing=0), data, n_draws=500, n_threads=1)
    return Call(run, lambda found: found.weights.standard_error.mean())


def simulated_crowd(n_tasks=20_000, n_workers=800, n_answers=5, n_labels=4):
    """Return the answers and the true labels. A worker who errs picks any other label."""
    rng = np.random.default_rng(0)
    truth, skill = rng.integers(n_labels, size=n_tasks), rng.beta(5, 2.5, n_workers)
    workers = np.array([rng.choice(n_workers, n_answers, replace=False) for _ in truth]).ravel()
    tasks = np.arange(n_tasks).repeat(n_answers)
    errors = rng.integers(1, n_labels, len(tasks)) * (rng.random(len(tasks)) > skill[workers])
    labels = (truth[tasks] + errors) % n_labels
    return pd.DataFrame({"task": tasks, "worker": workers, "label": labels}), truth


def crowd_labels():
    answers, truth = simulated_crowd()
    run = partial(crowd.aggregate, answers, n_threads=1)
    return Call(run, lambda found: np.mean(found.labels != truth))


def repeated(query, times):
    """Time many small queries, after one that lets the model prepare."""
    query()
    return Call(lambda: [query() for _ in range(times)], lambda _: 1.0)


def votes_row():
    votes = public.uci("votes")
    row = {name: None if pd.isna(label) else label for name, label in votes.iloc[0].items()}
    return repeated(partial(fit(votes, 3).predict, row, "class", n_threads=1), 1000)


def votes_batch():
    votes = public.uci("votes")
    rows = votes.sample(1000, replace=True, random_state=0)
    return repeated(partial(fit(votes).log_prob, rows, n_threads=1), 10)


def plants_row():
    train, validation, test = public.density("plants")
    model = fit(
        Observations.from_codes(train, 2), validation=Observations.from_codes(validation, 2)
    )
    return repeated(partial(model.predict, dict(enumerate(test[0].tolist())), 5, n_threads=1), 200)


def one_cell(n_variables):
    model = datasets.make_model(n_variables, 4, 8, draw="columns")
    return repeated(partial(model.predict, {1: 2}, 0, n_threads=1), 1000)


@cache
def _movies():
    ratings = public.read("ml-latest-small/ratings.csv")
    return Recommender().fit(
        ratings.userId, ratings.movieId, ratings.rating
    ), ratings.userId.unique()


def all_users():
    found, users = _movies()
    return repeated(partial(found.recommend_many, users), 1)


QUERIES = {
    "a row of votes": votes_row,
    "1,000 rows of votes": votes_batch,
    "a row of plants": plants_row,
    "one cell of 100": partial(one_cell, 100),
    "one cell of 10,000": partial(one_cell, 10_000),
    "one rating": lambda: repeated(partial(_movies()[0].predict, [1], [2]), 10),
    "one user's list": lambda: repeated(partial(_movies()[0].recommend, 1), 10),
    "all users' lists": all_users,
}

CALLS = {
    "crowd": crowd_labels,
    **{name: partial(density, name) for name in DENSITY_SETS},
    "survey": survey,
    "tall": partial(tall, n_rows=10**6),
    "votes": partial(held_back, "uci/votes.csv"),
    "bfi": partial(held_back, "survey/bfi.csv", 25),
    "clear classes": clear_classes,
    "ml-latest-small": recommender,
    "small tables": small_tables,
    "small tables, smoothing=0": partial(small_tables, smoothing=0),
    "groups": partial(small_tables, 10_000, by="group", smoothing=1, n_init=1),
    "select_rank": selection,
    "bootstrap": refits,
}


class Passes(NamedTuple):
    """EM passes, timed as the difference between a long fit and a short one."""

    data: Observations
    rank: int
    lengths: tuple[int, int]
    n_init: int = 1

    def fit(self, n_passes):
        options = {"method": "em", "init": "random", "smoothing": 0, "tol": 0, "n_threads": 1}
        return fit(self.data, self.rank, n_init=self.n_init, max_iter=n_passes, **options)

    def seconds(self, repeats=1):
        turns = [[timed(partial(self.fit, n))[0] for n in self.lengths] for _ in range(repeats)]
        long, short = np.min(turns, axis=0)
        return (long - short) / (self.lengths[0] - self.lengths[1])


def many_starts(rank):
    return Passes(
        Observations.from_codes(WORKLOADS["complete"].codes(200_000), 4), rank, (18, 3), 16
    )


def wide_rows(n_columns):
    data = Observations.from_codes(Workload(n_columns, 4, 16, 1.0).codes(5000), 4)
    return Passes(data, 16, (3 + 45_000 // n_columns, 3))


def tmovie_pass():
    return Passes(Observations.from_codes(public.density("tmovie")[0], 2), 32, (120, 20))


def binary_pass():
    data = Observations.from_codes(WORKLOADS["binary"].codes(200_000), 2)
    return Passes(data, 64, (24, 3))


PASSES = {
    "250 columns": partial(wide_rows, 250),
    "5,000 columns": partial(wide_rows, 5000),
    "binary, rank 64": binary_pass,
    "tmovie, rank 32": tmovie_pass,
    **{f"16 starts, rank {rank}": partial(many_starts, rank) for rank in (2, 3, 4)},
}


class _Prepared(Timed):
    param_names, repeat, number = ["case"], 1, 1

    def prepare(self, build):
        warnings.simplefilter("ignore", fastpmf.FastPMFWarning)
        if not SMALL:
            fastpmf.compile_kernels()
        try:
            return build()
        except public.AbsentError as error:
            raise NotImplementedError(str(error)) from None  # This is how asv is told to skip.


class WholeCall(_Prepared):
    params = sizes(*CALLS)

    def setup(self, case):
        self.call = self.prepare(CALLS[case])

    def time_call(self, case):
        self.call.run()

    def track_loss(self, case):
        return float(self.call.loss(self.call.run()))

    track_loss.unit = "loss"


class SmallQuery(_Prepared):
    params = sizes(*QUERIES)

    def setup(self, case):
        self.call = self.prepare(QUERIES[case])

    def time_queries(self, case):
        self.call.run()


class OnePass(_Prepared):
    params = sizes(*PASSES)

    def setup(self, case):
        self.passes = self.prepare(PASSES[case])

    def track_seconds(self, case):
        return float(self.passes.seconds(repeats=3))

    track_seconds.unit = "seconds"


class TwoThreads(_Prepared):
    params = sizes("plants", "survey", "small tables", "small tables, smoothing=0", "groups")

    def setup(self, case):
        if SMALL:
            raise NotImplementedError("It has no small size.")
        self.call = self.prepare(partial(CALLS[case], n_threads=2))

    def time_call(self, case):
        self.call.run()
