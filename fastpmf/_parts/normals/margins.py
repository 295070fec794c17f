"""How the scores of one normal number give its levels and values, in each class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parts.distribution import Drawn, levels_at
from fastpmf._shapes.scales import LEAST_CHANCE, Scale


@dataclass(frozen=True, eq=False)
class Margin:
    """A class's normal is cut where that gives its `factor`, which an average counts in the rows.

    A number whose shape is normal has no such cuts, since its values are its scores.
    """

    scale: Scale
    factor: Floats
    means: Floats
    variances: Floats

    @cached_property
    def edges(self) -> Floats:
        """The scores at which the rising levels begin and end, of shape (classes, levels + 1)."""
        from scipy.special import ndtri

        if self.scale.unit is not None:
            return np.tile(self.scale.edges, (len(self.means), 1))
        rising = self.factor[self.scale.order]
        # Each side of the median is measured from its own tail, where small numbers are exact.
        below, above = rising.cumsum(axis=0)[:-1], rising[::-1].cumsum(axis=0)[-2::-1]
        tails = ndtri(np.clip(np.minimum(below, above), LEAST_CHANCE, 0.5))
        inner = self.means + np.sqrt(self.variances) * np.where(below < above, tails, -tails)
        return np.pad(inner.T, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))

    @cached_property
    def mean_ratios(self) -> Floats | None:
        """Each class's mean over that of its normal, both measured from the least level.

        On a steep scale, a normal's tail may reach values that its class never has. On any other,
        the normal's mean is the better guess.
        """
        if not self.scale.is_steep:
            return None
        values = self.scale.variable.quantities - self.scale.variable.quantities.min()
        normal = self.scale.probabilities(self.means, np.sqrt(self.variances)) @ values
        return np.asarray((values @ self.factor + 1e-300) / (normal + 1e-300))

    def drawn(self, scores: Floats, classes: Ints) -> Drawn:
        """Turn scores that were drawn in these classes into cells."""
        from scipy.special import ndtr

        scale, contents = self.scale, self.scale.variable.contents
        if scale.unit is not None:
            values = None if scale.variable.edges is None else scale.values(scores)
            return Drawn(scale.levels(scores), values)
        chances = ndtr((scores - self.means[classes]) / np.sqrt(self.variances[classes]))
        levels = levels_at(rising := self.factor[scale.order], classes, chances)
        if contents is None:
            return Drawn(scale.order[levels])
        own = rising[levels, classes]
        within = 1 - (rising.cumsum(axis=0)[levels, classes] - chances) / np.maximum(own, 1e-300)
        return Drawn(levels, contents.drawn_at(levels, within))
