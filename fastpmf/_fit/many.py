"""Fit many models across threads."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastpmf._base.checks import Ints, check_choice, check_seed
from fastpmf._base.errors import FastPMFError, InputError, InputTypeError, warn
from fastpmf._base.progress import track
from fastpmf._base.threads import Pool
from fastpmf._fit.api import fit
from fastpmf._io.files.reader import open_table
from fastpmf._io.tables.encode import check_weights, is_column_name
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import unwrap_observations
from fastpmf._io.tables.tables import Table, as_table, is_path
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema


def fit_many(
    data: Any,
    rank: int | str = "auto",
    *,
    by: Name | list[Name] | None = None,
    errors: str = "raise",
    n_threads: int | None = None,
    progress: bool = False,
    **fit_options: Any,
) -> dict[Any, Any]:
    """Fit one model per table or per group, each on its own thread.

    Each model is what `fit` gives for those rows alone. A callback runs on the fit's thread.

    Parameters
    ----------
    data : mapping or sequence of tables, or one table
        The tables, by key or position; or with `by`, the table to divide.
    rank : int or "auto", default "auto"
        The number of classes of every model. "auto" gives each its best predictor on held-out data.
    by : name or list of names, optional
        The columns whose labels make the groups. They are not modelled.
    errors : {"raise", "return"}, default "raise"
        Whether a failed fit raises, or is stored in place of its model.
    n_threads : int, optional
        How many fits run at once. By default `NUMBA_NUM_THREADS` if it is set, or else the usable
        cores.
    progress : bool, default False
        Show a progress bar, which counts the fits.
    **fit_options
        Keywords of `fit`, such as `smoothing` and `seed`, for every model.

    Returns
    -------
    dict
        From key, position or group label (a tuple, if `by` is a list) to `JointPMF`.

    Raises
    ------
    FastPMFError
        If a fit fails under `errors="raise"`. The message names its table or group.

    See Also
    --------
    fit : Fit one model.
    fastpmf.structural.invariance : Test whether groups share their classes.

    Examples
    --------
    >>> import fastpmf
    >>> table = {
    ...     "town": ["Ely"] * 4 + ["York"] * 4,
    ...     "travel": ["bike", "bike", "bike", "car", "bike", "car", "car", "car"],
    ... }
    >>> models = fastpmf.fit_many(table, 1, by="town", smoothing=0)
    >>> {town: model.marginal("travel").round(2).tolist() for town, model in models.items()}
    {'Ely': [0.75, 0.25], 'York': [0.25, 0.75]}
    """
    check_choice("errors", errors, ("raise", "return"))
    # One draw now, so that the order in which threads run cannot matter.
    options = {**fit_options, "seed": check_seed(fit_options.get("seed", 0)), "n_threads": 1}
    jobs = _tables(data) if by is None else _groups(data, by, fit_options.get("sample_weight"))

    def run(name: Any) -> Any:
        try:
            return jobs[name](rank, options)
        except FastPMFError as error:
            if errors == "raise":
                raise type(error)(f"In {name!r}: {error}") from None
            return error
        except OSError as error:
            if errors == "raise":
                raise
            return error

    with Pool(n_threads) as pool:
        models = track(pool.map(run, list(jobs)), len(jobs), "fit", progress)
        return dict(zip(jobs, models, strict=True))


def _tables(data: Any) -> dict[Any, Callable[..., Any]]:
    single = is_path(data) or hasattr(data, "columns") or getattr(data, "ndim", 3) < 3
    if single or not isinstance(data, Iterable):
        raise InputTypeError(
            "Give a dict or a list of tables, or one table and by=, a column's name."
        )
    items = data.items() if isinstance(data, Mapping) else enumerate(data)
    return {name: partial(_fit_table, table) for name, table in items}


def _fit_table(table: Any, rank: int | str, options: dict[str, Any]) -> Any:
    return fit(table, rank, **options)


def _groups(data: Any, by: Any, sample_weight: Any) -> dict[Any, Callable[..., Any]]:
    if is_path(data):
        with open_table(data) as table:
            return _groups(table, by, sample_weight)
    data = unwrap_observations(data)
    table = data.table() if isinstance(data, Encoded) else as_table(data)
    keys = by if isinstance(by, list) else [by]
    if not keys:
        raise InputError("by is empty. Name the column whose labels make the groups.")
    table.require(keys, "by")
    weights = None
    if not (sample_weight is None or is_column_name(sample_weight)):
        weights = check_weights(sample_weight, table.n_rows)
    take = _rows_without(data if isinstance(data, Encoded) else table, keys)

    def fit_group(rows: Ints, rank: int | str, options: dict[str, Any]) -> Any:
        if weights is not None:
            options = {**options, "sample_weight": weights[rows]}
        return fit(take(rows), rank, **options)

    columns = {name: table.column(name) for name in keys}
    indices = np.array([columns[name].index for name in keys])
    rows = np.flatnonzero(indices.all(axis=0))
    if len(rows) < table.n_rows:
        warn(f"Left out {table.n_rows - len(rows):,} rows that have no {by!r}.")
    rows = rows[np.lexsort(indices[::-1, rows])]
    borders = np.flatnonzero((indices[:, rows[1:]] != indices[:, rows[:-1]]).any(axis=0)) + 1
    jobs: dict[Any, Callable[..., Any]] = {}
    for group in np.split(rows, borders) if len(rows) else ():
        labels = tuple(columns[name].take(group[:1]).values().tolist()[0] for name in keys)
        jobs[labels if isinstance(by, list) else labels[0]] = partial(fit_group, group)
    return jobs


def _rows_without(data: Encoded | Table, keys: list[Name]) -> Callable[[Ints], Encoded | Table]:
    """Return a function that selects rows of the other columns.

    Encoded rows keep their levels and bins, and a table's are found anew in each selection.
    """
    if isinstance(data, Encoded):
        rest = data.without(keys)
        names = [name for name in rest.schema.columns if name not in keys]
        originals = {name: column for name, column in rest.originals.items() if name not in keys}
        return replace(rest, schema=Schema(rest.schema, names), originals=originals).take
    columns = {name: data.column(name) for name in data.names if name not in keys}
    return lambda rows: Table(tuple(columns), len(rows), lambda name: columns[name].take(rows))
