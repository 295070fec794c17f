"""The derivatives of normals, by their scores' means and covariances.

A row with gaps has the precision `P` of its observed members, with zeros for the rest. With
`z = P (row - mean)`, its log-density has the slope `z` in the mean, and `(z z' - P) / 2` in the
covariance. Values that stand for ranges, of the variances `T`, add `Q T Q / 2` to that, where `Q`
is the precision of all the members.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parts.derivatives import HELD, PartDerivatives, Slopes, numbered
from fastpmf._parts.normals.bins import binned_covariance_slopes, binned_slopes
from fastpmf._parts.normals.moments import Moments
from fastpmf._parts.normals.scores import read_scores
from fastpmf._parts.reading import Cells

if TYPE_CHECKING:
    from fastpmf._parts.normals.part import Normals

# From four arrays of indices, each normal's `A[a, b] * B[c, d]`, or a sum of such.
_Products: TypeAlias = Callable[[Ints, Ints, Ints, Ints], Floats]


class NormalDerivatives(PartDerivatives):
    """A normal's entries are its means, and then the upper triangle of its covariances.

    Equal variances give all classes the same parameters for that triangle.
    """

    part: "Normals"

    def __init__(self, part: "Normals", block: Floats) -> None:
        # Classes come first here, and then normals.
        _, self._means, self._covariances = (each.swapaxes(0, 1) for each in Moments.of(block))
        self._k = part.size
        self._i, self._j = i, j = np.triu_indices(part.size)
        # Each covariance's place in the triangle. An entry off the diagonal stands for two.
        self._pairs = np.empty((part.size, part.size), np.int64)
        self._pairs[i, j] = self._pairs[j, i] = np.arange(len(i))
        self._halves = np.where(i == j, 0.5, 1.0)

        on_floor = part.on_floor(block)
        is_low = on_floor.T.reshape(self._means.shape)
        is_free = ~(is_low[..., i] | is_low[..., j])
        spreads = numbered(is_free[:1] if part.has_equal_variances else is_free)
        spreads = np.where(is_free & (spreads != HELD), spreads + self._means.size, HELD)
        means = np.arange(self._means.size).reshape(self._means.shape)
        self._entries: Ints = np.concatenate([means, spreads], axis=-1)
        super().__init__(part, self._entries.reshape(len(means), -1))
        self.on_floor = on_floor

    def _residuals(self, rows: Cells) -> Iterator[tuple[Floats, Floats]]:
        """Yield each class's `z` and the triangle of its `P`, of shape (normals, rows, ...)."""
        values = self.part.scores(rows).reshape(-1, self._k, len(rows)).mT
        is_seen = ~np.isnan(values)
        flat = is_seen.reshape(-1, self._k)
        keys = np.ascontiguousarray(np.packbits(flat, axis=1))
        _, firsts, patterns = np.unique(keys.view(f"S{keys.shape[1]}")[:, 0], True, True)
        both = flat[firsts, :, None] & flat[firsts, None, :]
        own = np.arange(len(values))[:, None], patterns.reshape(len(values), -1)
        for means, covariances in zip(self._means, self._covariances, strict=True):
            inverses = np.linalg.inv(np.where(both, covariances[:, None], np.eye(self._k))) * both
            precisions, apart = inverses[own], np.where(is_seen, values - means[:, None], 0)
            yield np.einsum("nrab,nrb->nra", precisions, apart), precisions[..., self._i, self._j]

    def _ties(self, rows: Cells) -> Floats:
        """Return the diagonal of `T`, of shape (normals, rows, members)."""
        variances = read_scores(self.part.places, self.part.scales, rows)[2]
        return np.asarray(variances.reshape(-1, self._k, len(rows)).mT)

    def scores(self, rows: Cells) -> list[Floats]:
        found, ties, wholes = [], self._ties(rows), np.linalg.inv(self._covariances)
        classes = zip(self._residuals(rows), wholes, self._numbers, strict=True)
        for (z, precisions), whole, numbers in classes:
            blur = ties @ (whole[..., self._i] * whole[..., self._j]) if ties.any() else 0
            by_spread = self._halves * (z[..., self._i] * z[..., self._j] + blur - precisions)
            scores = np.concatenate([z, by_spread], axis=-1).swapaxes(0, 1).reshape(len(rows), -1)
            found.append(scores[:, numbers != HELD])
        return found

    def information(self, rows: Cells, shares: Floats) -> Floats:
        found, k, i, j, pairs = self._zeros(), self._k, self._i, self._j, self._pairs
        ties, wholes = shares.T @ self._ties(rows), np.linalg.inv(self._covariances)
        for f, (z, precisions) in enumerate(self._residuals(rows)):
            weighted, squares = shares[:, f] * precisions.mT, z[..., i] * z[..., j]
            total, by_z = weighted.sum(axis=-1), weighted @ z
            across = self._halves * (by_z[:, pairs[:, i], j] + by_z[:, pairs[:, j], i])
            within = self._traces(self._from_triangles(weighted @ (squares - precisions / 2)))
            blur = wholes[f] * ties[:, f, None] @ wholes[f]
            within += self._traces(_from_matrices(wholes[f], blur))
            means, spreads = self._entries[f, :, :k], self._entries[f, :, k:]
            _add(found, means, means, total[:, pairs])
            _add(found, means, spreads, across)
            _add(found, spreads, means, across.mT)
            _add(found, spreads, spreads, within)
            self._bend(found, f, shares[:, f] @ z, (shares[:, f] @ squares - total) / 2)
        return found[:-1, :-1]

    def prior_information(self, smoothing: float) -> Floats:
        """Differentiate the objective of `Normals.add_prior`, whose centre moves as well."""
        found, spreads = self._zeros(), self._entries[..., self._k :]
        if self.part.has_equal_variances or not smoothing:
            return found[:-1, :-1]
        strength, precisions = smoothing * self._k / 2, np.linalg.inv(self._covariances)
        usual, rank = np.linalg.inv(precisions.mean(axis=0)), len(precisions)
        for f, g in product(range(rank), repeat=2):
            through = precisions[f] @ usual @ precisions[g]
            block = -self._traces(_from_matrices(through, through.mT)) / rank
            if f == g:
                block += self._traces(_from_matrices(precisions[f], 2 * through - precisions[f]))
                self._bend(found, f, 0.0, strength * (through - precisions[f])[:, 0])
            _add(found, spreads[f], spreads[g], strength * block)
        return found[:-1, :-1]

    def _zeros(self) -> Floats:
        """Make room for a matrix, with a last row and column that take what is `HELD`."""
        return np.zeros((self.size + 1, self.size + 1))

    def _bend(self, found: Floats, f: int, by_mean: Floats | float, by_variance: Floats) -> None:
        """Take lone normals' curvature along their natural parameters, given a class's gradient.

        That changes nothing at a maximum. It keeps the information positive away from one, as in
        a second-format file, which was fitted on bins.
        """
        if self._k == 1:
            means, spreads = self._entries[f, :, :1], self._entries[f, :, 1:]
            variances = self._covariances[f, :, 0]
            found[means, spreads] -= by_mean / variances
            found[spreads, means] -= by_mean / variances
            found[spreads, spreads] -= 2 * by_variance / variances

    def _traces(self, times: _Products) -> Floats:
        """Return `trace(E A F B)`, where E and F each move one entry of the triangle."""
        i, j, k, m = self._i[:, None], self._j[:, None], self._i, self._j
        total = times(j, k, m, i) + times(j, m, k, i) + times(i, k, m, j) + times(i, m, k, j)
        return np.asarray(total * np.outer(self._halves, self._halves))

    def _from_triangles(self, sums: Floats) -> _Products:
        return lambda a, b, c, d: sums[:, self._pairs[a, b], self._pairs[c, d]]

    def _of_member(self, member: int) -> tuple[Floats, Floats, Ints]:
        """Return a member's means and variances, and their parameters in each class."""
        normal, n = divmod(member, self._k)
        columns = self._entries[:, normal, [n, self._k + self._pairs[n, n]]]
        return self._means[:, normal, n], self._covariances[:, normal, n, n], columns

    def factor_slopes(self, member: int) -> Slopes:
        means, variances, columns = self._of_member(member)
        return Slopes(binned_slopes(self.part.scales[member], means, variances), columns)

    def moment_slopes(self, member: int) -> tuple[Slopes, Slopes] | None:
        if (unit := self.part.scales[member].unit) is None:
            return None
        _, variances, columns = self._of_member(member)
        by_mean = Slopes(np.full((len(columns), 1), unit), columns[:, :1])
        return by_mean, Slopes(1 / variances[:, None], columns[:, 1:])

    def covariance_slopes(self, first: int, second: int) -> Slopes:
        members = [first, second]
        scales = [self.part.scales[member] for member in members]
        own = self._entries[:, 0, [self._k + self._pairs[first, second]]]
        units = [scale.unit for scale in scales if scale.unit is not None]
        if len(units) == 2:
            return Slopes(np.full(own.shape, np.prod(units)), own)
        moments = self._means[:, 0, members], self._covariances[:, 0, members][..., members]
        slopes = [binned_covariance_slopes(scales, *each) for each in zip(*moments, strict=True)]
        return Slopes(np.array(slopes), np.hstack([*(self._of_member(n)[2] for n in members), own]))


def _from_matrices(first: Floats, second: Floats) -> _Products:
    return lambda a, b, c, d: first[:, a, b] * second[:, c, d]


def _add(matrix: Floats, rows: Ints, columns: Ints, blocks: Floats) -> None:
    """Add each normal's block at its parameters."""
    matrix[rows[..., None], columns[:, None]] += blocks
