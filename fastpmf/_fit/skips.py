"""Find the columns that are never answered beside some common answer."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._model.skips import Skip
from fastpmf._rows.blocks import SPARSE_SHARE, Block, weights_of
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, Variable

# A common answer has so many rows, and this share of all.
_COMMON_ROWS, _COMMON_SHARE = 20, 0.02
# The chance that a table whose gaps fall at random is given any skip.
_FALSE_ALARMS = 1e-5
# Samples of so many rows rule out nearly every pair of a column and an answer, before all the rows.
_SCREENS = 256, 4096
# A table with more such pairs is no questionnaire.
_MOST_PAIRS = 2**24


def find_skips(
    schema: Schema,
    counts: Floats,
    n_rows: float,
    sums: Callable[[Callable[[Block], Any]], list[Any]],
    target: Name | None = None,
    is_relative: bool = False,
) -> tuple[Skip, ...]:
    """Take the stacked levels' `counts`, and what `sums` a function over the blocks of rows."""
    fewest = max(_COMMON_ROWS, _COMMON_SHARE * n_rows)
    gaps = n_rows - np.add.reduceat(counts, schema.offsets[:-1])
    if gaps.max() < fewest or gaps.mean() > (1 - SPARSE_SHARE) * n_rows:
        return ()
    gaps[[schema.index(name) for name in (target, *schema.skipped) if name in schema]] = 0
    # An answer's rows must all fit among a column's gaps.
    needed = counts * (1 - 1e-9)
    columns = np.flatnonzero(gaps >= fewest)
    levels = np.flatnonzero((counts >= fewest) & (needed <= gaps.max()))
    if not 0 < (n_pairs := len(columns) * len(levels)) <= _MOST_PAIRS:
        return ()
    questions = schema.owners[levels]
    codes = levels - schema.offsets[questions] + 1
    is_open = (needed[levels] <= gaps[columns, None]) & (questions != columns[:, None])
    is_open &= sums(partial(_ruled_out, is_open, columns, questions, codes))[0] == 0
    if not is_open.any():
        return ()

    columns, is_open = columns[is_open.any(axis=1)], is_open[is_open.any(axis=1)]
    kept = is_open.any(axis=0)
    questions, codes, is_open = questions[kept], codes[kept], is_open[:, kept]
    people = sums(partial(_count, columns, questions, codes, is_relative))[0]
    (giving, asked), both, found = people[:2], people[2:], []
    for c, a in zip(*np.nonzero(is_open & (both > 0)), strict=True):
        question, level = schema.variables[questions[a]], codes[a] - 1
        is_clear = _chance(asked[a], giving[a], both[c, a]) * n_pairs < _FALSE_ALARMS
        if is_clear and _is_answer(question, level):
            found.append(Skip(schema.names[columns[c]], question.name, question.labels[level]))
    return tuple(found)


def remaining_skips(skips: tuple[Skip, ...], schema: Schema, block: Block) -> tuple[Skip, ...]:
    """Keep the skips that more rows do not contradict, with their answers as `schema` has them."""
    found = []
    for column, name, answer in skips:
        level = schema[name].position(answer)
        has_answer = (block.column(schema.index(name)) == level + 1) & (weights_of(block) > 0)
        is_kept = not block.column(schema.index(column))[has_answer].any()
        if is_kept and _is_answer(schema[name], level):
            found.append(Skip(column, name, schema[name].labels[level]))
    return tuple(found)


def _is_answer(variable: Variable, level: int) -> bool:
    """Return whether a level is one thing that people said, and so no range and no pool."""
    if variable.edges is None:
        return variable.asked_of is None and level != variable.pool
    return variable.contents is not None and not np.ptp(variable.contents.quantiles[level])


def _ruled_out(is_open: Mask, columns: Ints, questions: Ints, codes: Ints, block: Block) -> Ints:
    """Mark, by column and answer, the pairs that are not open or that some row has."""
    cells, is_open = block.dense().codes, is_open.copy()
    cells = cells if block.weights is None else cells[:, block.weights > 0]
    for step in dict.fromkeys((*(len(block) // size + 1 for size in _SCREENS), 1)):
        c, a = np.flatnonzero(is_open.any(axis=1)), np.flatnonzero(is_open.any(axis=0))
        if len(c):
            some = cells[:, ::step]
            answered, giving = some[columns[c]] > 0, some[questions[a]] == codes[a, None]
            is_open[c[:, None], a] &= answered.astype("f4") @ giving.astype("f4").T == 0
    return (~is_open).astype(np.int64)


def _count(columns: Ints, questions: Ints, codes: Ints, is_relative: bool, block: Block) -> Floats:
    """Count, for each answer, who gives it, who answers its question, and who each column too."""
    cells = block.dense().codes
    people = np.sign(weights_of(block)) if is_relative else weights_of(block)
    giving, asked = cells[questions] == codes[:, None], (cells[questions] > 0) * people
    return np.vstack([giving @ people, asked.sum(axis=1), (cells[columns] > 0) @ asked.T])


def _chance(n_rows: float, one: float, other: float) -> float:
    """Return the chance that two random sets of rows, of these sizes, share none."""
    above = math.lgamma(n_rows - one + 1) + math.lgamma(n_rows - other + 1)
    return math.exp(above - math.lgamma(n_rows + 1) - math.lgamma(max(n_rows - one - other, 0) + 1))
