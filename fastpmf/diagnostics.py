"""What a model means, and whether to trust it."""

from fastpmf._inference.fit_checks import average_posterior, bivariate_residuals
from fastpmf._inference.pooling import pool
from fastpmf._inference.profiles import profile_table, weight_table
from fastpmf._inference.standard_errors import standard_errors
from fastpmf._inference.uncertainty import bootstrap
from fastpmf._theory.identifiability import identifiability

__all__ = [
    "average_posterior",
    "bivariate_residuals",
    "bootstrap",
    "identifiability",
    "pool",
    "profile_table",
    "standard_errors",
    "weight_table",
]
