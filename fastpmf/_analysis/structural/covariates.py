"""Covariates as the terms of a regression."""

from dataclasses import dataclass

import numpy as np

from fastpmf._analysis.structural.auxiliary import Auxiliary
from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, counted, listing
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Label, Name
from fastpmf._schema.schema import Variable

# A combination of standardised terms with less variance than this is taken for a constant.
_COLLINEAR = 1e-10


@dataclass(frozen=True)
class Covariate:
    """A number, which is one term, or labels, of which all but the first get a term each."""

    name: Name
    labels: tuple[Label, ...] | None
    # What a plot holds it at: the mean or the commonest label. And the numbers' range.
    usual: Label
    span: tuple[float, float]

    @property
    def terms(self) -> list[str]:
        """The names of its terms."""
        if self.labels is None:
            return [str(self.name)]
        return [f"{self.name}={label}" for label in self.labels[1:]]

    def read(self, table: Table) -> Floats:
        """Find its terms in new rows."""
        table.require([self.name], "The regression")
        column = table.column(self.name)
        if not column.index.all():
            raise InputError(
                f"Row {column.index.argmin()} has no {self.name!r}. Give it one, or drop it."
            )
        if self.labels is None:
            values = column.numbers(f"The values of {self.name!r}")
            if np.isinf(values).any():
                raise InputError(f"{self.name!r} has infinite values. Correct them.")
            return values[:, None]
        known = Variable(self.name, self.labels)
        levels = known.positions(column.labels)[column.index - 1]
        if (levels < 0).any():
            known.require(column.values()[levels.argmin()])
        return np.asarray(levels[:, None] == np.arange(1, len(self.labels)), np.float64)


@dataclass(frozen=True, eq=False)
class Terms:
    """Covariates, and the means and deviations that their terms are standardised by in a fit."""

    covariates: tuple[Covariate, ...]
    means: Floats
    deviations: Floats

    @property
    def names(self) -> list[str]:
        """The terms' names."""
        return ["intercept", *(term for covariate in self.covariates for term in covariate.terms)]

    @property
    def owners(self) -> Ints:
        """Each term's covariate, with -1 for the intercept."""
        sizes = [len(covariate.terms) for covariate in self.covariates]
        return np.append(-1, np.arange(len(sizes)).repeat(sizes))

    @property
    def to_own_units(self) -> Floats:
        """The matrix that turns standardised coefficients into those of the covariates as given."""
        matrix = np.diag(np.append(1, 1 / self.deviations))
        matrix[0, 1:] = -self.means / self.deviations
        return matrix

    def standardised(self, columns: list[Floats]) -> Floats:
        """Join the covariates' terms, after a column of ones."""
        terms = np.hstack([np.ones((len(columns[0]), 1)), *columns])
        terms -= np.append(0, self.means)
        terms /= np.append(1, self.deviations)
        return terms


def complete_rows(columns: list[Auxiliary]) -> Ints:
    """List the rows that have every covariate."""
    rows = np.flatnonzero(np.all([column.is_observed for column in columns], axis=0))
    if not len(rows):
        names = listing(column.name for column in columns)
        raise InputError(f"No row has all of {names}. Leave some out, or impute them.")
    return rows


def make_terms(columns: list[Auxiliary], weights: Floats) -> tuple[Terms, Floats]:
    """Describe covariates that have no gaps, and return their standardised terms."""
    shares, covariates, parts = weights / weights.sum(), [], []
    for column in columns:
        low, high = float(column.values.min()), float(column.values.max())
        if low == high:
            raise InputError(
                f"{column.name!r} is constant in the {counted(len(shares), 'row')} that can be "
                "used, so it can explain nothing. Leave it out."
            )
        values = column.as_columns()
        usual = float(shares @ values[:, 0])
        if column.labels is not None:
            usual, values = column.labels[(shares @ values).argmax()], values[:, 1:]
        covariates.append(Covariate(column.name, column.labels, usual, (low, high)))
        parts.append(values)
    means = [shares @ part for part in parts]
    variances = [shares @ (part - mean) ** 2 for part, mean in zip(parts, means, strict=True)]
    deviations = np.sqrt(np.maximum(np.concatenate(variances), 1e-300))
    terms = Terms(tuple(covariates), np.concatenate(means), deviations)
    matrix = terms.standardised(parts)
    _check_not_collinear(terms, (shares * matrix.T) @ matrix)
    return terms, matrix


def _check_not_collinear(terms: Terms, correlations: Floats) -> None:
    variances, directions = np.linalg.eigh(correlations)
    if variances[0] < _COLLINEAR:
        involved = np.unique(terms.owners[np.abs(directions[:, 0]) > 1e-4])
        names = listing(terms.covariates[n].name for n in involved if n >= 0)
        raise InputError(
            f"The covariates {names} are collinear: one follows from the others, so their effects "
            "cannot be told apart. Leave one out."
        )
