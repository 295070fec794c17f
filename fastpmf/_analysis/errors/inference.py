"""From errors to intervals and to Wald's tests, and what the intervals of rare shares must cover.

An answer that few rows of a class gave, or none, has an error near zero, however small the class.
Its interval then has to come from the class's size.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastpmf._analysis.sample import Sample
from fastpmf._base.checks import Floats, Mask
from fastpmf._base.threads import Pool
from fastpmf._parameters import Parameters
from fastpmf._rows.rows import Rows
from fastpmf._schema.labels import Array, Name, label_array

# With fewer rows than this on either side of a share, the normal approximation is poor.
_FEW_ROWS = 10
# A contrast with less than this share of the largest variance has none.
_NO_VARIANCE = 1e-10


def critical_value(confidence: float, sample: Sample) -> float:
    """Return how many standard errors an interval reaches to either side."""
    from scipy.special import stdtrit

    return float(stdtrit(min(sample.degrees_of_freedom, 1e12), min(1 + confidence, 2 - 1e-15) / 2))


def share_limits(
    shares: Floats, low: Floats, high: Floats, sizes: Floats, reach: float
) -> tuple[Floats, Floats]:
    """Keep intervals within 0 and 1, and stretch those of rare shares to cover Wilson's (1927).

    `sizes` are the effective numbers of rows that they are shares of.
    """
    shares = np.clip(shares, 0, 1)
    total = np.maximum(sizes + reach**2, 1e-300)
    centres = (sizes * shares + reach**2 / 2) / total
    halves = reach * np.sqrt(sizes * shares * (1 - shares) + reach**2 / 4) / total
    is_rare = _is_rare(shares, sizes)
    low = np.where(is_rare, np.minimum(low, centres - halves), low)
    high = np.where(is_rare, np.maximum(high, centres + halves), high)
    return np.clip(low, 0, shares), np.clip(high, shares, 1)


def least_variances(shares: Floats, sizes: Floats) -> Floats:
    """Return the least variance that each share brings to a difference: 0 unless it is rare.

    A rare one is taken as if one more row lay on each side of it (Agresti and Caffo 2000).
    """
    shares = np.clip(shares, 0, 1)
    padded = (sizes * shares + 1) / (sizes + 2)
    return np.where(_is_rare(shares, sizes), padded * (1 - padded) / (sizes + 2), 0)


def _is_rare(shares: Floats, sizes: Floats) -> Mask:
    return np.asarray(np.minimum(shares, 1 - shares) * sizes < _FEW_ROWS)


def squared_weights(sample: Sample) -> Floats:
    """Return what each row adds to a variance. A frequency stands for so many rows of weight 1."""
    return sample.weights**2 if sample.is_relative else sample.weights


def answering_sizes(parameters: Parameters, sample: Sample) -> Floats:
    """Find Kish's effective number of each class's rows that answer each variable."""

    def total(weights: Floats) -> Floats:
        rows = Rows.in_memory(sample.schema, replace(sample.block, weights=weights), Pool(1))
        counts = rows.expected_counts(parameters.as_start(), np.arange(1))[0][0]
        return np.array([counts.factor(n).sum(axis=0) for n in range(len(sample.schema))])

    sizes = total(sample.weights)
    if not sample.is_relative:
        return sizes
    return sizes**2 / np.maximum(total(squared_weights(sample)), 1e-300)


def wald_tests(
    key: str, names: Sequence[Name], contrasts: Sequence[tuple[Floats, Floats]], freedom: float
) -> dict[str, Array]:
    """Test that each name's contrasts, given with their covariance, are all zero."""
    found = [_wald(values, covariance) for values, covariance in contrasts]
    statistics = np.array([each[0] for each in found])
    counts = np.array([each[1] for each in found])
    return {
        key: label_array(list(names)),
        "statistic": statistics,
        "df": counts,
        "p_value": p_values(statistics, np.maximum(counts, 1), freedom),
    }


def _wald(values: Floats, covariance: Floats) -> tuple[float, int]:
    scales = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    variances, directions = np.linalg.eigh(covariance / scales / scales[:, None])
    kept = variances > _NO_VARIANCE
    squares = ((values / scales) @ directions[:, kept]) ** 2 / variances[kept]
    return float(squares.sum()), int(kept.sum())


def p_values(statistics: Floats, counts: Array | int, freedom: float) -> Floats:
    """Refer chi-squared statistics to their distribution, or to an F if the variance is uncertain.

    That is the adjusted test of Korn and Graubard (1990).
    """
    from scipy.special import chdtrc, fdtrc

    if math.isinf(freedom):
        return np.asarray(chdtrc(counts, statistics))
    left = np.maximum(freedom - counts + 1, 1)
    return np.asarray(fdtrc(counts, left, statistics * left / (freedom * counts)))
