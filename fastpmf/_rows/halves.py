"""The E-step in two halves, so that a class prior can stand between them."""

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._kernels.halves import look_up, sum_by_entry
from fastpmf._kernels.vector import LANES
from fastpmf._parameters import Parameters
from fastpmf._parts.reading import from_slabs, to_slabs
from fastpmf._rows import passes
from fastpmf._rows.blocks import Block
from fastpmf._rows.fused import Fused
from fastpmf._rows.layout import Tile, Tiles

# Rows that are prepared together, so that their terms stay in the cache.
_ROWS = 2**13


class Halves:
    """A block's rows, in their order and unmerged, for starts that have the parts of `like`.

    Neither half reads the class weights or the rows' weights.
    """

    def __init__(self, block: Block, like: Parameters) -> None:
        self.n_rows = len(block)
        self._tiles: list[tuple[slice, Tile]] = []
        self._n_entries: list[int] = []
        for first in range(0, len(block), _ROWS):
            rows = passes.prepare(block.take(slice(first, first + _ROWS)), like)
            if isinstance(rows, Fused):
                rows = Tiles([Tile(0, rows, (), np.empty(0))], rows.n_rows, rows.weights, [])
            self._n_entries = rows.n_entries
            for tile in rows.tiles:
                begin = first + tile.first
                self._tiles.append((slice(begin, begin + tile.fused.n_rows), tile))

    def log_likelihoods(self, starts: Parameters) -> Floats:
        """Return each row's log-likelihood in each class, of shape (starts, rows, classes)."""
        tables, *of_parts = self._slabs(starts)
        tables[:, -1] = 1  # In place of the class weights.
        # With classes first, the sums over them run along whole rows of memory.
        found = np.empty((starts.n_starts, starts.rank, self.n_rows)).mT
        for span, (_, fused, parts, constants) in self._tiles:
            terms = np.empty((len(tables), fused.n_rows, LANES))
            look_up(fused.bounds, fused.cells, fused.left, fused.right, fused.common, tables, terms)
            for part, own in zip(parts, of_parts, strict=True):
                part.add_to(terms, own)
            found[:, span] = from_slabs(terms, starts.n_starts, starts.rank)
            if parts:
                found[:, span] += constants[:, None]
        return found

    def counts(self, starts: Parameters, posteriors: Floats) -> Parameters:
        """Sum weighted posteriors, of shape (starts, rows, classes), into expected counts."""
        tables, *of_parts = self._slabs(starts)
        sums, of_tile = [np.zeros_like(each) for each in (tables, *of_parts)], np.empty_like(tables)
        for span, (_, fused, parts, _) in self._tiles:
            shares = to_slabs(posteriors[:, span])
            sum_by_entry(
                fused.bounds, fused.cells, fused.left, fused.right, fused.common, shares, of_tile
            )
            sums[0] += of_tile
            for part, own, total in zip(parts, of_parts, sums[1:], strict=True):
                part.sum_into(total, own, shares)
        stacked = from_slabs(np.hstack(sums), starts.n_starts, starts.rank)
        return passes.unstack(starts, np.ascontiguousarray(stacked))

    def _slabs(self, starts: Parameters) -> list[Floats]:
        return list(map(to_slabs, passes.split(passes.stack(starts), self._n_entries)))


def bayes(log_joints: Floats) -> tuple[Floats, Floats]:
    """Turn rows' log-probabilities with each class into posteriors, in place.

    Also return each row's log-probability. An impossible row has a posterior of zeros.
    """
    # The floor leaves such a row at minus infinity, and not at NaN.
    best = np.maximum(log_joints.max(axis=-1), -np.finfo(np.float64).max)
    log_joints -= best[..., None]
    posteriors = np.exp(log_joints, out=log_joints)
    totals = posteriors.sum(axis=-1)
    posteriors /= np.maximum(totals, 1)[..., None]
    with np.errstate(divide="ignore"):
        return posteriors, best + np.log(totals)
