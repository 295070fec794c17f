"""The E-step on one chunk: which kernel runs it, and what is asked of it."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels import joint, tall
from fastpmf._kernels.e_step import e_step, space_needed
from fastpmf._kernels.jit import Variant
from fastpmf._kernels.vector import LANES
from fastpmf._parameters import Parameters
from fastpmf._parts.part import parts_in
from fastpmf._parts.reading import from_slabs, to_slabs
from fastpmf._rows.blocks import Block, is_observed
from fastpmf._rows.fused import Fused, fuse
from fastpmf._rows.layout import Layout, Tiles

_NO_COUNTS, _NO_ROWS = np.empty((0, 0, 0)), np.empty((0, 0))

Prepared: TypeAlias = Fused | Tiles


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


class _Arrangement(NamedTuple):
    """How the kernel arranges one call; see `_kernels.slabs`."""

    side_by_side: bool
    stride: int
    # Numbers in the space that it works in.
    size: int


def starts_per_task(look_ups: int, n_starts: int, rank: int, single: bool) -> int:
    """Count the starts that make one task for a thread, on a chunk of so many look-ups."""
    width = _lanes(single)
    size = max(1, policy.E_STEP_TASK // (look_ups * math.ceil(rank / width)))
    if size < n_starts and _fit_side_by_side(min(n_starts, width), rank, width):
        return math.ceil(size / width) * width
    return size


def expected_counts(params: Floats, weight_sets: Ints, single: bool, rows: Prepared) -> Statistics:
    """Run the E-step for each start."""
    counts = np.empty(params.shape)
    return Statistics(counts, _run(rows, params, weight_sets, single, counts=counts))


def on_some_tiles(share: slice, task: Callable[[Prepared], Statistics], rows: Tiles) -> Statistics:
    """Run an E-step on a share of a chunk, which other threads do the rest of."""
    return task(rows._replace(tiles=rows.tiles[share]))


def log_probs_of(fits: Parameters, rows: Prepared) -> Floats:
    """Return each row's log-probability under each fit, of shape (fits, rows)."""
    found = np.empty((fits.n_starts, rows.n_rows))
    _run(rows, stack(fits), np.zeros(fits.n_starts, np.int64), False, log_probs=found)
    return found


def of_average(log_probs: Floats) -> Floats:
    """Turn the fits' log-probabilities, which it overwrites, into those of their average."""
    if len(log_probs) == 1:
        return np.asarray(log_probs[0])
    # The floor leaves a row that no fit allows at minus infinity, and not at NaN.
    best = np.maximum(log_probs.max(axis=0), -np.finfo(np.float64).max)
    log_probs -= best
    with np.errstate(divide="ignore"):
        return np.asarray(best + np.log(np.exp(log_probs, out=log_probs).mean(axis=0)))


def log_likelihood_of_average(fits: Parameters, rows: Prepared) -> float:
    """Return the weighted log-likelihood of the average of `fits`."""
    found = of_average(log_probs_of(fits, rows))
    weights = rows.weights[:, 0] if rows.weights.size else np.ones(rows.n_rows)
    return float((weights * np.where(weights > 0, found, 0)).sum())


def prepare(block: Block, parameters: Parameters) -> Prepared:
    """Prepare rows, in their order, for passes with parameters that have the same parts."""
    parts = parts_in(parameters)
    return Layout(parts, block.offsets).prepare(block) if parts else fuse(block)


def stack(starts: Parameters) -> Floats:
    """Return the one array that the E-step reads."""
    parts = parts_in(starts)
    return Layout(parts, starts.offsets).stack(starts) if parts else starts.array


def split(params: Floats, n_entries: list[int]) -> list[Floats]:
    """Cut that array into what is looked up, and the tables of the parts that are computed."""
    borders = accumulate(n_entries, initial=params.shape[1] - sum(n_entries))
    return [params[:, first:end] for first, end in pairwise([0, *borders])]


def unstack(starts: Parameters, sums: Floats) -> Parameters:
    """Turn the E-step's sums for `stack(starts)` into counts."""
    parts = parts_in(starts)
    return Layout(parts, starts.offsets).unstack(starts, sums) if parts else starts.like(sums)


def score(block: Block, parameters: Parameters, with_posterior: bool) -> tuple[Floats, Floats]:
    """Return each row's log-probability and, if asked, its posterior."""
    rows = prepare(block if block.weights is None else replace(block, weights=None), parameters)
    log_probs = np.empty((1, len(block)))
    posteriors = np.empty((len(block) if with_posterior else 0, parameters.rank))
    params, weight_sets = stack(parameters.as_start()), np.zeros(1, np.int64)
    _run(rows, params, weight_sets, False, log_probs=log_probs, posteriors=posteriors)
    # The weights sum to 1 only to rounding, but an empty row is certain.
    log_probs[0, ~is_observed(block)] = 0
    return log_probs[0], posteriors


def _run(
    rows: Prepared,
    params: Floats,
    weight_sets: Ints,
    single: bool,
    counts: Floats = _NO_COUNTS,
    log_probs: Floats = _NO_ROWS,
    posteriors: Floats = _NO_ROWS,
    densities: Floats = _NO_COUNTS,
) -> Floats:
    """Fill the results that are given, and return the log-likelihoods."""
    if isinstance(rows, Tiles):
        return _run_tiles(rows, params, weight_sets, counts, log_probs, posteriors)
    single, by_level = single and rows.suits_single, rows.owners is not None
    layout = _arrange(len(params), params.shape[2], len(rows.left), rows.n_rows, single, by_level)
    # NumPy asks for huge pages, which a table of many levels needs; Numba's allocator does not.
    space = np.empty(layout.size, np.float32 if single else np.float64)

    # Products are faster, and are done again as logarithms if one underflows.
    for in_logs in rows.needs_logs or single or len(densities) > 0, True:
        log_likelihoods = np.zeros(len(params))
        variant = Variant(in_logs, single, by_level)
        terms = densities if variant.takes_densities else None
        inputs = in_logs or None, *rows[:7], weight_sets, params, terms, *layout[:2], space
        if e_step(variant)(*inputs, log_likelihoods, counts, log_probs, posteriors):
            break
    return log_likelihoods


def _run_tiles(
    rows: Tiles,
    params: Floats,
    weight_sets: Ints,
    counts: Floats,
    log_probs: Floats,
    posteriors: Floats,
) -> Floats:
    """Do as `_run` does, with the parts' terms before and after each tile's E-step."""
    (n_starts, _, rank), totals = params.shape, np.zeros(len(params))
    counts[:] = 0
    if not rows.tiles:
        return totals
    tables, *of_parts = split(params, rows.n_entries)
    tables, of_parts = np.ascontiguousarray(tables), list(map(to_slabs, of_parts))
    sums = [np.zeros_like(each) for each in of_parts] if len(counts) else []
    tile_counts = np.empty(tables.shape) if len(counts) else _NO_COUNTS
    for first, fused, parts, constants in rows.tiles:
        span = slice(first, first + fused.n_rows)
        terms = np.zeros((len(of_parts[0]), fused.n_rows, LANES))
        for part, own in zip(parts, of_parts, strict=True):
            part.add_to(terms, own)
        tile_logs = np.empty((len(log_probs), fused.n_rows))
        results = tile_counts, tile_logs, posteriors[span]
        totals += _run(fused, tables, weight_sets, False, *results, terms)
        weighted = fused.weights.T if fused.weights.size else np.ones((1, 1))
        totals += (weighted * constants).sum(axis=1)[weight_sets]
        if len(log_probs):
            log_probs[:, span] = tile_logs + constants
        if len(counts):
            counts[:, : tables.shape[1]] += tile_counts
            for part, own, total in zip(parts, of_parts, sums, strict=True):
                part.sum_into(total, own, terms)
    if len(counts):
        counts[:, tables.shape[1] :] = from_slabs(np.hstack(sums), n_starts, rank)
    return totals


@functools.lru_cache(maxsize=1024)
def _arrange(
    n_starts: int, rank: int, height: int, n_rows: int, single: bool, by_level: bool
) -> _Arrangement:
    width = _lanes(single)
    side_by_side = not by_level and _fit_side_by_side(n_starts, rank, width)
    n_slabs = rank if side_by_side else math.ceil(rank / width)
    stride = min(tall.BLOCK if by_level else joint.BLOCK, (n_rows // width + 1) * width)
    return _Arrangement(
        side_by_side, stride, space_needed(height, n_slabs, stride, side_by_side, width)
    )


def _lanes(single: bool) -> int:
    return 2 * LANES if single else LANES


def _fit_side_by_side(n_starts: int, rank: int, width: int) -> bool:
    """Return whether a lane for each start takes fewer vectors than a lane for each class."""
    return rank * math.ceil(n_starts / width) < n_starts * math.ceil(rank / width)
