"""Fit many models across threads."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from fastpmf._base.checks import Ints, check_choice, check_seed
from fastpmf._base.errors import FastPMFError, InputError, InputTypeError, message_of, warn
from fastpmf._base.progress import track
from fastpmf._base.threads import Pool, in_turn
from fastpmf._fit.api import fit_request, with_defaults
from fastpmf._fit.copies import note_copies
from fastpmf._fit.plans.monitor import Monitor
from fastpmf._fit.prepare import rules_for
from fastpmf._fit.settings import request_in
from fastpmf._fit.together import fit_together, is_plain
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.reader import open_file
from fastpmf._io.inputs.training import encode_weighted, is_past_memory, weighted_table
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.encode import Subtables, decide
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import unwrap_observations
from fastpmf._io.tables.tables import Table, as_table, is_path, is_sparse
from fastpmf._io.tables.weights import check_weights, is_column_name
from fastpmf._marginals.marginals import Marginals
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF, model_of, wrap
from fastpmf._rows.small import size_class
from fastpmf._schema.design import weight_of
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema

# Tables in one task of `fit_many`.
TABLES_TOGETHER = 256

# Gives the rows of one fit, and their `sample_weight`.
_Job: TypeAlias = Callable[[], tuple[Any, Any]]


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
    """Fit one model per table or per group, on several threads.

    Each model is what `fit` gives for its rows, but `by` decides once, on the whole table, which
    columns are modelled. Small tables with a given rank are fitted together, and share their
    `report.seconds`. A callback runs on the fit's thread.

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
    arguments, sample_weight = with_defaults(rank, options), options.get("sample_weight")
    jobs = _tables(data, sample_weight) if by is None else _groups(data, by, arguments)
    fitter, names = _Fitter(jobs, arguments, errors == "raise"), list(jobs)
    with Pool(n_threads) as pool:
        # Threads need several tasks each, in case the tables differ in size.
        share = len(names) // (8 * pool.n_threads) if pool.n_threads > 1 else len(names)
        size = min(max(share, 1), TABLES_TOGETHER) if fitter.is_plain else 1
        tasks = [names[first : first + size] for first in range(0, len(names), size)]
        models = chain.from_iterable(pool.map(fitter.fit_all, tasks))
        fitted = dict(zip(names, track(models, len(names), "fit", progress), strict=True))
    if with_copies := [
        m for m in fitted.values() if isinstance(m, JointPMF) and model_of(m).copies
    ]:
        note_copies(map(model_of, with_copies), request_in(arguments).dependent)
    return fitted


class _Fitter:
    """Fits tables by the `arguments` of `fit`. A failure is raised, or stands for the model."""

    def __init__(self, jobs: dict[Any, _Job], arguments: dict[str, Any], raises: bool) -> None:
        self._jobs, self._arguments, self._raises = jobs, arguments, raises
        # A bad option fails each fit, and good ones are checked only once.
        self._request = cache(partial(request_in, arguments))
        self._rules = cache(lambda: rules_for(self._request()))
        self._turn, self.is_plain = threading.Lock(), False
        if all(arguments[name] is None for name in ("sample_weight", "validation", "callback")):
            with suppress(FastPMFError):
                self.is_plain = is_plain(self._request())

    def fit_all(self, names: list[Any]) -> list[Any]:
        """Fit the small tables together where that is possible, and the others one by one."""
        found = {}
        if self.is_plain:
            with in_turn(self._turn):
                found = self._fit_small(names)
        return [found[name] if name in found else self._attempt(name, None) for name in names]

    def _fit_small(self, names: list[Any]) -> dict[Any, Any]:
        # Whatever fails here fails again by itself, and then under its own name.
        tables: dict[Any, Encoded] = {}
        for name in names:
            with suppress(FastPMFError):
                tables.update(self._encode_if_small(name))
        models: dict[int, Model] = {}
        with suppress(FastPMFError):
            models = fit_together(list(tables.values()), self._request())
        return {
            name: wrap(models[n]) if n in models else self._attempt(name, table)
            for n, (name, table) in enumerate(tables.items())
        }

    def _encode_if_small(self, name: Any) -> dict[Any, Encoded]:
        data = unwrap_observations(self._jobs[name]()[0])
        if isinstance(data, Marginals) or is_path(data) or is_sparse(data) or is_past_memory(data):
            return {}
        data = data if isinstance(data, Encoded) else as_table(data)
        shape = (
            (len(data), len(data.schema))
            if isinstance(data, Encoded)
            else (data.n_rows, len(data.names))
        )
        if size_class(*shape) is None:
            return {}
        return {name: encode_weighted(data, None, self._rules(), 1)}

    def _fit(self, name: Any, encoded: Encoded | None) -> JointPMF:
        data, weights = self._jobs[name]() if encoded is None else (encoded, None)
        with Monitor(callback=self._arguments["callback"]) as monitor:
            validation = self._arguments["validation"]
            return fit_request(data, self._request(), weights, validation, 1, monitor)

    def _attempt(self, name: Any, encoded: Encoded | None) -> Any:
        try:
            return self._fit(name, encoded)
        except FastPMFError as error:
            if self._raises:
                raise type(error)(f"In {name!r}: " + message_of(error)) from None
            return error
        except OSError as error:
            if self._raises:
                raise
            return error


def _tables(data: Any, sample_weight: Any) -> dict[Any, _Job]:
    single = is_path(data) or hasattr(data, "columns") or getattr(data, "ndim", 3) < 3
    if single or not isinstance(data, Iterable):
        raise InputTypeError(
            "Give a dict or a list of tables, or one table and by=, a column's name."
        )

    def job(table: Any) -> tuple[Any, Any]:
        return table, sample_weight

    items = data.items() if isinstance(data, Mapping) else enumerate(data)
    return {name: partial(job, table) for name, table in items}


def _groups(
    data: Any,
    by: Any,
    arguments: dict[str, Any],
    adapt: Callable[[ColumnOptions], ColumnOptions] = replace,
) -> dict[Any, _Job]:
    """Return the job of each group."""
    keys = by if isinstance(by, list) else [by]
    if is_path(data):
        with open_file(data, FileOptions()) as file:
            return _groups(file.table(plain=keys), by, arguments, file.with_options)
    data = unwrap_observations(data)
    table = data.table() if isinstance(data, Encoded) else as_table(data)
    if not keys:
        raise InputError("by is empty. Name the column whose labels make the groups.")
    table.require(keys, "by")
    weights, sample_weight = None, arguments["sample_weight"]
    if not (sample_weight is None or is_column_name(sample_weight)):
        weights = check_weights(sample_weight, table.n_rows)
    take, totals = _rows_without(
        data if isinstance(data, Encoded) else table, keys, arguments, adapt
    )

    def job(rows: Ints) -> tuple[Any, Any]:
        return take(rows), sample_weight if weights is None else weights[rows]

    columns = [table.column(name) for name in keys]
    indices = np.array([column.index for column in columns])
    n_rows = table.n_rows - totals
    rows = np.flatnonzero(indices[:, :n_rows].all(axis=0))
    if len(rows) < n_rows:
        warn(f"Left out {n_rows - len(rows):,} rows that have no {by!r}.")
    if not len(rows):
        return {}
    rows = rows[np.lexsort(indices[::-1, rows])]
    borders = np.flatnonzero((indices[:, rows[1:]] != indices[:, rows[:-1]]).any(axis=0)) + 1
    labels = [column.take(rows[[0, *borders]]).values().tolist() for column in columns]
    names = zip(*labels, strict=True) if isinstance(by, list) else labels[0]
    groups = zip(names, np.split(rows, borders), strict=True)
    return {name: partial(job, group) for name, group in groups}


def _rows_without(
    data: Encoded | Table,
    keys: list[Name],
    arguments: dict[str, Any],
    adapt: Callable[[ColumnOptions], ColumnOptions],
) -> tuple[Callable[[Ints], Encoded | Table], bool]:
    """Return a function that selects rows of the other columns, and whether the last is totals.

    Encoded rows keep their levels and bins. A table's are found anew in each selection, under the
    roles that its columns have in the whole.
    """
    if isinstance(data, Encoded):
        rest = data.without(keys)
        names = [name for name in rest.schema.columns if name not in keys]
        originals = {name: column for name, column in rest.originals.items() if name not in keys}
        return replace(rest, schema=Schema(rest.schema, names), originals=originals).take, False
    table = replace(data.without(keys), values=cache(data.column), row_ids=None)
    # What fails here fails again in the groups that it concerns, and then under their names.
    with suppress(FastPMFError):
        request = request_in(arguments)
        weight = weight_of(request.design, arguments["sample_weight"])
        weighted = weighted_table(table, weight, adapt(rules_for(request)))
        whole = decide(*weighted)[0]
        table, has_totals = replace(table, roles=whole.roles), whole.n_rows < weighted[0].n_rows
        is_plain = weight is None and request.design is None
        return Subtables(table).take if is_plain else table.take, has_totals
    return table.take, False
