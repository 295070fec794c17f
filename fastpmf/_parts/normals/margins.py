"""How the scores of one normal number give its levels and values, in each class."""

from functools import cached_property

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parts.margins import Drawn, Margin
from fastpmf._schema.spans import Spans
from fastpmf._shapes.scales import LEAST_CHANCE, Scale


class NormalMargin(Margin):
    """A class's normal is cut where that gives its `factor`, which an average counts in the rows.

    A number whose shape is normal needs no such cuts, since its values are its scores.
    """

    def __init__(self, scale: Scale, factor: Floats, means: Floats, variances: Floats) -> None:
        super().__init__(scale.variable, factor)
        self.scale, self.means, self.deviations = scale, means, np.sqrt(variances)
        self._has_values = scale.unit is not None and scale.variable.contents is not None

    @cached_property
    def edges(self) -> Floats:
        """The scores at which the rising levels begin and end, of shape (classes, levels + 1)."""
        from scipy.special import ndtri

        if self.scale.unit is not None:
            return np.tile(self.scale.edges, (len(self.means), 1))
        # Each side of the median is measured from its own tail, where small numbers are exact.
        below, above = self.below[1:-1], self._rising[::-1].cumsum(axis=0)[-2::-1]
        tails = ndtri(np.clip(np.minimum(below, above), LEAST_CHANCE, 0.5))
        inner = self.means + self.deviations * np.where(below < above, tails, -tails)
        return np.pad(inner.T, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))

    @cached_property
    def mean_ratios(self) -> Floats | None:
        """Each class's mean over that of its normal, both measured from the least level.

        On a steep scale, a normal's tail may reach values that its class never has. On any other,
        the normal's mean is the better guess.
        """
        if not self.scale.is_steep:
            return None
        values = self.variable.quantities - self.variable.quantities.min()
        normal = self.scale.probabilities(self.means, self.deviations) @ values
        return np.asarray((values @ self.factor + 1e-300) / (normal + 1e-300))

    def reach(self, spans: Spans) -> Floats:
        from scipy.special import ndtr

        if not self._has_values or self.variable.contents is None:
            return super().reach(spans)
        ladder = self.variable.contents.ladder
        borders = [(ladder.first_from(x.low)[1], ladder.last_up_to(x.high)[1]) for x in spans]
        scores = self.scale.scores(np.reshape(borders, (-1, 2)).T)
        return np.asarray(ndtr((scores[..., None] - self.means) / self.deviations))

    def at(self, chances: Floats, classes: Ints) -> Drawn:
        from scipy.special import ndtri

        standard = ndtri(np.clip(chances, 1e-300, 1 - 1e-16))
        return self.of_scores(self.means[classes] + self.deviations[classes] * standard, classes)

    def of_scores(self, scores: Floats, classes: Ints) -> Drawn:
        """Turn scores that were drawn in these classes into cells."""
        from scipy.special import ndtr

        if self.scale.unit is None:
            chances = ndtr((scores - self.means[classes]) / self.deviations[classes])
            return super().at(chances, classes)
        values = None if self.variable.edges is None else self.scale.values(scores)
        return Drawn(self.scale.levels(scores), values)
