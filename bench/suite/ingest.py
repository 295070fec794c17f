"""From a user's table to Observations."""

import numpy as np
import pandas as pd
import polars as pl

import fastpmf

from .cases import Timed, sizes
from .workloads import WORKLOADS


class Frames(Timed):
    params = [["pandas", "polars"], sizes("integers", "categoricals", "strings")]
    param_names = ["library", "labels"]

    def setup(self, library, labels):
        frame = pd.DataFrame(WORKLOADS["complete"].codes(100_000).astype(np.int64)).add_prefix("q")
        if labels != "integers":
            frame = frame.apply(lambda codes: pd.Categorical.from_codes(codes, list("abcd")))
            frame = frame.astype(str) if labels == "strings" else frame
        self.frame = frame if library == "pandas" else pl.from_pandas(frame)
        fastpmf.Observations.from_table(self.frame[:50])

    def time_from_table(self, library, labels):
        fastpmf.Observations.from_table(self.frame)

    def peakmem_from_table(self, library, labels):
        fastpmf.Observations.from_table(self.frame)
