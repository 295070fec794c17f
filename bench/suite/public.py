"""The public data sets, read from the folder in FASTPMF_DATA."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(os.getenv("FASTPMF_DATA", Path(__file__).parents[3] / "shared" / "data")).resolve()

_CREDIT = ["A1", "A4", "A5", "A6", "A8", "A9", "A11", "A12", "class"]


class AbsentError(Exception):
    """A data set that is not in the folder."""


def find(name):
    if not (FOLDER / name).exists():
        raise AbsentError(f"{name} is not in the data folder; set FASTPMF_DATA")
    return FOLDER / name


def read(name):
    return pd.read_csv(find(name), keep_default_na=False, na_values=[""])


def uci(name):
    table = read(f"uci/{name}.csv")
    return table[_CREDIT] if name == "credit" else table


def density(name):
    """Return the training, validation and test codes."""
    paths = [find(f"density/{name}.{part}.data.gz") for part in ("train", "valid", "test")]
    return [pd.read_csv(path, header=None, dtype=np.int8).to_numpy() for path in paths]


def movielens(genre=None, n_movies=30, folder="ml-latest-small"):
    """Return ratings of a genre's most-rated movies, by the users who rated five or more."""
    ratings, movies = read(f"{folder}/ratings.csv"), read(f"{folder}/movies.csv")
    if genre:
        wanted = movies.movieId[movies.genres.str.contains(genre)]
        ratings = ratings[ratings.movieId.isin(wanted)]
    counts = ratings.movieId.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    ratings = ratings[ratings.movieId.isin(counts.index[:n_movies])]
    ratings = ratings[ratings.groupby("userId").userId.transform("size") >= 5]
    stars = np.ceil(ratings.rating).astype(int)
    return pd.DataFrame({"user": ratings.userId, "item": ratings.movieId, "rating": stars})


def split(table, trial):
    """Cut the rows 50/20/30 into training, validation and test."""
    order, size = np.random.default_rng(trial).permutation(len(table)), len(table)
    return [table.iloc[part] for part in np.split(order, [size // 2, size * 7 // 10])]
