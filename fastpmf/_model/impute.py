"""Choose a label for every gap."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints, Seed, check_choice, check_seed
from fastpmf._io.files.text import as_text
from fastpmf._io.inputs.align import Aligner, match_columns, ready
from fastpmf._io.tables.choices import answers_in, join_choices
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.fill import Patch
from fastpmf._io.tables.observations import Observations, observe
from fastpmf._io.tables.tables import Table, is_path
from fastpmf._model import draws, queries
from fastpmf._model.finished import Forecast
from fastpmf._model.model import Model
from fastpmf._model.skips import SkippedGaps
from fastpmf._rows.blocks import Block
from fastpmf._schema.guesses import has_fractions
from fastpmf._schema.labels import Array, Name, from_text, label_array
from fastpmf._schema.schema import BLANK, Schema, Variable, check_names

HOW = "auto", "mode", "mean", "median", "sample"


def patches(
    table: Table,
    model: Model,
    aligner: Aligner,
    how: str,
    columns: Sequence[Name] | None = None,
    seed: Seed = None,
    n_threads: int | None = None,
    skipped: SkippedGaps | None = None,
) -> dict[Name, Patch]:
    """Return, by the table's column names, the gaps and what goes in them.

    Any `skipped` gaps are left, unless `columns` asks for them.
    """
    check_choice("how", how, HOW)
    schema = model.schema
    table = ready(table, schema)
    block, gaps = aligner.table(table), find_gaps(table, schema, columns)
    labels = _choose_labels(block, model, gaps, how, seed, n_threads)
    if skipped is not None and columns is None:
        skipped.leave(block, gaps, labels)
    return as_patches(table, schema, gaps, labels)


def as_patches(
    table: Table, schema: Schema, gaps: dict[Name, Ints], labels: dict[Name, Array]
) -> dict[Name, Patch]:
    """Write the variables' labels as the table writes its columns."""
    sources = match_columns(table.names, table.named, schema)
    found = {
        sources[name]: Patch(rows, _as_spelt(labels[name], schema[name], table, sources[name]))
        for name, rows in gaps.items()
    }
    for name in found.keys() & schema.boxes.keys() if table.origin == "frame" else ():
        # In a frame, a box with no tick stays empty.
        is_ticked = found[name].labels != BLANK
        ticks = label_array(found[name].labels[is_ticked].tolist())
        found[name] = Patch(found[name].rows[is_ticked], ticks)
    for answers in answers_in(table, schema):
        # A multiple choice is filled as it was written: in one cell.
        if options := [name for name in answers.options if name in found]:
            cells = join_choices({schema.choices[n]: found.pop(n).labels for n in options})
            rows = gaps[options[0]]
            # A cell of unseen options is no evidence, but neither is it a gap.
            is_filled = (cells != "") & ~answers.has_unseen()[rows]
            found[answers.name] = Patch(rows[is_filled], cells[is_filled])
    return {table.aliases.get(name, name): patch for name, patch in found.items()}


def _as_spelt(labels: Array, variable: Variable, table: Table, source: Name) -> Array:
    """Write labels as a column does: as a codebook's codes, or with numbers as text or not."""
    column = table.column(source)
    own = variable.own_labels(column.labels)
    if variable.synonyms and not variable.numeric:
        held, codes = own[column.used()].tolist(), {x: c for c, x in variable.synonyms.items()}
        if not variable.synonyms.keys().isdisjoint(held) and codes.keys().isdisjoint(held):
            labels = label_array([codes.get(label, label) for label in labels.tolist()])
    if own is column.labels or len(kinds := {type(x) is str for x in column.labels.tolist()}) > 1:
        return labels
    written = dict(zip(own.tolist(), column.labels.tolist(), strict=True))
    retype = as_text if True in kinds else from_text
    return label_array([written[x] if x in written else retype(x) for x in labels.tolist()])


def _statistic(variable: Variable, how: str) -> str:
    """Say whether a variable is filled with its mode, its mean or its median, or with draws."""
    if variable.is_date and how in ("auto", "mean", "median"):
        return "median"
    if how != "auto":
        return how if variable.numeric or how == "sample" else "mode"
    # A few whole numbers may be codes, unless the model reads them as amounts.
    is_amount = variable.edges is not None or variable.exact
    is_measurement = is_amount or (not variable.declared and has_fractions(variable.array))
    return "median" if variable.numeric and is_measurement else "mode"


def fills_fractions(variable: Variable, how: str) -> bool:
    """Return whether a mean or a median of this variable may be no whole number."""
    if (statistic := _statistic(variable, how)) != "median":
        return statistic == "mean"
    # A median is written as the training values were.
    contents = variable.contents
    return has_fractions(variable.array) if contents is None else contents.decimals != 0


def _choose_labels(
    block: Block, model: Model, gaps: dict[Name, Ints], how: str, seed: Seed, n_threads: int | None
) -> dict[Name, Array]:
    schema, parameters = model.schema, model.queried
    if how == "sample":
        rng = np.random.default_rng(check_seed(seed))
        by_place = {schema.index(name): rows for name, rows in gaps.items()}
        drawn = draws.draw_gaps(block, schema, parameters, by_place, rng, n_threads)
        return {
            name: cells.labels(schema[name], rng) for name, cells in zip(gaps, drawn, strict=True)
        }

    means = {name for name in gaps if _statistic(schema[name], how) == "mean"}
    medians = {name for name in gaps if _statistic(schema[name], how) == "median"}
    labels = {
        n: np.empty(len(gaps[n]), float if n in means or n in medians else schema[n].array.dtype)
        for n in gaps
    }

    def from_forecast(name: Name, forecast: Forecast) -> Array:
        if name in medians:
            return forecast.quantiles(np.array([0.5]))[:, 0]
        if name in means:
            return forecast.mean()
        return queries.likeliest(schema[name], forecast.probabilities())

    unfinished = dict(gaps)
    if model.finish and (target := schema.names[model.finish.target]) in gaps:
        asked, summarise = block.take(unfinished.pop(target)), partial(from_forecast, target)
        labels[target][:] = model.finish.predict(asked, parameters, n_threads, summarise)

    def pick_labels(evidence: queries.Evidence) -> None:
        for name, rows in unfinished.items():
            part = _within(rows, evidence.rows)
            variable, n, among = schema[name], schema.index(name), rows[part] - evidence.rows.start
            if name in means:
                labels[name][part] = evidence.mean(n, variable.numbers(), among)
            elif name in medians:
                labels[name][part] = evidence.quantiles(n, variable, np.array([0.5]), among)[:, 0]
            else:
                labels[name][part] = queries.likeliest(variable, evidence.conditional(n, among))

    width = max((len(schema[name].labels) for name in gaps), default=1)
    queries.for_each_chunk(block, parameters, n_threads, pick_labels, width)
    return {n: _as_observed(schema[n], x) if n in medians else x for n, x in labels.items()}


def _as_observed(variable: Variable, values: Floats) -> Array:
    """Write numbers as the column does: with its decimals, or as its nearest labels."""
    if variable.contents is not None:
        return variable.contents.rounded(values)
    order = np.argsort(variable.numbers(), kind="stable")
    rising = variable.numbers()[order]
    return np.asarray(
        variable.array[order[(rising[:-1] / 2 + rising[1:] / 2).searchsorted(values)]]
    )


def fillable(data: Any, table: Table, schema: Schema) -> Any:
    """Return what is filled in place of `data`: itself, or for a file, its `Observations`."""
    if not is_path(data):
        return data
    unbinned = [table.aliases.get(v.name, v.name) for v in schema if v.edges is None]
    made = {option for column in table.names for option in schema.options_of(column)}
    table = replace(table.without({*made, *table.aliases}), origin="exact")
    return Observations(observe(table, ColumnOptions(exact=unbinned).as_laid_out()))


def find_gaps(table: Table, schema: Schema, columns: Sequence[Name] | None) -> dict[Name, Ints]:
    """List the rows that lack each variable, of all or of `columns`, where there are any.

    A question that was not asked lacks nothing.
    """
    sources = match_columns(table.names, table.named, schema)
    wanted = list(schema.names)
    if columns is not None:
        groups = (schema.options_of(n) or [schema[n].name] for n in check_names(columns))
        wanted = [name for group in groups for name in group]
    wanted = [name for name in wanted if name not in schema.skipped]
    found = {n: np.flatnonzero(table.column(sources[n]).index == 0) for n in wanted if n in sources}
    return {name: rows for name, rows in found.items() if len(rows)}


def _within(sorted_rows: Ints, rows: slice) -> slice:
    return slice(*np.searchsorted(sorted_rows, (rows.start, rows.stop)))
