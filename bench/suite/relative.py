"""Times over that of fixed NumPy look-ups, taken in turns.

A busy machine slows both alike, so these show a change that plain times lose in noise.
"""

import time

import numpy as np

import fastpmf

from .cases import PLAIN_EM, SMALL, Case, sizes
from .workloads import timed

SECONDS = 0 if SMALL else 8


def relative_time(function):
    """Return the median ratio of as many turns as `SECONDS` allow."""
    rng = np.random.default_rng(0)
    table, places = rng.random((2600, 16)), rng.integers(2600, size=2000)
    found = table[places]

    def look_up():
        for _ in range(400):
            np.square(table.take(places, 0, found, "clip"), found)

    function()
    turns, began = [], time.perf_counter()
    while not turns or time.perf_counter() - began < SECONDS:
        turns.append(timed(function)[0] / timed(look_up)[0])
    return float(np.median(turns))


class Pass(Case):
    params = sizes("small", "survey", "ratings", "complete", "binary")

    def track_time(self, case):
        rows = self.data[: len(self.data) // 4]
        return relative_time(lambda: fastpmf.fit(rows, self.truth.rank, **PLAIN_EM))

    track_time.unit = "ratio"


class DefaultFit(Case):
    """The second case is large enough for mini-batches and single precision."""

    params = sizes("small", "binary")

    def track_time(self, case):
        return relative_time(lambda: fastpmf.fit(self.data[:1500]))

    track_time.unit = "ratio"
