"""Rows in a Dask collection, on whatever scheduler is active."""

import operator
from collections.abc import Callable, Collection, Iterator
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np

from fastpmf._base.errors import InputError
from fastpmf._base.threads import Pool
from fastpmf._io.streams.pieces import Piece, PieceEncoder, Summary, learn, parse
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.weights import is_column_name
from fastpmf._rows.blocks import Block, chunk_slices
from fastpmf._rows.chunks import Chunk, Chunks, MemoryChunks, Result
from fastpmf._rows.rows import Rows
from fastpmf._schema.labels import Name


class DaskChunks(Chunks[Chunk]):
    """Each partition's list of chunks, persisted, so that Dask can make it again if it is lost."""

    def __init__(self, partitions: list[Any], n_chunks: int) -> None:
        self._partitions, self._n_chunks = partitions, n_chunks

    def __len__(self) -> int:
        return self._n_chunks

    def map(self, function: Callable[[Chunk], Result]) -> "DaskChunks[Result]":
        return DaskChunks(_persist(_each(_apply, self._partitions, (function,))), self._n_chunks)

    def apply(self, *functions: Callable[[Chunk], Result]) -> Iterator[Result]:
        return chain.from_iterable(_compute(_each(_apply, self._partitions, functions)))

    def sums(self, *functions: Callable[[Chunk], Any]) -> list[Any]:
        partial_sums = filter(None, _compute(_each(_sums, self._partitions, functions)))
        return [reduce(operator.add, terms) for terms in zip(*partial_sums, strict=True)]


def dask_rows(data: Any, sample_weight: Any, rules: ColumnOptions, pool: Pool) -> Rows:
    """Parse and encode each partition once, where it is. Only labels and counts come back."""
    import dask

    if not (sample_weight is None or is_column_name(sample_weight)):
        raise InputError("With Dask, sample_weight must name a column. Add the weights as one.")
    parts = enumerate(_partitions(data))
    parse_part = dask.delayed(partial(parse, sample_weight=sample_weight, domain=rules.domain))
    pieces = _persist([parse_part(f"partition {number}", part) for number, part in parts])
    total = sum(_compute([piece.summary for piece in pieces]), Summary())
    encoder = learn(total, lambda f: _compute(_each(f, pieces)), sample_weight, rules)
    partitions = _persist(_each(_encode, pieces, encoder))
    n_chunks = sum(_compute([dask.delayed(len)(chunks) for chunks in partitions]))
    return Rows(encoder.schema, DaskChunks(partitions, n_chunks), pool)


def map_rows(data: Any, query: Callable[[Any], Any]) -> Any:
    """Return a lazy Dask array of `query` on each partition."""
    import dask
    import dask.array as da

    parts, is_frame = _partitions(data), hasattr(data, "columns")
    empty = query(data._meta if is_frame else np.empty((0, data.shape[1]), data.dtype))
    lengths = [np.nan] * len(parts) if is_frame else data.chunks[0]
    results = [
        da.from_delayed(dask.delayed(query)(part), (length, *empty.shape[1:]), meta=empty)
        for part, length in zip(parts, lengths, strict=True)
    ]
    return da.concatenate(results, allow_unknown_chunksizes=True)


def map_tables(data: Any, function: Callable[[Any, int], Any], means: Collection[Name]) -> Any:
    """Return a lazy collection like `data`, of `function` on each partition and its number.

    It may add labels to any column, and put fractions in those of `means`.
    """
    if hasattr(data, "columns"):
        import dask
        import dask.dataframe as dd
        from dask.dataframe.utils import clear_known_categories

        # Every partition must have the declared types, whether or not it has gaps. A column of
        # NumPy's integers has none.
        kinds = {name: data.dtypes[name] for name in means if name in data.columns}
        whole = [
            n for n, kind in kinds.items() if not isinstance(kind, np.dtype) and kind.kind in "iuO"
        ]
        data = data.astype(dict.fromkeys(whole, "Float64")) if whole else data
        # Dask would number only the partitions that are asked for, so each is given its own here.
        parts = [dask.delayed(function)(part, n) for n, part in enumerate(data.to_delayed())]
        divisions = data.divisions if data.known_divisions else None
        meta = clear_known_categories(data._meta)
        # Or Dask would turn all that a column of objects holds, even True, into text.
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed(parts, meta, divisions, verify_meta=False)
    return _whole_rows(data).map_blocks(
        lambda part, block_id=None: function(part, block_id[0]), meta=data._meta
    )


def _whole_rows(array: Any) -> Any:
    if array.ndim != 2:
        raise InputError(f"A table must be 2-D, rows by variables, not of shape {array.shape}.")
    return array.rechunk({1: -1}) if array.numblocks[1] > 1 else array


def _partitions(data: Any) -> list[Any]:
    is_frame = hasattr(data, "columns")
    return list(data.to_delayed() if is_frame else _whole_rows(data).to_delayed().ravel())


class _Call:
    """A function and its later arguments, which Dask would search for tasks if it saw them."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self, item: Any) -> Any:
        return self._function(item, *self._arguments)


def _each(function: Callable[..., Any], items: list[Any], *arguments: Any) -> list[Any]:
    import dask

    call = dask.delayed(_Call(function, *arguments), pure=False, traverse=False)
    return [call(item) for item in items]


def _persist(tasks: list[Any]) -> list[Any]:
    import dask

    return list(dask.persist(*tasks))


def _compute(tasks: list[Any]) -> list[Any]:
    import dask

    return list(dask.compute(*tasks, optimize_graph=False))


def _encode(piece: Piece, encoder: PieceEncoder) -> list[Block]:
    if not piece.summary.n_rows:
        return []
    block = encoder(piece)
    return [block.take(rows) for rows in chunk_slices(block)]


def _apply(chunks: list[Any], functions: Any) -> list[Any]:
    return list(MemoryChunks(chunks, Pool(1)).apply(*functions))


def _sums(chunks: list[Any], functions: Any) -> list[Any]:
    return MemoryChunks(chunks, Pool(1)).sums(*functions) if chunks else []
