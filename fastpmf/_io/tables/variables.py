"""Make the variables that a column's role calls for."""

from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._io.tables.choices import option_variables
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.roles import BINNED, BOX, LEFT_OUT, POOLED, SPLIT, Role, answers_of
from fastpmf._io.tables.tables import Origin, Table
from fastpmf._schema.binning import Binning
from fastpmf._schema.contents import Contents
from fastpmf._schema.dates import epoch_of
from fastpmf._schema.guesses import MAX_UNBINNED
from fastpmf._schema.labels import Array, Label, Name, as_floats, sort_order
from fastpmf._schema.privacy import without_extremes
from fastpmf._schema.schema import BLANK, POOL, Schema, Spelling, Variable, check_level_count
from fastpmf._schema.tally import Tallies, Tally


def schema_of(table: Table, tallies: Tallies, rules: ColumnOptions) -> Schema:
    """Find the levels or bins of a table's columns. A multiple choice gives way to its options."""
    variables, columns = [], []
    for name in table.names:
        role, own = None if name in rules.aside else table.roles.get(name), []
        if role is not None and role.action == SPLIT:
            mark, options = role.found
            own = option_variables(name, mark, options, tallies[name].spelling)
            if taken := [option.name for option in own if option.name in table.names]:
                raise InputError(
                    f"{name!r} cannot be split, since {taken[0]!r} exists. Rename that."
                )
        elif role is not None and role.action != LEFT_OUT:
            own = [variable_of(name, tallies.in_full(name), role, rules, table.origin)]
        variables += own
        columns += [variable.name for variable in own] or [name]
    return Schema(variables, columns)


def variable_of(
    name: Name, tally: Tally, role: Role, rules: ColumnOptions, origin: Origin
) -> Variable:
    """Find the levels or bins of a column that is one variable."""
    spelling, labels = tally.spelling, tally.labels
    tally = answers_of(tally, rules, origin, role.action == BOX)
    if role.codes:
        tally = tally.without(role.codes)
        spelling = replace(spelling or Spelling("number"), guessed_gaps=role.codes)
    if role.action == BOX:
        spelling = replace(spelling or Spelling("text"), kind="tick", signs_of_staying=role.found)

    if len(tally.labels) and (role.action == BINNED or name in rules.binning.required):
        bins = binned(name, tally, rules.binning)
        return bins if spelling is None else replace(bins, spelling=replace(spelling, texts=()))
    if (variable := rules.declared(name)) is None:
        own = _levels(name, tally, role if rules.pools or role.action != POOLED else Role())
        variable = Variable(
            name,
            tuple(own),
            ordered=tally.categorical,
            ranked=tally.ranked,
            people_per_number=0.0 if rules.is_exact(name) else _people_per_number(tally),
        )
    if spelling is None:
        return variable
    texts = dict(zip(labels.tolist(), spelling.texts, strict=False))
    own_texts = tuple(texts.get(label, str(label)) for label in variable.labels)
    return replace(variable, spelling=replace(spelling, texts=own_texts))


def _people_per_number(tally: Tally) -> float:
    has_codebook = tally.spelling is not None and tally.spelling.codebook
    if tally.categorical or has_codebook or tally.n_distinct > MAX_UNBINNED or not tally.is_numeric:
        return 0.0
    return float(tally.people.sum()) / tally.n_distinct


def _levels(name: Name, tally: Tally, role: Role) -> list[Label]:
    common = tally.without(role.found) if role.action == POOLED else tally
    check_level_count(name, common.n_distinct)
    labels = common.labels.tolist()
    if role.action == BOX or (common is not tally and POOL not in labels):
        labels.append(BLANK if role.action == BOX else POOL)
        return [labels[n] for n in sort_order(labels)]
    return list(labels)


def binned(name: Name, tally: Tally, binning: Binning) -> Variable:
    """Cut a column into bins. A sample's extremes are blurred only once they have been found."""
    # A column that only ignored rows observe still needs bins to hold them.
    masses = tally.masses if tally.masses.any() else np.ones(len(tally.labels))
    epoch = None if tally.is_numeric else epoch_of(tally.labels.tolist())
    # What is no number or date stays, for the error that names it.
    kept = (masses > 0) | (not tally.is_numeric and epoch is None)
    labels = tally.labels[kept] if epoch is None else as_floats(tally.labels[kept])
    variable = binning.cut(name, labels, masses[kept])
    contents = replace(_detailed(variable, labels, masses[kept], tally.people[kept]), epoch=epoch)
    if epoch is None:
        variable = replace(variable, contents=contents)
    else:
        variable = variable.labelled_by(contents, as_floats(variable.array))
    if tally.n_forgotten:
        return variable
    return without_extremes(variable, tally, binning.given_edges(name) is None)


def _detailed(variable: Variable, labels: Array, masses: Floats, people: Array) -> Contents:
    assert variable.contents is not None
    order = (values := as_floats(labels)).argsort(kind="stable")
    bins = variable.positions(values[order])
    return variable.contents.detailed(values[order], bins, masses[order], people[order])
