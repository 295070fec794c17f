"""Simulated tastes beside matrix factorisation, and purchases beside popularity and EASE."""

from functools import partial

import numpy as np
import pandas as pd

from bench.reproduce.common import run, seconds, table
from bench.reproduce.recommendation import bmf, ours, rmse
from bench.suite import public
from bench.suite.workloads import timed
from fastpmf.recommender import Recommender


def simulated_ratings(n_users, n_items, taste=0.2, noise=0.8, spread=0.0):
    """Each rating has a user's and an item's bias, four dimensions of taste, and noise.

    Each user stretches all but their own bias, by a factor whose logarithm deviates by `spread`.
    """
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((n_users, n_items)) < 0.12)
    of_user, of_item = rng.normal(size=(n_users, 5))[users], rng.normal(size=(n_items, 5))[items]
    match = (of_user * of_item)[:, 1:].sum(axis=1)
    rest = 0.4 * of_item[:, 0] + taste * match + noise * rng.normal(size=len(users))
    liking = 3.5 + 0.4 * of_user[:, 0] + np.exp(spread * rng.normal(size=n_users))[users] * rest
    stars = np.clip(np.rint(liking), 1, 5).astype(int)
    return pd.DataFrame({"user": users, "item": items, "rating": stars})


def tastes(ratings):
    train, validation, test = public.split(ratings, 0)
    ours({}, train[:20_000], validation[:5000])  # This compiles the kernels.
    for name, learner in ("fastpmf", partial(ours, {"n_threads": 1})), ("BMF", bmf):
        time, predict = timed(partial(learner, train, validation))
        yield name, f"{rmse(predict, test):.3f}", seconds([time])


def starts(ratings):
    train, validation, test = public.split(ratings, 0)
    for name, options in ("default", {}), ('init="svd"', {"init": "svd"}):
        learner = partial(ours, {"n_threads": 1, **options})
        learner(train[:5000], validation[:2000])  # This compiles the kernels.
        time, predict = timed(partial(learner, train, validation))
        yield name, f"{rmse(predict, test):.4f}", seconds([time])


def spreads(quick):
    size = (1000, 300) if quick else (6000, 1000)
    ratings = simulated_ratings(*size, taste=0.12, noise=0.75, spread=0.25)
    title = f"{len(ratings):,} simulated ratings, with weak tastes, by users who differ in spread"
    table(title, ["", "RMSE", "seconds with tuning"], starts(ratings))


def by_scores(score, train):
    """Rank each user's unseen items by a function of the table of who bought what."""
    bought = pd.crosstab(train["user"], train["item"]).astype(float)
    scores = (bought * 0 + score(bought.to_numpy())).mask(bought > 0)
    return lambda user: scores.loc[user].nlargest(10).index


def ease(bought, penalty=300):
    """The linear model of Steck (2019)."""
    inverse = np.linalg.inv(bought.T @ bought + penalty * np.eye(bought.shape[1]))
    return bought - bought @ (inverse / inverse.diagonal())


def purchases(ratings):
    *parts, test = public.split(ratings, 0)
    train = pd.concat(parts)
    wanted = test[test["user"].isin(train["user"])].groupby("user")["item"].agg(set)
    learners = {
        "fastpmf": lambda: Recommender(n_threads=1).fit(train["user"], train["item"]).recommend,
        "most popular": partial(by_scores, lambda bought: bought.sum(axis=0), train),
        "EASE": partial(by_scores, ease, train),
    }
    for name, learner in learners.items():
        time, top = timed(learner)
        hits = [len(items.intersection(top(user))) / 10 for user, items in wanted.items()]
        yield name, f"{np.mean(hits):.3f}", seconds([time])


def main(quick):
    ratings = simulated_ratings(*((1000, 300) if quick else (6000, 1000)))
    table(
        f"{len(ratings):,} simulated ratings", ["", "RMSE", "seconds with tuning"], tastes(ratings)
    )
    top = public.movielens(None, 100 if quick else 1000)
    table("Purchases", ["", "precision at 10", "seconds"], purchases(top))


if __name__ == "__main__":
    run(main, spreads)
