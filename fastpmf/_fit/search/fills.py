"""Judge fits by how well they fill hidden numbers, which a likelihood says little about.

It rewards a sharp heap far more than a near guess, and only bounds that of a group with heaps.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._model import queries
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block
from fastpmf._schema.labels import Name
from fastpmf._solvers.problem import Problem

# Nats that each number's squared error counts for, in units of its variance.
_ERROR_WEIGHT = 8.0
# Share of the cells that are hidden.
_HIDDEN = 0.2
# Deviations at which an error is cut off, so that one far value decides nothing.
_MOST_ERROR = 5.0


class Fills:
    """Some held-out rows, in which a fixed part of the cells of some numbers is hidden."""

    def __init__(self, problem: Problem, block: Block, names: Sequence[Name]) -> None:
        schema, rows, rng = problem.schema, block.dense(), np.random.default_rng(0)
        codes, self._numbers = rows.codes.copy(), {}
        for place in map(schema.index, names):
            variable = schema.variables[place]
            is_hidden = (codes[place] > 0) & (rng.random(len(rows)) < _HIDDEN)
            levels = np.maximum(codes[place].astype(np.int64) - 1, 0)
            truths = np.where(
                is_hidden, variable.values_of(levels, rows.numbers.get(place)), np.nan
            )
            shares = problem.level_shares[schema.span(variable.name), None]
            self._numbers[place] = variable.numbers(), truths, variable.moments(shares)[1]
            codes[place, is_hidden] = 0
        self._rows = replace(rows, codes=codes, weights=None)

    def losses(self, fits: Parameters, rows: Ints) -> Floats:
        """Return the nats that the average of some fits loses by its errors in each of `rows`."""
        squares = np.zeros(len(rows))

        def add(evidence: queries.Evidence) -> None:
            for place, (values, truths, deviation) in self._numbers.items():
                own = truths[rows[evidence.rows]]
                hidden = np.flatnonzero(~np.isnan(own))
                errors = (evidence.mean(place, values, hidden) - own[hidden]) / deviation
                squares[evidence.rows][hidden] += np.minimum(np.abs(errors), _MOST_ERROR) ** 2

        queries.for_each_chunk(self._rows.take(rows), fits.average(), 1, add)
        return _ERROR_WEIGHT / _HIDDEN * squares
