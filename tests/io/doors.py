"""One table, given to a fit in every way that it can come."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from fastpmf import Observations, fit, fit_many, read_csv
from fastpmf._io.streams import parts

N = 600
QUICK = {"smoothing": 1, "n_init": 1, "max_iter": 3}


def answers(n_rows=N, **columns):
    """Four yes/no answers of two classes, and any other columns."""
    rng = np.random.default_rng(0)
    chances = np.where(rng.random(n_rows) < 0.6, 0.15, 0.85)
    own = {f"q{n}": np.where(rng.random(n_rows) < chances, "yes", "no") for n in range(4)}
    return pd.DataFrame(own | columns)


def written(frame, folder):
    frame.to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


def _streamed(frame, folder, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "LARGE_BYTES", 0)
        return fit(written(frame, folder), **options)


def _parquet(frame, folder, **options):
    frame.to_parquet(folder / "t.parquet")
    return fit(folder / "t.parquet", **options)


def _group(frame, _, rank, **options):
    return fit_many(frame.assign(everyone=1), rank, by="everyone", **options)[1]


FILES = {
    "file": lambda frame, folder, **options: fit(written(frame, folder), **options),
    "read first": lambda frame, folder, **options: fit(read_csv(written(frame, folder)), **options),
    "large file": _streamed,
    "parquet": _parquet,
}
FRAMES = {
    "frame": lambda frame, _, **options: fit(frame, **options),
    "observations": lambda frame, _, **options: fit(Observations.from_table(frame), **options),
    "parts": lambda frame, _, **options: fit(
        lambda: (frame[n : n + 170] for n in range(0, len(frame), 170)), **options
    ),
    "dask": lambda frame, _, **options: fit(dd.from_pandas(frame, npartitions=3), **options),
    "group": _group,
}
DOORS = FRAMES | FILES


def through(door, frame, folder, rank=1, **options):
    return DOORS[door](frame, folder, rank=rank, **QUICK | options)
