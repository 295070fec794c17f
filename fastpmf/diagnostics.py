"""What a model means, and whether to trust it."""

from fastpmf._analysis.fit_checks import average_posterior, bivariate_residuals
from fastpmf._analysis.identifiability import identifiability
from fastpmf._analysis.tables import profile_table, weight_table
from fastpmf._analysis.uncertainty import bootstrap

__all__ = [
    "average_posterior",
    "bivariate_residuals",
    "bootstrap",
    "identifiability",
    "profile_table",
    "weight_table",
]
