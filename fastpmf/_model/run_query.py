"""Put one query to rows from any source."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.threads import count_threads
from fastpmf._io.inputs.align import Aligner
from fastpmf._io.streams.cluster import map_rows
from fastpmf._io.streams.parts import is_dask
from fastpmf._model.model import Model
from fastpmf._schema.labels import Array, Name
from fastpmf._schema.schema import Schema


def answer(
    schema: Schema,
    data: Any,
    unknown: str,
    n_threads: int | None,
    query: Callable[..., Array],
    skip: tuple[Name, ...] = (),
    rare_logs: Floats | None = None,
    all_values: bool = False,
    by_cell: bool = False,
) -> Array:
    """Apply `query` to each part of the rows, and join the results. See `Aligner` for the rest."""
    if n_threads is not None:
        count_threads(n_threads)  # A small query starts no threads, but must refuse a bad number.
    aligner = Aligner(schema, unknown, skip, rare_logs, all_values, by_cell)
    if type(data) is not dict and is_dask(data):

        def on_part(part: Any) -> Array:
            options = skip, rare_logs, all_values, by_cell
            return answer(schema, part, unknown, n_threads or 1, query, *options)

        lazy: Array = map_rows(data, on_part)
        return lazy
    results = []
    for block in aligner.parts(data):
        result = query(block, n_threads=n_threads)
        results.append(result if aligner.penalties is None else aligner.charged(result))
    return results[0] if len(results) == 1 else np.concatenate(results)


def rare_logs_of(model: Model) -> Floats:
    """Return, for each variable, the log-probability of a value that training never saw."""
    offsets = model.schema.offsets
    if model.counts is not None:
        return np.log(0.5 / (model.counts.observed(offsets) + 1))
    # With no count of rows, the rarest level stands for one cell.
    shares = model.parameters.factors @ model.weights
    least = np.minimum.reduceat(np.where(shares > 0, shares, 1), offsets[:-1])
    return np.asarray(np.log(least) - np.log(2))
