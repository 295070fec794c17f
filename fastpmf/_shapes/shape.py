"""What EM needs of a shape."""

from fastpmf._base.checks import Floats
from fastpmf._schema.schema import Variable


class Shape:
    """A form of one variable's factor. This base class allows any.

    EM moves *points*: normalised counts, of shape (..., levels, classes). A shape says which
    table a point stands for, so that every point, and every leap between points, has its form.
    """

    # The logarithm of what `table` multiplies a density by.
    log_scale = 0.0

    def __init__(self, variable: Variable) -> None:
        self.variable = variable

    def count_parameters(self, rank: int) -> int:
        """Count the factor's free parameters."""
        return rank * (len(self.variable.labels) - 1)

    def table(self, point: Floats) -> Floats:
        """Return what the E-step multiplies."""
        return point

    def gather(self, point: Floats, table: Floats, counts: Floats) -> Floats:
        """Turn the levels' expected counts into the counts of the next point."""
        return counts

    def factor(self, point: Floats) -> Floats:
        """Return the levels' probabilities."""
        return self.table(point)

    def point(self, factor: Floats) -> Floats:
        """Find counts whose point has about these probabilities."""
        return factor
