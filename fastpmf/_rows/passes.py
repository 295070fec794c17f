"""The E-step on one chunk: which kernel runs it, and what is asked of it."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels import joint, tall
from fastpmf._kernels.e_step import e_step, space_needed
from fastpmf._kernels.vector import LANES
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, is_observed
from fastpmf._rows.fused import Fused, fuse

_NO_COUNTS, _NO_ROWS = np.empty((0, 0, 0)), np.empty((0, 0))


@dataclass
class Statistics:
    """What an E-step sums over rows, for each start."""

    counts: Floats
    log_likelihoods: Floats

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.counts + other.counts, self.log_likelihoods + other.log_likelihoods)

    def __iadd__(self, other: "Statistics") -> Self:
        self.counts += other.counts
        self.log_likelihoods += other.log_likelihoods
        return self


class _Layout(NamedTuple):
    """How the kernel arranges one call; see `_kernels.slabs`."""

    side_by_side: bool
    stride: int
    # Numbers in the space that it works in.
    size: int


def starts_per_task(look_ups: int, n_starts: int, rank: int, single: bool) -> int:
    """Count the starts that make one task for a thread, on a chunk of so many look-ups."""
    width = _lanes(single)
    size = max(1, policy.E_STEP_TASK // (look_ups * math.ceil(rank / width)))
    if size < n_starts and _fit_side_by_side(n_starts, rank, width):
        return math.ceil(size / width) * width
    return size


def expected_counts(params: Floats, weight_sets: Ints, single: bool, rows: Fused) -> Statistics:
    """Run the E-step for each start."""
    counts = np.empty(params.shape)
    return Statistics(counts, _run(rows, params, weight_sets, single, counts=counts))


def average_log_likelihoods(rows: Fused, params: Floats, single: bool) -> Floats:
    """Return the log-likelihood of the average of fits, and their mean log-likelihood.

    With several sets of weights, fit `s` is for set `s % n_sets`, and the sets' results are summed.
    """
    n_sets = max(rows.weights.shape[1], 1)
    n_members = len(params) // n_sets
    log_probs = np.empty((len(params), rows.n_rows)) if n_members > 1 else _NO_ROWS
    alone = _run(rows, params, np.arange(len(params)) % n_sets, single, log_probs=log_probs).sum()
    if n_members == 1:
        return np.array([alone, alone])

    by_member = log_probs.reshape(n_members, n_sets, -1)
    weights = rows.weights.T if rows.weights.size else np.ones((1, rows.n_rows))
    # The floor leaves a row that no member allows at minus infinity, and not at NaN.
    best = np.maximum(by_member.max(axis=0), -np.finfo(np.float64).max)
    by_member -= best
    with np.errstate(divide="ignore"):
        together = best + np.log(np.exp(by_member, out=by_member).mean(axis=0))
    return np.array([(weights * np.where(weights > 0, together, 0)).sum(), alone / n_members])


def score(block: Block, parameters: Parameters, with_posterior: bool) -> tuple[Floats, Floats]:
    """Return each row's log-probability and, if asked, its posterior."""
    rows = fuse(block)._replace(weights=np.empty((len(block), 0)))
    log_probs = np.empty((1, len(block)))
    posteriors = np.empty((len(block) if with_posterior else 0, parameters.rank))
    params, weight_sets = parameters.as_start().array, np.zeros(1, np.int64)
    _run(rows, params, weight_sets, False, log_probs=log_probs, posteriors=posteriors)
    # The weights sum to 1 only to rounding, but an empty row is certain.
    log_probs[0, ~is_observed(block)] = 0
    return log_probs[0], posteriors


def with_row_priors(
    rows: Fused, tables: Parameters, log_priors: Floats
) -> tuple[Parameters, Floats, float]:
    """Run one model's E-step with class weights that differ by row, of shape (rows, classes).

    Return the expected counts, each row's posterior times its weight, and the log-likelihood.
    """
    flat = tables.as_start().copy()
    flat.weights[:] = 1
    counts, posteriors = np.empty(flat.array.shape), np.empty(log_priors.shape)
    results = {"counts": counts, "posteriors": posteriors}
    priors, sets = np.ascontiguousarray(log_priors), np.zeros(1, np.int64)
    total = _run(rows, flat.array, sets, False, **results, log_priors=priors)[0]
    return tables.like(counts[0]), posteriors, float(total)


def _run(
    rows: Fused,
    params: Floats,
    weight_sets: Ints,
    single: bool,
    counts: Floats = _NO_COUNTS,
    log_probs: Floats = _NO_ROWS,
    posteriors: Floats = _NO_ROWS,
    log_priors: Floats = _NO_ROWS,
) -> Floats:
    """Fill the results that are given, and return the log-likelihoods."""
    single, by_level = single and rows.suits_single, rows.owners is not None
    layout = _arrange(len(params), params.shape[2], len(rows.left), rows.n_rows, single, by_level)
    # NumPy asks for huge pages, which a table of many levels needs; Numba's allocator does not.
    space = np.empty(layout.size, np.float32 if single else np.float64)

    # Products are faster, and are done again as logarithms if one underflows.
    for in_logs in rows.needs_logs or single, True:
        log_likelihoods = np.zeros(len(params))
        priors = log_priors if in_logs or not log_priors.size else np.exp(log_priors)
        inputs = in_logs or None, *rows[:7], weight_sets, params, priors, *layout[:2], space
        kernel = e_step(in_logs, single, by_level)
        if kernel(*inputs, log_likelihoods, counts, log_probs, posteriors):
            break
    return log_likelihoods


@functools.lru_cache(maxsize=1024)
def _arrange(
    n_starts: int, rank: int, height: int, n_rows: int, single: bool, by_level: bool
) -> _Layout:
    width = _lanes(single)
    side_by_side = not by_level and _fit_side_by_side(n_starts, rank, width)
    n_slabs = rank if side_by_side else math.ceil(rank / width)
    stride = min(tall.BLOCK if by_level else joint.BLOCK, (n_rows // width + 1) * width)
    return _Layout(side_by_side, stride, space_needed(height, n_slabs, stride, side_by_side, width))


def _lanes(single: bool) -> int:
    return 2 * LANES if single else LANES


def _fit_side_by_side(n_starts: int, rank: int, width: int) -> bool:
    """Return whether a lane for each start takes fewer vectors than a lane for each class."""
    return rank * math.ceil(n_starts / width) < n_starts * math.ceil(rank / width)
