"""Free tables, which may hold any probabilities."""

from fastpmf._base.checks import Floats
from fastpmf._shapes.directions import curves
from fastpmf._shapes.shape import Derivatives, Shape, exponential_family, free_logits


class Free(Shape):
    """A point is the table itself."""

    def count_parameters(self, rank: int) -> int:
        return rank * (len(self.variable.labels) - 1)

    def derivatives(self, factor: Floats, counts: Floats) -> Derivatives:
        """Take each class's logits, without those that are held at the boundary."""
        return exponential_family(factor, counts, free_logits(factor, counts))

    def directions(self, shares: Floats, main: float) -> Floats | None:
        return curves(self.variable, shares, main) if self.variable.numeric else None
