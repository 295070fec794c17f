"""Tables for the reader, as frames and as files."""

from functools import partial

import numpy as np
import pandas as pd

import fastpmf

WORDS = np.array(["Never", "Rarely", "Sometimes", "Often", "Always", None], object)


def frame_of(cells, n_rows):
    """Twenty columns of answers, or five of measurements."""
    rng = np.random.default_rng(0)
    if cells == "numbers":
        return pd.DataFrame(rng.normal(size=(n_rows, 5)).round(5)).add_prefix("x")
    codes = rng.integers(len(WORDS), size=(20, n_rows))
    columns = codes if cells == "digits" else WORDS[codes]
    frame = pd.DataFrame({f"q{n}": column for n, column in enumerate(columns)})
    return frame.astype("category") if cells == "categories" else frame


def write(cells, n_rows, path):
    """Save such a table as the path's ending says."""
    frame = frame_of(cells, n_rows)
    {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".pickle": frame.to_pickle}[path.suffix](
        path, **({} if path.suffix == ".pickle" else {"index": False})
    )


def reader(path):
    """Return the call that encodes a file, or the frame that is pickled in it."""
    if path.suffix == ".pickle":
        return partial(fastpmf.Observations.from_table, pd.read_pickle(path))
    return partial(fastpmf.read_csv, path, n_threads=1)
