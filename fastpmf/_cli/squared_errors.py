"""Score predictions of a number, a part of a file at a time."""

import math
from dataclasses import dataclass

import numpy as np

from fastpmf._base.checks import Floats


@dataclass
class SquaredErrors:
    """The weight, mean and squared deviations of the true values, and the squared errors."""

    weight: float = 0.0
    mean: float = 0.0
    deviations: float = 0.0
    errors: float = 0.0

    def add(self, values: Floats, predicted: Floats, weights: Floats) -> None:
        """Count the rows that have a finite value."""
        kept = np.isfinite(values) & (weights > 0)
        if not kept.any():
            return
        values, predicted, weights = values[kept], predicted[kept], weights[kept]
        # Each part is centred by itself, since raw sums of squares cancel far from zero.
        weight = float(weights.sum())
        mean = float(values[0] + weights @ (values - values[0]) / weight)
        step, share = mean - self.mean, weight / (self.weight + weight)
        self.deviations += float(weights @ (values - mean) ** 2) + self.weight * share * step * step
        self.errors += float(weights @ (values - predicted) ** 2)
        self.mean += share * step
        self.weight += weight

    def figures(self) -> dict[str, float]:
        """Return the RMSE and R², if any row was counted. Values that never vary have no R²."""
        if not self.weight:
            return {}
        r2 = 1 - self.errors / self.deviations if self.deviations else math.nan
        return {"rmse": math.sqrt(self.errors / self.weight), "r2": r2}
