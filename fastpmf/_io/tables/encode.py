"""Learn a schema from a table, and turn its cells into codes."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, listing, warn
from fastpmf._io.tables.columns import Column, as_column, is_sequence
from fastpmf._io.tables.skips import with_asked
from fastpmf._io.tables.tables import Table
from fastpmf._rows.blocks import Block, Dense, best_layout
from fastpmf._schema import guesses
from fastpmf._schema.binning import Binning, are_numbers
from fastpmf._schema.guesses import Census
from fastpmf._schema.labels import Array, Label, Name
from fastpmf._schema.roles import Role
from fastpmf._schema.schema import Schema, Variable, check_level_count, declare


@dataclass(frozen=True)
class Rules:
    """What the user said about a table's columns. `exact` columns escape the guesses.

    Those set `aside`, each by the option that it maps to, are kept but not modelled.
    """

    levels: Any = None
    missing: Any = None
    bin_numbers: bool = True
    drop_identifiers: bool = True
    exact: Collection[Name] = ()
    quiet: bool = False
    binning: Binning = field(default_factory=Binning)
    aside: Mapping[Name, str] = field(default_factory=dict)
    # The binned columns whose values the rows must keep beside their codes, or None for all.
    numbers: Collection[Name] | None = ()
    # The target is never left out. Its fractions are binned, but whole numbers may be class codes.
    target: Name | None = None
    bin_whole_target: bool = False
    # The columns in which a gap means "not asked".
    skipped: Collection[Name] = ()
    # A design's domain, outside which the rows get no weight.
    domain: Name | None = None
    # A stream's tallies do not outlive its schema, so it notes here what its variables seem to be.
    roles: dict[Name, Role | None] | None = None

    def with_asked(self, schema: Schema) -> Schema:
        """Add the yes/no variables of the skipped columns, and of those of an earlier model."""
        Table(schema.columns, 0, list).require(self.skipped, "skipped")
        earlier = self.binning.earlier
        return with_asked(schema, {*self.skipped, *(earlier.skipped if earlier else ())})

    def may_bin(self, name: Name, labels: Array) -> bool:
        """Return whether the guess that a column needs bins applies to these labels."""
        if not (self.bin_numbers and guesses.needs_bins(labels)):
            return False
        return name != self.target or self.bin_whole_target or guesses.has_fractions(labels)

    def with_values(self, schema: Schema) -> list[Name]:
        """List the variables that `numbers` means."""
        binned = (variable.name for variable in schema if variable.edges is not None)
        return [name for name in binned if self.numbers is None or name in self.numbers]

    def declared(self, name: Name) -> Variable | None:
        """Return the variable that `levels` declares for this column, if any."""
        levels = self.levels.get(name) if isinstance(self.levels, Mapping) else self.levels
        return None if levels is None else declare(name, levels)

    def gaps(self, name: Name) -> list[Label]:
        """List the extra labels that mean "missing" in this column."""
        missing = self.missing.get(name) if isinstance(self.missing, Mapping) else self.missing
        if isinstance(missing, Iterable) and not isinstance(missing, str | bytes):
            return list(missing)
        return [] if missing is None else [missing]

    def check(self, table: Table) -> None:
        """Refuse options that name columns which the table lacks."""
        for what, option in ("levels", self.levels), ("missing", self.missing):
            table.require(option if isinstance(option, Mapping) else (), what)
        table.require(self.binning.named, "bins")
        self.check_aside(table)

    def check_aside(self, table: Table) -> None:
        """Refuse to set aside columns which the table lacks."""
        for name, option in self.aside.items():
            table.require([name], option)


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a table with nothing in it."""
    if not n_rows:
        raise InputError("The table has no rows. Give it at least one.")
    if not n_columns:
        raise InputError("The table has no columns. Give it at least one.")


def encode_table(
    table: Table, rules: Rules, weights: Floats | None
) -> tuple[Schema, Block, dict[Name, Column]]:
    """Return the schema, the codes, and as they came the columns that were binned or left out."""
    check_shape(table.n_rows, len(table.names))
    rules.check(table)
    codes = np.empty((len(table.names), table.n_rows), np.uint16)
    variables: list[Variable] = []
    originals = {}
    for name in table.names:
        column = table.column(name).without(rules.gaps(name))
        variable = None if name in rules.aside else learn_variable(name, column, rules, weights)
        if variable is None or variable.edges is not None:
            originals[name] = column
        if variable is None:
            continue
        is_learnt = variable.edges is None and not variable.declared
        if is_learnt and len(variable.labels) == len(column.labels):
            codes[len(variables)] = column.index
        else:
            column.write_codes(known_positions(variable, column), codes[len(variables)])
        variables.append(variable)
    schema = Schema(variables, table.names)
    if not rules.quiet:
        report_guesses(
            schema, [n for n in originals if n not in schema and n not in rules.aside], rules
        )
    return schema, best_layout(Dense(schema.offsets, codes[: len(schema)], weights)), originals


def learn_variable(
    name: Name, column: Column, rules: Rules, weights: Floats | None, census: Census | None = None
) -> Variable | None:
    """Find a column's levels or bins, or None to leave it out. `census` stands in for its rows."""
    labels = column.labels[column.used()] if census is None else census.labels
    variable, n_levels = rules.declared(name), len(labels) if census is None else census.n_distinct
    guess = not (variable or column.categorical or name in rules.exact)
    if name in rules.binning.named and len(labels):
        variable = _cut(name, census or column.census(weights), rules)
    elif guess and _has_many_labels(column, len(labels), census):
        census = census or column.census(weights)
        may_drop = rules.drop_identifiers and name not in (*rules.binning.shaped, rules.target)
        if may_drop and guesses.why_left_out(census):
            return None
        if rules.may_bin(name, labels):
            variable = _cut(name, census, rules)
    if variable is None:
        check_level_count(name, n_levels)
        own = tuple(labels.tolist())
        variable = Variable(name, own, ordered=column.categorical, ranked=column.ranked)
    if column.spelling is None:
        return variable
    if variable.edges is not None:
        return replace(variable, spelling=replace(column.spelling, texts=()))
    spelt = Variable(name, tuple(column.labels.tolist()), spelling=column.spelling)
    return replace(variable, spelling=spelt.with_labels(variable.labels).spelling)


def _cut(name: Name, census: Census, rules: Rules) -> Variable:
    # A column that only ignored rows observe still needs bins to hold them.
    counts = census.counts if census.counts.any() else np.ones(len(census.labels))
    # What is no number stays, for the error that names it.
    kept = (counts > 0) | (not are_numbers(census.labels))
    return rules.binning.cut(name, census.labels[kept], counts[kept])


def _has_many_labels(column: Column, n_labels: int, census: Census | None) -> bool:
    """Return whether either guess could apply, which spares most columns their census."""
    if 2 * n_labels < guesses.LEAST_CELLS:
        return False
    if census is not None or n_labels > guesses.MAX_UNBINNED:
        return True
    return guesses.is_mostly_distinct(n_labels, int(np.count_nonzero(column.index)))


def known_positions(variable: Variable, column: Column) -> Any:
    """Find the level of each of a column's labels; all that occur must have one."""
    if len(column.labels) > len(variable.labels) and variable.edges is None:
        used = column.used()
        positions = np.full(len(used), -1)
        positions[used] = variable.positions(column.labels[used])
    else:
        positions = variable.positions(column.labels)
    if variable.declared and (strays := column.labels[column.used() & (positions < 0)]).size:
        raise undeclared(variable, strays.tolist())
    return positions


def undeclared(variable: Variable, strays: list[Label]) -> InputError:
    """Make the error for values outside the declared levels."""
    return InputError(
        f"{variable.name!r} holds {listing(strays)}, outside its declared levels "
        f"({listing(variable.labels)}). Add to levels, or declare the value missing."
    )


def report_guesses(schema: Schema, identifiers: list[Name], rules: Rules) -> None:
    """Warn once about the identifiers and once about the bins."""
    where = "option of read_csv or Observations.from_table"
    remedy = f"To keep them, turn off the drop_identifiers {where}."
    if identifiers and not len(schema):
        raise InputError(
            f"Every column looks like an identifier, a timestamp or free text "
            f"({listing(identifiers)}), so nothing is left to model. {remedy}"
        )
    if identifiers:
        warn(f"Left out as identifiers, timestamps or free text: {listing(identifiers)}. {remedy}")
    # Bins lose nothing where the rows keep the values too.
    asked = {*rules.binning.named, *rules.binning.shaped, *rules.with_values(schema)}
    if binned := [v.name for v in schema if v.edges is not None and v.name not in asked]:
        warn(
            f"Binned by quantiles, for having over {guesses.MAX_UNBINNED} distinct numbers: "
            f"{listing(binned)}. Numbers that depend on each other are often modelled better by a "
            f"fit with dependent='auto'. To keep every value, turn off the bin_numbers {where}."
        )


def check_weights(weights: Any, n_rows: int | None, column: Name | None = None) -> Floats:
    """Return a private copy of the rows' weights, which may be those of a named column."""
    source = _source_of(column)
    if isinstance(weights, np.ndarray) and weights.ndim == 1 and weights.dtype.kind in "biuf":
        numbers = np.ma.filled(weights.astype(np.float64), np.nan)
    else:
        numbers = as_column(weights, "sample_weight").numbers(f"The weights in {source}")
    if n_rows is not None and len(numbers) != n_rows:
        raise InputError(f"There are {len(numbers)} weights for {n_rows} rows. Give one per row.")
    bad = np.flatnonzero(~((numbers >= 0) & (numbers < 1e30)))
    if bad.size:
        raise InputError(
            f"The weight of row {bad[0]} is {numbers[bad[0]]}, in {source}. Weights must be finite "
            "(under 1e30) and not negative or missing; give 0 to ignore a row."
        )
    return np.asarray(numbers)


def column_weights(table: Table, name: Name) -> Floats:
    """Read the weights that a table holds."""
    table.require([name], "sample_weight")
    return check_weights(table.column(name), table.n_rows, name)


def all_zero(sample_weight: Any) -> InputError:
    """Make the error for weights that leave no row. None stands for those that the rows carry."""
    source = "the data" if sample_weight is None else _source_of(sample_weight)
    return InputError(
        f"Every row's weight is zero, in {source}. Give at least one row a positive weight."
    )


def _source_of(sample_weight: Any) -> str:
    return f"the column {sample_weight!r}" if is_column_name(sample_weight) else "sample_weight"


def combined_weights(carried: Floats | None, given: Any, n_rows: int) -> Floats | None:
    """Multiply the weights that rows carry by those that are given, if there are any."""
    if given is None:
        return carried
    weights = check_weights(given, n_rows)
    return weights if carried is None else weights * carried


def without_ignored(table: Table, weights: Floats) -> tuple[Table, Floats]:
    """Leave out the rows of weight zero. The others keep their ids."""
    if weights.all():
        return table, weights
    rows = np.flatnonzero(weights)
    return table.take(rows), weights[rows]


def is_column_name(sample_weight: Any) -> bool:
    """Return whether `sample_weight` names a column, and is not the weights themselves."""
    return isinstance(sample_weight, Hashable) and not (
        sample_weight is None or is_sequence(sample_weight)
    )
