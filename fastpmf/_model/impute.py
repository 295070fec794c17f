"""Choose a label for every gap."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints, Seed, check_choice, check_seed
from fastpmf._inputs.align import Aligner, match_columns, ready
from fastpmf._model import queries
from fastpmf._model.model import Model
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, check_names
from fastpmf._tables.encode import Rules
from fastpmf._tables.fill import Patch
from fastpmf._tables.observations import Observations, observe
from fastpmf._tables.tables import Table, is_path


def patches(
    table: Table,
    model: Model,
    *,
    how: str,
    seed: Seed,
    aligner: Aligner,
    n_threads: int | None,
    columns: Sequence[Name] | None = None,
) -> dict[Name, Patch]:
    """Return, by the table's column names, the gaps and what goes in them."""
    check_choice("how", how, ("mode", "mean", "sample"))
    schema, parameters = model.schema, model.parameters
    sources = match_columns(table.names, table.named, schema)
    table = ready(table, schema)
    block = aligner.table(table)
    gaps = find_gaps(table, schema, columns)
    if how == "sample":
        rng = np.random.default_rng(check_seed(seed))
        drawn = queries.draw_gaps(
            block, parameters, {schema.index(n): gaps[n] for n in gaps}, rng, n_threads
        )
        return {
            sources[name]: Patch(gaps[name], schema[name].draw_values(levels, rng))
            for name, levels in zip(gaps, drawn, strict=True)
        }

    means = {name for name in gaps if how == "mean" and schema[name].numeric}
    labels = {
        n: np.empty(len(gaps[n]), float if n in means else schema[n].array.dtype) for n in gaps
    }

    def pick_labels(rows: slice, posterior: Floats) -> None:
        for name, gap_rows in gaps.items():
            part = _within(gap_rows, rows)
            chances = posterior[gap_rows[part] - rows.start] @ model.factor(name).T
            if name in means:
                labels[name][part] = chances @ schema[name].numbers()
            else:
                labels[name][part] = schema[name].array[queries.mode(chances)]

    queries.posteriors(
        block,
        parameters,
        n_threads,
        pick_labels,
        max((len(schema[name].labels) for name in gaps), default=1),
    )
    return {sources[name]: Patch(gaps[name], labels[name]) for name in gaps}


def fillable(data: Any, table: Table, schema: Schema) -> Any:
    """Return what is filled in place of `data`: itself, or for a file, its `Observations`."""
    if not is_path(data):
        return data
    unbinned = [variable.name for variable in schema if variable.edges is None]
    return Observations(observe(table, Rules(exact=unbinned, quiet=True)))


def find_gaps(table: Table, schema: Schema, columns: Sequence[Name] | None) -> dict[Name, Ints]:
    """List the rows that lack each variable, of all or of `columns`, where there are any."""
    sources = match_columns(table.names, table.named, schema)
    wanted = schema.names if columns is None else [schema[n].name for n in check_names(columns)]
    found = {n: np.flatnonzero(table.column(sources[n]).index == 0) for n in wanted if n in sources}
    return {name: rows for name, rows in found.items() if len(rows)}


def _within(sorted_rows: Ints, rows: slice) -> slice:
    return slice(*np.searchsorted(sorted_rows, (rows.start, rows.stop)))
