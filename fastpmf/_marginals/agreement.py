"""Notice tables that cannot come from one population."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, listing, option, warn
from fastpmf._marginals.marginal_counts import Places, Tables
from fastpmf._marginals.noise import row_shares
from fastpmf._schema.schema import Schema

# Standard errors that chance does not reach, in thousands of tables or with Laplace noise.
_FAR = 8.0
# A table's shares may be off by this much for free, however many rows it has.
_LEAST_SLACK = 0.005


class _Margins(NamedTuple):
    """One variable's shares by table, and what may move them. All but `shares` are columns."""

    shares: Floats
    # The variance of the noise in each share, and the reciprocal of the sample size.
    noise: Floats
    sampling: Floats
    slack: Floats

    def row(self, table: int) -> "_Margins":
        return _Margins(*(part[table : table + 1] for part in self))

    def pooled(self) -> "_Margins":
        errors = self.sampling + self.noise * self.shares.shape[1] + self.slack**2
        weights = 1 / errors / (1 / errors).sum()
        return _Margins(weights.T @ self.shares, *np.zeros((3, 1, 1)))


def check_agreement(
    schema: Schema,
    tables: Tables,
    variances: dict[Places, float],
    roundings: dict[Places, float],
    unsampled: set[Places],
    percentages: set[Places],
) -> None:
    """Warn if two tables give a variable shares that lie far apart, or refuse `percentages`.

    `roundings` holds the step to which each table's probabilities were rounded. Chance has no part
    in those that are `unsampled`.
    """
    holders = defaultdict(list)
    for places in tables:
        for n in places:
            holders[n].append(places)
    found = []
    for n, keys in holders.items():
        if len(keys) < 2 or schema.sizes[n] < 2:
            continue
        margins = _margins(n, keys, tables, variances, roundings, unsampled)
        # Only the table that is furthest from them all is compared with each.
        odd = int(_distances(margins, margins.pooled()).max(axis=1).argmax())
        distances = _distances(margins, margins.row(odd))
        other, level = np.unravel_index(distances.argmax(), distances.shape)
        if distances[other, level] > _FAR:
            shares = margins.shares[[odd, int(other)], level].clip(0, 1)
            found.append((distances[other, level], n, level, keys[odd], keys[other], shares))
    if not found:
        return
    found.sort(key=lambda item: (percentages.isdisjoint(item[3:5]), -item[0]))
    (_, n, level, *keys, shares), *rest = found
    first, second = (tuple(schema.names[place] for place in key) for key in keys)
    variable, others = schema.variables[n], [schema.names[item[1]] for item in rest]
    also = f" Tables also disagree about {listing(others)}." if others else ""
    what = f"The tables of {first!r} and {second!r} disagree about {variable.name!r}"
    how = f"{variable.labels[level]!r} is {shares[0]:.1%} of one and {shares[1]:.1%} of the other"
    if not percentages.isdisjoint(keys):
        raise InputError(
            f"{what}: {how}. They seem to hold percentages, or shares within rows, so give the "
            "counts behind them. If they are separate samples, give their size as "
            + option("n_rows", "n_rows=")
            + "."
        )
    warn(
        f"{what}, far beyond chance: {how}.{also} Check that they count the same population, with "
        "the same labels, and that any noise is given as " + option("noise", "noise=") + "."
    )


def _margins(
    n: int,
    keys: list[Places],
    tables: Tables,
    variances: dict[Places, float],
    roundings: dict[Places, float],
    unsampled: set[Places],
) -> _Margins:
    counts = np.array(
        [tables[key].sum(axis=tuple(a for a, m in enumerate(key) if m != n)) for key in keys]
    )
    n_levels = counts.shape[1]
    cells, variance, step = np.array(
        [(tables[k].size / n_levels, variances.get(k, 0), roundings.get(k, 0)) for k in keys]
    ).T[..., None]
    # A noisy sum may be anything, even zero, so its error is the least that it counts for.
    sizes = np.maximum(counts.sum(axis=1, keepdims=True), np.sqrt(variance * cells * n_levels))
    sampling = row_shares(sizes) * [[key not in unsampled] for key in keys]
    # Rounding errors add up along a margin, but mostly cancel in a long one.
    slack = _LEAST_SLACK + step * np.minimum(cells / 2, 2 * np.sqrt(cells))
    return _Margins(counts / sizes, variance * cells / sizes / sizes, sampling, slack)


def _distances(first: _Margins, second: _Margins) -> Floats:
    """Measure in standard errors how far apart each level's shares are.

    A level is set against the rest by cross-products, which need no division by a noisy sum.
    """
    a, b = first.shares, second.shares
    rest_a, rest_b = a.sum(axis=1, keepdims=True) - a, b.sum(axis=1, keepdims=True) - b
    n_rest = a.shape[1] - 1
    noise = first.noise * (rest_b**2 + n_rest * b**2) + second.noise * (rest_a**2 + n_rest * a**2)
    # The share between the two that varies most, so that a few rows in a rare level prove nothing.
    share = np.clip(0.5, np.minimum(a, b), np.maximum(a, b)).clip(0, 1)
    sampling = share * (1 - share) * (first.sampling + second.sampling)
    gaps = np.abs(a * rest_b - b * rest_a) - first.slack - second.slack
    return np.asarray(gaps / np.sqrt(noise + sampling + 1e-18))
