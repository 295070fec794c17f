"""The E-step on one chunk: which kernel runs it, and what is asked of it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels import joint, tall
from fastpmf._kernels.e_step import e_step, space_needed
from fastpmf._kernels.jit import Variant
from fastpmf._kernels.vector import LANES
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, is_observed
from fastpmf._rows.fused import Fused, fuse

# Single precision loses a weight outside these beside its neighbours, or to underflow.
_SINGLE_WEIGHTS = 1e-6, 1e6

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


def lanes_of(single: bool) -> int:
    """Count the numbers in one vector."""
    return 2 * LANES if single else LANES


def fit_side_by_side(n_starts: int, rank: int, single: bool) -> bool:
    """Return whether a lane for each start takes fewer vectors than a lane for each class."""
    width = lanes_of(single)
    return rank * -(-n_starts // width) < n_starts * -(-rank // width)


def expected_counts(rows: Fused, params: Floats, weight_sets: Ints, single: bool) -> Statistics:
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


def _run(
    rows: Fused,
    params: Floats,
    weight_sets: Ints,
    single: bool,
    counts: Floats = _NO_COUNTS,
    log_probs: Floats = _NO_ROWS,
    posteriors: Floats = _NO_ROWS,
) -> Floats:
    """Fill the results that are given, and return the log-likelihoods."""
    single = single and _suits_single(rows.weights)
    (n_starts, _, rank), width, by_level = params.shape, lanes_of(single), rows.owners is not None
    side_by_side = not by_level and fit_side_by_side(n_starts, rank, single)
    n_slabs = rank if side_by_side else math.ceil(rank / width)
    stride = min(tall.BLOCK if by_level else joint.BLOCK, (rows.n_rows // width + 1) * width)
    # NumPy asks for huge pages, which a table of many levels needs; Numba's allocator does not.
    size = space_needed(len(rows.left), n_slabs, stride, side_by_side, width)
    space = np.empty(size, np.float32 if single else np.float64)

    # Products are faster, and are done again as logarithms if one underflows.
    for in_logs in rows.needs_logs or single, True:
        log_likelihoods = np.zeros(n_starts)
        inputs = in_logs or None, *rows[:7], weight_sets, params, side_by_side, stride, space
        if e_step(Variant(in_logs, single, by_level))(
            *inputs, log_likelihoods, counts, log_probs, posteriors
        ):
            break
    return log_likelihoods


def _suits_single(weights: Floats) -> bool:
    least, most = _SINGLE_WEIGHTS
    return bool(weights.max(initial=0) <= most and not ((weights > 0) & (weights < least)).any())
