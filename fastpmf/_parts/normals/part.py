"""Numbers that are jointly normal in each class, with gaps (Ghahramani and Jordan 1994)."""

from collections.abc import Callable, Sequence

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._parameters import Parameters
from fastpmf._parts.derivatives import PartDerivatives
from fastpmf._parts.distribution import Distribution
from fastpmf._parts.margins import draw
from fastpmf._parts.normals.derivatives import NormalDerivatives
from fastpmf._parts.normals.distribution import JointNormal, LoneNormals
from fastpmf._parts.normals.moments import Moments, classes_first
from fastpmf._parts.normals.scores import JointScores, LoneScores, read_scores
from fastpmf._parts.part import TRACE, Part
from fastpmf._parts.reading import FEW_ROWS, Cells, Terms
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema
from fastpmf._shapes.scales import Scale, StandardScores

# Numbers up to which a random start's means spread as widely as the values do. With more, they
# spread less, or the first pass would leave classes with no rows.
START_SPREAD_NUMBERS = 8
# The range of a random start's variances, as logarithms of their share of the overall one.
START_LOG_VARIANCES = -3.0, 2.0

# What one extrapolation may shrink a class's size or spread to.
_SHRINK = 0.1
# Share of a class's variances below which rounding hides a direction.
_RESOLUTION = 1e-12


class Normals(Part):
    """One joint normal of the members' scores, or if they are lone, one normal for each.

    A normal of `k` numbers is a square of `k + 1` a side: 1, then the means in the rest of its
    first row and column, and the covariances.
    """

    def __init__(self, schema: Schema, names: Sequence[Name], scales: Sequence[Scale]) -> None:
        self._is_lone = is_lone = schema[names[0]].group is None
        super().__init__((is_lone, *((name, schema[name].shape) for name in names)), schema, names)
        self.scales = tuple(scales)
        self.n_normals, self.size = (len(names), 1) if is_lone else (1, len(names))
        self.shape = self.n_normals, self.size + 1, self.size + 1
        self.has_equal_variances = any(variable.equal_variance for variable in self.variables)
        self._floors = np.reshape([each.least_variance for each in scales], (-1, 1, self.size))
        # Ties put normal scores on their floor as a matter of course.
        self._may_collapse = np.array([each.unit is not None for each in scales])

    def count_parameters(self, rank: int) -> int:
        n_covariances = self.n_normals * self.size * (self.size + 1) // 2
        return rank * len(self.names) + (1 if self.has_equal_variances else rank) * n_covariances

    def count_informed(self, is_seen: Mask, rank: int) -> Ints:
        together = (is_seen @ is_seen.T)[np.triu_indices(len(is_seen))]
        n_spreads = 1 if self.has_equal_variances else rank
        return np.append(rank * is_seen.any(axis=1), n_spreads * together)

    def by_member(self, block: Floats) -> tuple[Floats, Floats]:
        """Return the scores' means and variances, of shape (members, ..., classes)."""
        moments = Moments.of(block)
        means, variances = (
            np.moveaxis(each, (-3, -1), (0, 1)).reshape(len(self.names), *each.shape[:-3], -1)
            for each in (moments.means, moments.variances)
        )
        return means, variances

    def independent(self, means: Floats, variances: Floats) -> Floats:
        """Undo `by_member`, with no covariances."""
        means, variances = (
            np.moveaxis(each.reshape(self.n_normals, self.size, *each.shape[1:]), (0, 1), (-3, -1))
            for each in (means, variances)
        )
        sizes = np.ones(means.shape[:-1])
        return Moments(sizes, means, variances[..., None] * np.eye(self.size)).block()

    def from_factors(self, parameters: Parameters) -> Floats:
        factors = map(parameters.factor, self.places)
        found = np.array([s.moments(f) for s, f in zip(self.scales, factors, strict=True)])
        return self.independent(found[:, 0], found[:, 1])

    def from_other(self, other: Part, theirs: Floats, block: Floats) -> None:
        if not isinstance(other, Normals):
            return
        shared = {}
        for member, (name, scale) in enumerate(zip(self.names, self.scales, strict=True)):
            source = other.scales[other.names.index(name)] if name in other.names else None
            if isinstance(source, StandardScores) and isinstance(scale, StandardScores):
                shift, slope = (source.centre - scale.centre) / scale.unit, source.unit / scale.unit
                shared[divmod(member, self.size)] = other.locate(name), shift, slope
            elif type(source) is type(scale):
                shared[divmod(member, self.size)] = other.locate(name), 0.0, 1.0
        for (normal, i), ((source_normal, a), shift, slope) in shared.items():
            ours, given = block[..., normal, :, :, :], theirs[..., source_normal, :, :, :]
            ours[..., 0, i + 1, :] = ours[..., i + 1, 0, :] = (
                shift + slope * given[..., 0, a + 1, :]
            )
            for j in range(self.size):
                (beside, b), _, other_slope = shared.get((normal, j), ((None, 0), 0.0, 0.0))
                if beside == source_normal:
                    ours[..., i + 1, j + 1, :] = slope * other_slope * given[..., a + 1, b + 1, :]

    def locate(self, name: Name) -> tuple[int, int]:
        """Find a member's normal, and its place in that."""
        return divmod(self.names.index(name), self.size)

    def marginals(self, block: Floats) -> list[Floats]:
        members = zip(self.scales, *self.by_member(block), strict=True)
        return [scale.probabilities(means, np.sqrt(v)).mT for scale, means, v in members]

    def moments(self, block: Floats, member: int) -> tuple[Floats, Floats] | None:
        if (scale := self.scales[member]).unit is None:
            return None
        normal, n = divmod(member, self.size)
        square = block[..., normal, :, :, :]
        deviations = np.sqrt(square[..., n + 1, n + 1, :])
        return scale.values(square[..., 0, n + 1, :]), scale.unit * deviations

    def at_random(self, starts: Parameters, shares: Floats, rng: np.random.Generator) -> Floats:
        """Draw each mean from its number's values.

        A start parts the rows by the numbers in which it is narrow, so the widths vary too.
        """
        shape, means = (starts.n_starts, starts.rank), []
        for n, scale in zip(self.places, self.scales, strict=True):
            own = shares[starts.offsets[n] : starts.offsets[n + 1], None]
            levels = draw(own, np.zeros(shape, np.int64).ravel(), rng)
            means.append(scale.scores(scale.variable.quantities)[levels].reshape(shape))
        spread = np.sqrt(min(1, START_SPREAD_NUMBERS / len(self.names)))
        logs = rng.uniform(*START_LOG_VARIANCES, (len(means), starts.n_starts, 1))
        logs = logs + rng.uniform(-1, 0, (len(means), *shape))
        return self.independent(spread * np.array(means), np.exp(spread * logs))

    def around(self, block: Floats, rows: Cells) -> Floats:
        means = np.nan_to_num(self.scores(rows)).reshape(-1, len(block), block.shape[-1])
        return self.independent(means, np.full(means.shape, policy.SEED_VARIANCE))

    def rules_out(self, block: Floats) -> bool:
        return False

    def widened(self, block: Floats, overall: Parameters, share: float) -> Floats:
        """Leave it alone, since the marginal's width would swell a narrow normal."""
        return block.copy()

    def scores(self, rows: Cells) -> Floats:
        """Return the scores, members by rows, with NaN for a gap."""
        if not 0 < len(rows) <= FEW_ROWS:
            return read_scores(self.places, self.scales, rows)[0]
        listed, members = rows.listed(), zip(self.places, self.scales, strict=True)
        return np.array(
            [[s.read_one(*row[n])[0] if n in row else np.nan for row in listed] for n, s in members]
        )

    def read(self, rows: Cells, tiles: Sequence[slice]) -> tuple[Sequence[Terms], Floats]:
        scores, log_slopes, ties = read_scores(self.places, self.scales, rows)
        if self._is_lone:
            return [LoneScores(np.ascontiguousarray(scores[:, tile])) for tile in tiles], log_slopes
        return [JointScores.of(scores[:, tile], ties[:, tile]) for tile in tiles], log_slopes

    def table(self, block: Floats) -> Floats:
        return block.reshape(len(block), -1, block.shape[-1])

    def gather(self, block: Floats, sums: Floats) -> tuple[Floats, list[Floats]]:
        """Move the sums, which are about the old means, to the new ones."""
        old, squares = Moments.of(block), classes_first(sums.reshape(block.shape))
        sizes = squares[..., 0, 0] + TRACE
        steps = squares[..., 0, 1:] / sizes[..., None]
        products = squares[..., 1:, 1:] + np.tril(squares[..., 1:, 1:], -1).mT
        covariances = (products + TRACE * old.covariances) / sizes[..., None, None]
        covariances -= steps[..., None] * steps[..., None, :]
        observed = sums.reshape(block.shape)[:, :, 1:, 0].reshape(len(block), len(self.names), -1)
        counts = Moments(sizes, old.means + steps, covariances).block()
        return counts, list(np.maximum(observed, 0).swapaxes(0, 1))

    def times(self, block: Floats, observed: Floats) -> Floats:
        sizes = observed.reshape(self.n_normals, self.size, -1).max(axis=1)
        return np.asarray(block * (sizes + TRACE)[:, None, None])

    def maximise(self, counts: Floats) -> Floats:
        sizes, means, covariances = Moments.of(counts)
        if self.has_equal_variances:
            shares = sizes / np.maximum(sizes.sum(axis=-1, keepdims=True), 1e-300)
            covariances = (shares[..., None, None] * covariances).sum(axis=-3, keepdims=True)
        units = self._floor_units(covariances)
        scaled = covariances / units
        if self.size == 1:
            covariances = np.maximum(scaled, 1) * units
        elif not _is_positive(scaled - np.eye(self.size)):
            strengths, directions = np.linalg.eigh(scaled)
            raised = (directions * np.maximum(1 - strengths, 0)[..., None, :]) @ directions.mT
            covariances = covariances + (raised + raised.mT) / 2 * units
        return Moments(np.ones_like(sizes), means, covariances).block()

    def collapsed(self, block: Floats) -> Mask:
        return np.asarray(self.on_floor(block) & self._may_collapse[:, None])

    def on_floor(self, block: Floats) -> Mask:
        """Mark the members that take part in a direction in which a class is on its floor."""
        covariances = Moments.of(block).covariances
        strengths, directions = np.linalg.eigh(covariances / self._floor_units(covariances))
        shares = (directions**2 * (strengths < 1.001)[..., None, :]).sum(axis=-1)
        found = (shares > 0.1 / self.size).mT.reshape(*shares.shape[:-3], len(self.names), -1)
        return np.asarray(found)

    def _floor_units(self, covariances: Floats) -> Floats:
        """Return what scales covariances so that their floor is 1 in every direction."""
        variances = covariances.diagonal(axis1=-2, axis2=-1)
        roots = np.sqrt(np.maximum(self._floors, _RESOLUTION * variances))
        return np.asarray(roots[..., None] * roots[..., None, :])

    def pool(self, first: Floats, second: Floats) -> Floats:
        one, other = Moments.of(first), Moments.of(second)
        sizes = one.sizes + other.sizes
        share = (other.sizes / np.maximum(sizes, 1e-300))[..., None]
        apart = other.means - one.means
        within = (1 - share[..., None]) * one.covariances + share[..., None] * other.covariances
        between = (share * (1 - share) * apart)[..., None] * apart[..., None, :]
        return Moments(sizes, one.means + share * apart, within + between).block()

    def cross_entropy(self, block: Floats, counts: Floats) -> Floats:
        model, seen = Moments.of(block), Moments.of(counts)
        apart = seen.means - model.means
        scatter = seen.covariances + apart[..., None] * apart[..., None, :]
        squares = np.linalg.solve(model.covariances, scatter).trace(axis1=-2, axis2=-1)
        each = squares + np.linalg.slogdet(model.covariances)[1] + self.size * np.log(2 * np.pi)
        return np.asarray((seen.sizes * each).sum(axis=-1) / 2)

    def add_prior(
        self, block: Floats, counts: Floats, smoothing: float, overall: Callable[[], Floats]
    ) -> Floats:
        """Add pseudo-rows that scatter as the classes usually do.

        The objective is the divergence of each class's covariance from their harmonic mean, the
        matrix that makes it least, so no step goes uphill. Means are not pulled: between classes
        that lie far apart, that would swell every variance.
        """
        if self.has_equal_variances:
            return np.zeros(len(block))
        strength, covariances = smoothing * self.size, Moments.of(block).covariances
        usual = np.linalg.inv(np.linalg.inv(covariances).mean(axis=-3, keepdims=True))
        seen = Moments.of(counts)
        counts += Moments(
            np.full(seen.sizes.shape, strength), seen.means, (usual + usual.mT) / 2
        ).block()
        surplus = np.linalg.slogdet(covariances)[1] - np.linalg.slogdet(usual)[1]
        return np.asarray(strength * surplus.sum(axis=(-2, -1)) / 2)

    def restrain(self, extrapolated: Floats, plain: Floats) -> Floats:
        """Give a class its plain step where it would lose most of its rows, or of its spread."""
        extrapolated = np.where(np.isfinite(extrapolated), extrapolated, plain)
        keeps_rows = extrapolated[..., :1, :1, :] > _SHRINK * plain[..., :1, :1, :]
        extrapolated = np.where(keeps_rows, extrapolated, plain)
        new, old = Moments.of(extrapolated).covariances, Moments.of(plain).covariances
        room = (new - _SHRINK * old) / self._floor_units(old) + np.eye(self.size)
        if _is_positive(room):
            return extrapolated
        keeps_spread = np.linalg.eigvalsh(room)[..., 0] > 0
        return np.where(keeps_spread[..., None, None, :], extrapolated, plain)

    def is_valid(self, block: Floats) -> bool:
        if not ((np.abs(block) < 1e70).all() and (block[:, 0, 0] == 1).all()):
            return False
        covariances = Moments.of(block).covariances
        is_symmetric = np.allclose(block, block.swapaxes(1, 2), atol=1e-12)
        return is_symmetric and _is_positive(
            covariances / self._floor_units(covariances) - 1e-3 * np.eye(self.size)
        )

    def distribution(self, block: Floats, factors: Sequence[Floats]) -> Distribution:
        return (LoneNormals if self._is_lone else JointNormal)(self, block, factors)

    def differentiate(self, block: Floats, counts: Floats) -> PartDerivatives:
        return NormalDerivatives(self, block)

    def overlap(self, first: Floats, second: Floats) -> Floats:
        one, other = Moments.of(first), Moments.of(second)
        apart = (one.means[:, :, None] - other.means[:, None])[..., None]
        middle = (one.covariances[:, :, None] + other.covariances[:, None]) / 2
        own, theirs, both = (
            np.linalg.slogdet(each)[1] for each in (one.covariances, other.covariances, middle)
        )
        squares = (apart * np.linalg.solve(middle, apart)).sum(axis=(-2, -1))
        logs = (own[:, :, None] + theirs[:, None]) / 4 - both / 2 - squares / 8
        return np.asarray(np.exp(logs).mean(axis=0))


def _is_positive(matrices: Floats) -> bool:
    """Return whether all are positive definite, which is far quicker to see than any eigenvalue."""
    if matrices.shape[-1] == 1:
        return bool((matrices > 0).all())
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True
