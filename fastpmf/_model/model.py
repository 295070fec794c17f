"""Everything that a model knows."""

from dataclasses import dataclass

from fastpmf._base.checks import Floats
from fastpmf._model.report import Report
from fastpmf._parameters import Parameters
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema


@dataclass(frozen=True, eq=False)
class Model:
    """The value behind `JointPMF`."""

    schema: Schema
    parameters: Parameters
    report: Report | None = None

    @property
    def rank(self) -> int:
        """The number of classes."""
        return self.parameters.rank

    @property
    def weights(self) -> Floats:
        """The classes' probabilities, of shape (rank,)."""
        return self.parameters.weights

    @property
    def n_members(self) -> int:
        """The number of fits that the model is the mean of."""
        return int(self.report.settings.get("n_average", 1)) if self.report else 1

    def factor(self, name: Name) -> Floats:
        """Return a variable's distribution within each class, of shape (levels, rank)."""
        return self.parameters.factor(self.schema.index(name))
