"""What a model means, and whether to trust it."""

from fastpmf._analysis.errors.standard_errors import standard_errors
from fastpmf._analysis.errors.uncertainty import bootstrap
from fastpmf._analysis.fit_checks import average_posterior, bivariate_residuals
from fastpmf._analysis.identifiability.verdict import identifiability
from fastpmf._analysis.profiles import moment_table, profile_table, weight_table
from fastpmf._imputation.pooling import pool

__all__ = [
    "average_posterior",
    "bivariate_residuals",
    "bootstrap",
    "identifiability",
    "moment_table",
    "pool",
    "profile_table",
    "standard_errors",
    "weight_table",
]
