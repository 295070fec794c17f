"""Read the columns that lie outside a model, as they are: never binned."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpmf._analysis.errors.standard_errors import check_estimate, check_identified, not_its_data
from fastpmf._analysis.sample import Sample, is_its_data, sample_of
from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, warn
from fastpmf._io.tables.encoded import Encoded
from fastpmf._model.model import Model
from fastpmf._rows.blocks import Selection
from fastpmf._schema.binning import are_numbers
from fastpmf._schema.guesses import missing_codes
from fastpmf._schema.labels import Label, Name
from fastpmf._schema.schema import Variable, check_names
from fastpmf._schema.tally import Case, Tallies

# Labels of a covariate, an outcome or a grouping. More are an identifier, or text.
MOST_GROUPS = 100


@dataclass(frozen=True, eq=False)
class Auxiliary:
    """One column over a sample's rows: numbers with NaN for gaps, or labels with codes from 0."""

    name: Name
    values: Floats
    labels: tuple[Label, ...] | None

    @property
    def is_observed(self) -> Any:
        """Mark the rows that have a value."""
        return ~np.isnan(self.values)

    def take(self, rows: Ints) -> "Auxiliary":
        """Keep some rows that have a value, and the labels that occur in them."""
        if self.labels is None:
            return Auxiliary(self.name, self.values[rows], None)
        used, codes = np.unique(self.values[rows].astype(np.int64), return_inverse=True)
        return Auxiliary(self.name, codes.astype(np.float64), tuple(self.labels[n] for n in used))

    def as_columns(self, rows: Selection = slice(None)) -> Floats:
        """Return some rows' numbers as one column, or a column of 0 and 1 for each label."""
        if self.labels is None:
            return self.values[rows, None]
        return np.asarray(self.values[rows, None] == np.arange(len(self.labels)), np.float64)


def open_sample(model: Any, data: Any, sample_weight: Any, design: Any) -> tuple[Model, Sample]:
    """Check that a model has classes to relate to anything, and find its rows."""
    fitted = check_estimate(model)
    if fitted.rank < 2:
        raise InputError("The model has one class, so there are none to compare. Fit two or more.")
    sample = sample_of(fitted, data, sample_weight, design)
    check_identified(fitted, sample)
    return fitted, sample


def warn_of_other_rows(model: Model, sample: Sample) -> None:
    """Warn where a model is taken as the fit of rows that it was not fitted on."""
    if not is_its_data(model, sample.block):
        warn(
            f"{not_its_data(model, sample)} Its classes are used as they are, and their "
            "uncertainty is judged from these rows. Pass the rows of its fit, gaps and all."
        )


def as_names(names: Any) -> list[Name]:
    """List one name or several."""
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def read_columns(sample: Sample, names: Any, what: str, as_labels: bool = False) -> list[Auxiliary]:
    """Read one column or several. `what` is the argument that named them."""
    checked = check_names(as_names(names))
    if not checked:
        raise InputError(f"{what} is empty. Name at least one column.")
    sample.table.require(checked, what)
    return [_read(sample, name, what, as_labels) for name in checked]


def _read(sample: Sample, name: Name, what: str, as_labels: bool) -> Auxiliary:
    if name in sample.schema:
        raise InputError(
            f"{what} names {name!r}, which is one of the model's variables, so the classes are "
            "partly made of it. Fit the model without it."
        )
    column = sample.table.column(name)
    if sample.table.origin == "file":
        column = column.without(missing_codes(Case(name, column.tally(), Tallies(), ())))
    column = column.take(sample.places)
    labels, is_categorical = column.labels[column.used()], column.categorical
    if isinstance(sample.data, Encoded):
        # Observations give all their levels a fixed order, whatever the column was.
        is_categorical = name in sample.data.schema and sample.data.schema[name].ordered
    if not len(labels):
        raise InputError(f"{name!r} has no value in any of the model's rows. Leave it out.")
    if are_numbers(labels) and not (is_categorical or as_labels):
        values = column.numbers(repr(name))
        if (np.abs(values) > 1e100).any():
            raise InputError(
                f"{name!r} has infinite or vast values. Correct them, or make them gaps."
            )
        return Auxiliary(name, values, None)
    if len(labels) > MOST_GROUPS:
        raise InputError(
            f"{name!r} has {len(labels):,} labels, too many to compare. Group them, or if it holds "
            "numbers, declare the text among them missing."
        )
    variable = Variable(name, tuple(labels.tolist()))
    codes = np.full(len(column.labels) + 1, np.nan)
    codes[1:][column.used()] = variable.places
    return Auxiliary(name, codes[column.index], tuple(labels[variable.order].tolist()))
