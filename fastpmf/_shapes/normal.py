"""Normal tables, as in latent profile analysis."""

import math

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats
from fastpmf._base.errors import listing
from fastpmf._schema.labels import Label, is_number
from fastpmf._schema.schema import Variable
from fastpmf._shapes.directions import standardised
from fastpmf._shapes.shape import Derivatives, Shape

# The least logarithm of a table's entry, so that no outlier is impossible in every class.
_LEAST_LOG = -600.0
# What rounding to the usual spacing adds to a variance. A class on one value keeps this much.
_LEAST_VARIANCE = 1 / 12


class Normal(Shape):
    """A point stands for the normal that has its mean and variance, so the M-step is plain.

    The E-step multiplies densities: of each bin, the geometric mean over the values in it.
    """

    bins, fewest_levels, is_density = (128, policy.FINE_BINS[1]), 1, True

    def __init__(self, variable: Variable) -> None:
        super().__init__(variable)
        values, contents = variable.numbers(), variable.contents
        self._order = np.argsort(values, kind="stable")
        rising = values[self._order]
        # Values are kept in units of their usual spacing, about their middle.
        self._centre = float(np.median(rising))
        self._unit = float(np.median(np.diff(np.unique(rising))))
        self._values = (values - self._centre) / self._unit
        within = np.zeros(len(values)) if contents is None else contents.deviations / self._unit
        self._variances = within**2
        edges = rising[:-1] / 2 + rising[1:] / 2 if variable.edges is None else variable.edges
        if contents is not None:
            # An edge is its bin's last value, and the next bin begins halfway to its first.
            edges = np.array(edges) / 2 + contents.quantiles[1:, 0] / 2
        self._edges = np.array([-np.inf, *(np.array(edges) - self._centre) / self._unit, np.inf])
        # The narrowest class then has a table entry of 1.
        self.log_scale = math.log(self._unit * math.sqrt(2 * math.pi * _LEAST_VARIANCE))

    @classmethod
    def obstacle(cls, variable: Variable) -> str | None:
        if not variable.numeric:
            return f"it has labels that are not numbers ({listing(variable.labels, 3)})"
        if not (np.abs(variable.numbers()) < 1e100).all():
            return "it has infinite or vast values"
        return "it has only one value or bin" if len(np.unique(variable.numbers())) < 2 else None

    @classmethod
    def admits(cls, label: Label) -> bool:
        return is_number(label) and abs(label) < 1e100

    def directions(self, shares: Floats, main: float) -> Floats:
        line = standardised(self.variable.numbers(), shares)
        return np.column_stack([main * line, policy.FINISH_CURVE * (line**2 - 1)])

    def count_parameters(self, rank: int) -> int:
        return 2 * rank

    def table(self, point: Floats) -> Floats:
        squares, variances = self._spreads(point)[1:]
        logs = -0.5 * (squares / variances + np.log(variances / _LEAST_VARIANCE))
        return np.asarray(np.exp(np.maximum(logs, _LEAST_LOG)))

    def derivatives(self, factor: Floats, counts: Floats, point: Floats | None) -> Derivatives:
        """Take each class's mean and, unless it has collapsed, the logarithm of its deviation."""
        assert point is not None
        (means,), squares, (variances,) = self._spreads(point)
        deviations = np.sqrt(variances)
        is_wide = variances > _LEAST_VARIANCE
        by_mean, by_width = np.eye(len(means)), np.eye(len(means))[:, is_wide]

        def of_both(first: Floats, second: Floats) -> Floats:
            return np.concatenate(
                [first[..., None] * by_mean, second[..., None] * by_width], axis=2
            )

        gaps = (self._values[:, None] - means) / deviations
        scores = of_both(gaps, squares / variances - 1)
        sizes = counts.sum(axis=0)
        edges = np.clip((self._edges[:, None] - means) / deviations, -40, 40)
        heights = np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi)
        slopes = np.empty_like(scores)
        slopes[self._order] = -np.diff(of_both(heights, heights * edges), axis=0)
        return Derivatives(scores, np.diag(np.append(sizes, 2 * sizes[is_wide])), slopes)

    def factor(self, point: Floats) -> Floats:
        from scipy.special import ndtr

        means, _, variances = self._spreads(point)
        scores = (self._edges[:, None] - means) / np.sqrt(variances)
        # Each side of the mean is measured from its own tail, where small numbers are exact.
        below, above = np.diff(ndtr(scores), axis=-2), -np.diff(ndtr(-scores), axis=-2)
        factor = np.empty_like(point)
        factor[..., self._order, :] = np.where(scores[..., :-1, :] > 0, above, below)
        return np.maximum(factor, math.exp(_LEAST_LOG))

    def moments(self, point: Floats) -> Floats:
        """Return one model's means and deviations, of shape (2, classes)."""
        means, _, variances = self._spreads(point)
        return np.vstack([self._centre + self._unit * means, self._unit * np.sqrt(variances)])

    def _spreads(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the classes' means, each level's mean square about them, and their variances."""
        means = self._values[None] @ point
        squares = (self._values[:, None] - means) ** 2 + self._variances[:, None]
        variances = (point * squares).sum(axis=-2, keepdims=True)
        return means, squares, np.maximum(variances, _LEAST_VARIANCE)
