"""The four workloads, and a timer. This needs only NumPy, so that peers can import it."""

import platform
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    n_variables: int
    n_levels: int
    rank: int
    observed: float

    def model(self, seed=0):
        """Return equal weights, and factors of shape (variables, levels, rank)."""
        draws = np.random.default_rng(seed).dirichlet(np.ones(self.rank), self[:2])
        return np.full(self.rank, 1 / self.rank), draws / draws.sum(axis=1, keepdims=True)

    def codes(self, n_rows, seed=0):
        """Draw int8 codes from `model()`, with -1 for a gap."""
        rng = np.random.default_rng([seed, 1])
        classes = rng.integers(self.rank, size=n_rows)
        codes = np.zeros((self.n_variables, n_rows), np.int8)
        for column, factor in zip(codes, self.model()[1], strict=True):
            chances = rng.random(n_rows)
            for edges in factor.cumsum(axis=0)[:-1]:
                column += chances > edges[classes]
            column[rng.random(n_rows) >= self.observed] = -1
        return np.ascontiguousarray(codes.T)


WORKLOADS = {
    "survey": Workload(15, 10, 10, 0.5),
    "ratings": Workload(30, 5, 16, 0.3),
    "complete": Workload(20, 4, 8, 1.0),
    "binary": Workload(100, 2, 64, 1.0),
}


def sparse_codes(n_rows, n_variables, per_row=20, n_levels=5, rank=16):
    """Draw a CSR matrix of codes, with `per_row` observed cells in each row."""
    from scipy import sparse

    rng = np.random.default_rng(0)
    stripe = n_variables // per_row
    columns = rng.integers(stripe, size=(n_rows, per_row), dtype=np.int32)
    columns += np.arange(per_row, dtype=np.int32) * stripe
    favourites = rng.integers(n_levels, size=(rank, n_variables), dtype=np.int8)
    codes = favourites[rng.integers(rank, size=(n_rows, 1)), columns]
    noisy = rng.random(codes.shape, np.float32) < 0.5
    codes[noisy] = rng.integers(n_levels, size=noisy.sum(), dtype=np.int8)
    bounds = np.arange(n_rows + 1, dtype=np.int32) * per_row
    return sparse.csr_array((codes.ravel(), columns.ravel(), bounds), shape=(n_rows, n_variables))


def timed(function):
    """Return the seconds that one call takes, and its result."""
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def best_times(*functions, repeats=5):
    """Time the functions in turns, after a warm-up, so that a busy spell hits them all alike."""
    rounds = [[timed(function)[0] for function in functions] for _ in range(repeats + 1)]
    return np.min(rounds[1:], axis=0)


def peak_resident():
    """Return this process's peak resident bytes, on Linux."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def hardware():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{len(names)} cores of {names[0]}" if names else platform.processor()
