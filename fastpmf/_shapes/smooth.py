"""Smooth tables: in each class, a mixture of a few fixed, overlapping bumps."""

from functools import cached_property

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats
from fastpmf._schema.schema import Variable
from fastpmf._shapes.directions import curves, normal_scores
from fastpmf._shapes.scales import NormalScores, RoundedValues, Scale
from fastpmf._shapes.shape import Derivatives, Mixture, Shape, exponential_family, free_logits


class Smooth(Shape):
    """Each bump has a run of levels around its centre, whose sum in a point is its weight.

    The bumps divide the marginal among them, so one class can match that exactly.
    """

    bins = policy.FINE_BINS

    def __init__(self, variable: Variable) -> None:
        super().__init__(variable)
        self._marginal = np.array(variable.constants)[:, None]

    @cached_property
    def mixture(self) -> Mixture:
        """The bumps, which a number in a group never needs."""
        scores = normal_scores(self.variable, self._marginal[:, 0])[:, None]
        n_bumps = min(policy.BUMPS, len(scores) // 2 + 1)
        low, high = np.clip([scores.min(), scores.max()], -policy.OUTER_BUMP, policy.OUTER_BUMP)
        # A value that fills many rows spans several of these places, and takes one bump.
        nearest = np.abs(scores - np.linspace(low, high, n_bumps)).argmin(axis=0)
        distances = np.abs(scores - scores[np.unique(nearest), 0])
        width = policy.BUMP_WIDTH * (high - low) / (n_bumps - 1)
        squares = (distances / width) ** 2
        heights = np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)
        heights *= self._marginal / heights.sum(axis=1, keepdims=True)
        runs = np.eye(distances.shape[1])[distances.argmin(axis=1)]
        return Mixture(heights / heights.sum(axis=0), runs)

    @property
    def n_preset(self) -> int:
        """What the marginal adds within the bumps."""
        return len(self._marginal) - len(self.mixture.components.T)

    @classmethod
    def constants(cls, variable: Variable, shares: Floats) -> tuple[float, ...]:
        """Keep the marginal that the bumps divide."""
        return tuple(shares.tolist())

    @classmethod
    def has_valid_constants(cls, variable: Variable) -> bool:
        return super().has_valid_constants(variable) and all(0 < x < 1 for x in variable.constants)

    def scale(self) -> Scale | None:
        return NormalScores(self.variable, self._marginal[:, 0])

    def directions(self, shares: Floats, main: float) -> Floats:
        return curves(self.variable, shares, main)

    def count_parameters(self, rank: int) -> int:
        """Count the bumps' weights, and what the marginal adds within the bumps."""
        return rank * (len(self.mixture.components.T) - 1) + self.n_preset

    def point(self, factor: Floats) -> Floats:
        weights = self._inverse @ factor
        return self.mixture.spread @ np.where(weights > 0, weights, policy.ZERO_MIX)

    def derivatives(self, factor: Floats, counts: Floats) -> Derivatives:
        """Take the logits of the bumps' weights. The marginal within the bumps counts as known."""
        weights = np.maximum(self._inverse @ factor, 0)
        # Levels by bumps by classes: the chance that each bump gave the level.
        joint = self.mixture.components[..., None] * weights
        origins = joint / np.maximum(factor, 1e-300)[:, None]
        bump_counts = np.einsum("lf,lbf->bf", counts, origins)
        bumps = exponential_family(weights, bump_counts, free_logits(weights, bump_counts))
        scores = np.einsum("lbf,bfk->lfk", origins, bumps.scores)
        hidden = np.einsum("bf,bfj,bfk->jk", bump_counts, bumps.scores, bumps.scores)
        seen = np.einsum("lf,lfj,lfk->jk", counts, scores, scores)
        return Derivatives(scores, bumps.information - hidden + seen, factor[..., None] * scores)

    @cached_property
    def _inverse(self) -> Floats:
        root = np.sqrt(self._marginal)
        return np.asarray(np.linalg.pinv(self.mixture.components / root) / root.T)


class Linear(Smooth):
    """A smooth table, which joins a group by its values, so that straight relations stay so."""

    @classmethod
    def obstacle(cls, variable: Variable) -> str | None:
        return None if (np.abs(variable.quantities) < 1e100).all() else "it has vast values"

    def scale(self) -> Scale:
        return RoundedValues(self.variable, self._marginal[:, 0])
