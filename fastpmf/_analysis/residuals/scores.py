"""Score tests of a number against each other variable, for a dependence that all classes share.

A row's score for a pair is the posterior mean of the product of the two variables' departures from
their classes. What the scores of the model's own parameters explain of it is taken out, as in
Neyman's C(alpha) test: where classes overlap, a fit absorbs much of any covariance.
"""

from collections.abc import Iterator

import numpy as np

from fastpmf._analysis.errors.information import information_of
from fastpmf._analysis.residuals.tables import Tests
from fastpmf._base.checks import Floats, Ints
from fastpmf._model.model import Model
from fastpmf._parts.kinds import shape_of
from fastpmf._rows.blocks import Block, weights_of
from fastpmf._schema.schema import Variable

# A label's commonest levels are told apart, and the rest count as one.
_MOST_LEVELS = 10
# The most parameters that are allowed for, and the rows that each needs. Beyond either they are
# ignored, which makes a test conservative.
_MOST_PARAMETERS, _ROWS_PER_PARAMETER = 400, 5
# Entries of the scores that are held at a time.
_NUMBERS = 2**19
# A direction with less than this share of its variance left is one that the model already fits.
_LEAST_LEFT = 1e-6


def is_number(variable: Variable) -> bool:
    """Return whether a variable is tested by its values, since its table has too many cells."""
    return variable.exact or (variable.edges is not None and bool(shape_of(variable).scale()))


def number_tests(model: Model, block: Block, posterior: Floats, numbers: Ints) -> Iterator[Tests]:
    """Test each variable against the `numbers`, and each pair of those once."""
    weights, codes = weights_of(block), block.dense().codes
    values, means, deviations = _numbers(model, block, numbers)
    places = {n: place for place, n in enumerate(numbers.tolist())}
    sums = {n: _Sums() for n in range(len(model.schema)) if places.get(n) != 0}
    own = _Sums()
    for rows, nuisance in _parameter_scores(model, block, len(numbers)):
        # Of shape (rows, numbers, classes). A gap departs from nothing.
        departures = np.nan_to_num((values[:, rows].T[..., None] - means) / deviations)
        weighted, is_seen = departures * posterior[rows, None], codes[numbers, rows] > 0
        own.add(nuisance[:, None], nuisance[:, :0], weights[rows], 0.0)
        for n, pairs in sums.items():
            if n in places:
                other = departures[:, places[n], :, None]
            else:
                other = _label_departures(model, n, codes[n, rows].astype(np.int64))
            partners = slice(places.get(n))
            n_rows = is_seen[partners] @ (weights[rows] * (codes[n, rows] > 0))
            pairs.add(weighted[:, partners] @ other, nuisance, weights[rows], n_rows)

    whitener = _inverse_root(own.squares, own.squares)[0]
    for n, pairs in sums.items():
        explained = pairs.across @ whitener
        totals = pairs.totals - explained @ (own.totals[0] @ whitener)
        # Each parameter takes one row's worth of the variance by chance.
        left = (pairs.squares - explained @ explained.mT) / (1 - len(whitener) / weights.sum())
        chi2 = ((totals[:, None] @ _inverse_root(left, pairs.squares)) ** 2).sum(axis=(1, 2))
        partners_of = numbers[: len(chi2)]
        first, second = np.minimum(partners_of, n), np.maximum(partners_of, n)
        yield Tests(first, second, chi2, np.full(len(chi2), totals.shape[1]), pairs.n_rows)


class _Sums:
    """Weighted sums over the rows, for one variable against each of its partners."""

    def __init__(self) -> None:
        self.totals = self.squares = self.across = self.n_rows = np.zeros(())

    def add(
        self, scores: Floats, nuisance: Floats, weights: Floats, n_rows: Floats | float
    ) -> None:
        """Take in scores of shape (rows, partners, directions), and those of the parameters."""
        weighted = (weights[:, None, None] * scores).transpose(1, 2, 0)
        self.totals = self.totals + weighted.sum(axis=-1)
        self.squares = self.squares + weighted @ scores.swapaxes(0, 1)
        self.across = self.across + np.tensordot(weighted, nuisance, 1)
        self.n_rows = self.n_rows + n_rows


def _numbers(model: Model, block: Block, numbers: Ints) -> tuple[Floats, Floats, Floats]:
    """Return the numbers' scores by row, and their means and deviations by class."""
    from scipy.special import ndtri

    found: dict[int, tuple[Floats, ...]] = {}
    for each in model.queried.distributions:
        found.update(zip(each.part.places, each.as_numbers(block), strict=False))
    for n in set(numbers.tolist()) - set(found):
        # A smooth number is known by its bin, whose normal score no long tail can sway.
        factor = model.parameters.factor(n)
        shares = factor @ model.weights
        scores = ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-9, 1 - 1e-9))
        means = scores @ factor
        variances = np.maximum(scores**2 @ factor - means**2, 1e-6)
        found[n] = np.append(np.nan, scores)[block.column(n)], means, variances
    values, means, variances = map(np.array, zip(*(found[n] for n in numbers), strict=True))
    return values, means, np.sqrt(variances)


def _label_departures(model: Model, n: int, codes: Ints) -> Floats:
    """Return the levels' indicators less their chances, of shape (rows, classes, levels)."""
    factor = model.parameters.factor(n)
    levels = np.argsort(-factor @ model.weights, kind="stable")[:_MOST_LEVELS][:-1]
    departures = (codes[:, None] == levels + 1)[:, None] - factor[levels].T
    return np.asarray(departures * (codes > 0)[:, None, None])


def _parameter_scores(model: Model, block: Block, n_numbers: int) -> Iterator[tuple[slice, Floats]]:
    """Yield some rows at a time, with their scores by the parameters that are allowed for."""
    most = min(_MOST_PARAMETERS, weights_of(block).sum() / _ROWS_PER_PARAMETER)
    # With one class, a covariance is orthogonal to every parameter.
    if model.rank > 1 and model.n_members == 1 and model.n_parameters <= most:
        yield from information_of(model, block).scores()
        return
    step = max(64, _NUMBERS // (n_numbers * max(model.rank, _MOST_LEVELS)))
    for first in range(0, len(block), step):
        yield slice(first, first + step), np.empty((min(step, len(block) - first), 0))


def _inverse_root(squares: Floats, whole: Floats) -> Floats:
    """Return roots of some inverse matrices, without the directions that are tiny in `whole`."""
    units = np.sqrt(np.maximum(whole.diagonal(axis1=-2, axis2=-1), 1e-100))[..., None]
    strengths, directions = np.linalg.eigh(squares / units / units.mT)
    roots = np.sqrt(np.where(strengths > _LEAST_LEFT, strengths, np.inf))
    return np.asarray(directions / units / roots[..., None, :])
