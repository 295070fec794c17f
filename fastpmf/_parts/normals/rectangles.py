"""The probabilities that standard normals with correlations give to rectangles, and draws in them.

Each number is conditioned on those before it, at a few points of what it allows (Genz 1992). The
rectangles' sides come as `Margin.reach` gives them, and may each be several intervals.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parts.margins import pick, point_within

# Points for one rectangle, which its classes share by what they may add to it. A class that cannot
# add this share of the whole gets none, and its sides count as independent.
_POINTS, _NEGLIGIBLE = 1024, 1e-4
# Points that each draw is picked from, and the sweeps that then move it.
_PROPOSALS, _SWEEPS = 8, 8
# For a table: the most points in a cell, and about the most numbers that it is summed from.
_MOST_POINTS, _MOST_NUMBERS = 32, 2**23
# A cell with less of a class's probability is left out of the later numbers' sums.
_LEAST_CELL = 1e-9


class _Rectangles(NamedTuple):
    """One in each column, with its narrowest side first, since the first side's share is exact."""

    # Of shape (sides, columns): where each side stood before.
    order: Ints
    # Cholesky factors, of shape (sides, sides, columns), and scores (2, sides, intervals, columns).
    roots: Floats
    bounds: Floats

    @classmethod
    def of(cls, correlations: Floats, members: Ints, classes: Ints, sides: Floats) -> "_Rectangles":
        """Take each column's `members` and class, and its `sides` in the shape of `bounds`."""
        from scipy.special import ndtri

        order = np.argsort((sides[1] - sides[0]).sum(axis=1), axis=0, kind="stable")
        members = np.take_along_axis(members, order, axis=0)
        roots = np.zeros((len(order), *order.shape))
        for j, i in zip(*np.tril_indices(len(order)), strict=True):
            rest = correlations[classes, members[j], members[i]] - (roots[j] * roots[i]).sum(axis=0)
            roots[j, i] = np.sqrt(np.maximum(rest, 1e-12)) if i == j else rest / roots[i, i]
        return cls(order, roots, ndtri(np.take_along_axis(sides, order[None, :, None], axis=1)))

    def walk(self, owners: Ints, points: Floats) -> tuple[Floats, Floats]:
        """Turn points of a unit cube into the noise behind points of the `owners`, and weights.

        The last side has a point only if it is to be drawn.
        """
        noise, weights = np.empty((len(self.order), len(owners))), np.ones(len(owners))
        for j, roots in enumerate(self.roots):
            roots, bounds = (
                roots[: j + 1].take(owners, axis=1),
                self.bounds[:, j].take(owners, axis=2),
            )
            centres = np.einsum("ip,ip->p", roots[:j], noise[:j])
            noise[j], shares = _cut(
                bounds, centres, roots[j], points[j] if j < len(points) else None
            )
            weights *= shares
        return noise, weights


def _cut(
    bounds: Floats, centres: Floats, deviations: Floats, points: Floats | None
) -> tuple[Floats | float, Floats]:
    """Return the standard noise at each point of a normal within bounds, and their probability."""
    from scipy.special import ndtr, ndtri

    lows, highs = ndtr((bounds - centres) / deviations)
    shares = (highs - lows).sum(axis=0)
    if points is None:
        return 0.0, shares
    return ndtri(np.clip(point_within(lows, highs, points), 1e-300, 1 - 1e-16)), shares


def _even_points(numbers: Ints, counts: Ints, shifts: Ints, n_sides: int) -> Floats:
    """Spread each run of `counts` points evenly over a cube. Each shift moves them its way."""
    # The powers of a generalised golden ratio step through a cube most evenly (Roberts 2018).
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (n_sides + 1))
    steps = ratio ** -np.arange(1, n_sides + 1)[:, None]
    points = steps * numbers + (np.sqrt(2 + np.arange(n_sides) / math.pi)[:, None] * shifts + 0.5)
    points -= np.floor(points)
    # The first side, which matters most, is cut into equal parts.
    points[:1] = (numbers + points[:1]) / counts
    return np.asarray(points)


def rectangle_probabilities(
    correlations: Floats, members: Ints, sides: Floats, weights: Floats
) -> Floats:
    """Return each rectangle's probability in each class, in which it has these `weights`.

    `members` has the shape (sides, rectangles), and `sides` (2, sides, intervals, rectangles,
    classes).
    """
    shares = (sides[1] - sides[0]).sum(axis=1)
    found = shares.prod(axis=0)
    if len(shares) == 1:
        return np.asarray(found)
    least, most = weights * found, weights * shares.min(axis=0)
    owners, classes = np.nonzero(most > _NEGLIGIBLE * least.sum(axis=1, keepdims=True))
    worth = np.sqrt(least * most)[owners, classes] + 1e-300
    counts = np.ceil(_POINTS * worth / np.bincount(owners, worth)[owners]).astype(np.int64)
    rectangles = _Rectangles.of(
        correlations, members[:, owners], classes, sides[..., owners, classes]
    )

    columns = np.arange(len(counts)).repeat(counts)
    numbers = np.arange(len(columns)) - (counts.cumsum() - counts)[columns]
    points = _even_points(numbers, counts[columns], classes[columns], len(shares) - 1)
    found[owners, classes] = np.bincount(columns, rectangles.walk(columns, points)[1]) / counts
    return np.asarray(found)


def draw_in_rectangle(
    correlations: Floats, members: Ints, sides: Floats, classes: Ints, rng: np.random.Generator
) -> Floats:
    """Draw the members' standard scores in each of `classes`, within one rectangle's `sides`."""
    used, owners = np.unique(classes, return_inverse=True)
    rectangles = _Rectangles.of(
        correlations, members[:, None].repeat(len(used), 1), used, sides[..., used]
    )
    n_sides, n_rows = len(members), len(classes)
    noise, weights = rectangles.walk(
        owners.repeat(_PROPOSALS), rng.random((n_sides, n_rows * _PROPOSALS))
    )
    picked = _PROPOSALS * np.arange(n_rows) + pick(
        weights.reshape(n_rows, _PROPOSALS), rng.random(n_rows)
    )
    scores = np.einsum("jip,ip->jp", rectangles.roots.take(owners, axis=2), noise[:, picked])

    # So few proposals lean toward the first sides' own margins, which Gibbs's sweeps undo.
    inverses = np.linalg.inv(rectangles.roots.transpose(2, 0, 1))
    precisions = (inverses.mT @ inverses).transpose(1, 2, 0).take(owners, axis=2)
    bounds = rectangles.bounds.take(owners, axis=3)
    for j in np.tile(np.arange(n_sides), _SWEEPS * (n_sides > 1)):
        centres = scores[j] - np.einsum("ip,ip->p", precisions[j], scores) / precisions[j, j]
        deviations = precisions[j, j] ** -0.5
        moved, shares = _cut(bounds[:, j], centres, deviations, rng.random(n_rows))
        scores[j] = np.where(shares > 1e-12, centres + deviations * moved, scores[j])
    return np.take_along_axis(scores, np.argsort(rectangles.order, axis=0)[:, owners], axis=0)


class Axis(NamedTuple):
    """One class's cells of one number: the chances that part them, and each one's level or -1."""

    cuts: Floats
    levels: Ints
    n_levels: int


def cell_probabilities(correlations: Floats, axes: Sequence[Axis], n_classes: int) -> Floats:
    """Return one class's flat table over the levels of some axes, which may each have one."""
    from scipy.special import ndtr, ndtri

    root, sizes = np.linalg.cholesky(correlations), [len(axis.levels) for axis in axes]
    noise, masses = np.zeros((1, 0)), np.ones(1)
    cells: Ints = np.zeros(1, np.int64)
    for j, (cuts, levels, n_levels) in enumerate(axes):
        below = ndtr((ndtri(cuts) - (noise @ root[j, :j])[:, None]) / root[j, j])
        masses = masses[:, None] * np.diff(below) * (levels >= 0)
        cells = cells[:, None] * n_levels + np.maximum(levels, 0)
        if j == len(axes) - 1:
            break
        whole = masses.sum()
        owners, kept = np.nonzero(masses > _LEAST_CELL * whole)
        room = _MOST_NUMBERS / n_classes / max(len(kept), 1) / math.prod(sizes[j + 1 :])
        n_points = int(np.clip(room ** (1 / (len(axes) - 1 - j)), 1, _MOST_POINTS))
        lows, highs = below[owners, kept, None], below[owners, kept + 1, None]
        points = lows + (highs - lows) * (np.arange(n_points) + 0.5) / n_points
        drawn = ndtri(np.clip(points, 1e-300, 1 - 1e-16)).ravel()
        noise = np.column_stack([noise[owners].repeat(n_points, axis=0), drawn])
        masses, cells = masses[owners, kept].repeat(n_points), cells[owners, kept].repeat(n_points)
        masses *= whole / max(masses.sum(), 1e-300)
    size = math.prod(axis.n_levels for axis in axes)
    return np.bincount(cells.ravel(), masses.ravel(), size).astype(np.float64)
