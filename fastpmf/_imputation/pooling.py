"""Rubin's rules."""

from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError

_CONFIDENCE = 0.95


def pool(estimates: Any, variances: Any) -> dict[str, Floats]:
    """Combine the analyses of several imputed tables by Rubin's rules.

    Parameters
    ----------
    estimates : array of shape (tables,) or (tables, quantities)
        What each table gave.
    variances : array of shape (tables,) or (tables, quantities)
        The squares of those estimates' standard errors.

    Returns
    -------
    dict of arrays
        One entry per quantity: `estimate`, `standard_error`, the degrees of freedom `df`, the
        95% interval from `low` to `high`, and the share of `missing_information`. The degrees of
        freedom are those for large tables, and infinite if all the tables agree.

    Raises
    ------
    ValueError
        If there are fewer than two tables, the shapes differ, a number is not finite, or a
        variance is negative.

    See Also
    --------
    fastpmf.impute_many : Make the tables.

    References
    ----------
    Rubin (1987), "Multiple Imputation for Nonresponse in Surveys".

    Examples
    --------
    >>> from fastpmf import diagnostics
    >>> pooled = diagnostics.pool([0.9, 1.0, 1.1], [0.04, 0.04, 0.04])
    >>> pooled["estimate"], pooled["standard_error"].round(3)
    (array([1.]), array([0.231]))
    """
    from scipy.special import stdtrit

    values, squares = _by_table(estimates, "estimates"), _by_table(variances, "variances")
    if values.shape != squares.shape:
        raise InputError(
            f"estimates has the shape {values.shape}, but variances {squares.shape}. "
            "Give one variance for each estimate."
        )
    if (squares < 0).any():
        raise InputError("A variance is negative. Give the squares of the standard errors.")

    n_tables, estimate = len(values), values.mean(axis=0)
    between = (1 + 1 / n_tables) * (values - values[0]).var(axis=0, ddof=1)
    total = squares.mean(axis=0) + between
    share = np.divide(between, total, out=np.zeros_like(total), where=total > 0)
    with np.errstate(divide="ignore", over="ignore"):
        freedom = (n_tables - 1) / share**2
    width = stdtrit(np.minimum(freedom, 1e12), (1 + _CONFIDENCE) / 2) * np.sqrt(total)
    return {
        "estimate": estimate,
        "standard_error": np.sqrt(total),
        "df": freedom,
        "low": estimate - width,
        "high": estimate + width,
        "missing_information": share + (1 - share) * 2 / (freedom + 3),
    }


def _by_table(given: Any, name: str) -> Floats:
    try:
        numbers = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, as many for each table.") from None
    if numbers.ndim not in (1, 2) or len(numbers) < 2:
        raise InputError(
            f"{name} must have a number, or a row of numbers, for each of two or more tables, "
            f"but has the shape {numbers.shape}."
        )
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} must be finite. Check the analysis of each table.")
    return numbers.reshape(len(numbers), -1)
