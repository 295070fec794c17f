"""Queries on stacked parameters and encoded rows."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints, check_memory
from fastpmf._base.errors import warn
from fastpmf._base.threads import Pool
from fastpmf._model.frozen import FrozenParameters
from fastpmf._parameters import Parameters
from fastpmf._parts.kinds import SHAPES
from fastpmf._parts.reading import FEW_ROWS
from fastpmf._rows import passes
from fastpmf._rows.blocks import Block, Selection, chunk_slices
from fastpmf._schema.labels import Array
from fastpmf._schema.schema import Schema, Variable

# A chunk's posterior holds at most this many numbers, so that it stays in cache.
_CHUNK_POSTERIORS = 2**19
# Probabilities this close are a tie, which rounding in another batch must not break otherwise.
_TIE = 1e-12
_ALL = slice(None)


def log_density(
    block: Block, parameters: FrozenParameters, schema: Schema, n_threads: int | None
) -> Floats:
    """Return each row's log-probability, with a density in place of each bin's probability."""
    found, members = log_prob(block, parameters, n_threads), parameters.members
    for n, rows, bins, values in binned_cells(block, schema):
        variable = schema.variables[n]
        if n in members and SHAPES[variable.shape].is_exact:
            # Its part has scored the value itself, but took infinity for the nearest finite one.
            found[rows] += np.where(np.isinf(values), -np.inf, 0)
        else:
            found[rows] += within_bins(variable, bins, values)
    return found


def within_bins(variable: Variable, bins: Ints, values: Floats) -> Floats:
    """Return the log-density of each of a binned variable's values, given its bin."""
    assert variable.contents is not None
    return variable.contents.log_densities(bins, values, variable.edges or ())


def binned_cells(block: Block, schema: Schema) -> Iterator[tuple[int, Selection, Ints, Floats]]:
    """Yield a binned variable's place, some rows that observe it, their bins and their values."""
    if len(block) <= FEW_ROWS:
        for number, row in enumerate(block.listed()):
            for n, (level, value) in row.items():
                if schema.variables[n].edges is not None:
                    value = (
                        schema.variables[n].value_of(level, value) if math.isnan(value) else value
                    )
                    yield n, slice(number, number + 1), np.array([level]), np.array([value])
        return
    for n, variable in enumerate(schema):
        if variable.edges is not None:
            seen = np.flatnonzero(codes := block.column(n))
            bins = codes[seen].astype(np.int64) - 1
            known = block.numbers[n][seen] if n in block.numbers else np.full(len(seen), np.nan)
            yield n, seen, bins, np.where(np.isnan(known), variable.numbers()[bins], known)


class Evidence(NamedTuple):
    """Some `rows` of a block, with their posterior under `parameters`."""

    parameters: FrozenParameters
    block: Block
    rows: slice
    posterior: Floats

    def conditional(self, variable: int, among: Selection = _ALL) -> Floats:
        """Return a variable's distribution in some of these rows, in which it is a gap."""
        if variable not in self.parameters.members:
            return self.posterior[among] @ self.parameters.factor(variable).T
        distribution, member = self.parameters.members[variable]
        return distribution.chances(member, *self._take(among))

    def mean(self, variable: int, values: Floats, among: Selection = _ALL) -> Floats:
        """Do as `conditional` does, for the mean of a variable whose levels have `values`."""
        if variable not in self.parameters.members:
            return self.conditional(variable, among) @ values
        distribution, member = self.parameters.members[variable]
        return distribution.mean(member, *self._take(among))

    def quantiles(
        self, variable: int, described: Variable, chances: Floats, among: Selection = _ALL
    ) -> Floats:
        """Do as `conditional` does, for the quantiles, of shape (rows, chances)."""
        if variable not in self.parameters.members:
            return described.quantiles(self.conditional(variable, among), chances)
        distribution, member = self.parameters.members[variable]
        return distribution.quantiles(member, *self._take(among), chances)

    def _take(self, among: Selection) -> tuple[Block, Floats]:
        rows = self.block if len(self.posterior) == len(self.block) else self.block.take(self.rows)
        return rows if among is _ALL else rows.take(among), self.posterior[among]


def log_prob(block: Block, parameters: Parameters, n_threads: int | None) -> Floats:
    """Return each row's log-probability."""
    if isinstance(parameters, FrozenParameters) and parameters.is_small(block):
        return parameters.score(block, with_posterior=False)[0]

    def work(rows: slice) -> Floats:
        return passes.score(block.take(rows), parameters, with_posterior=False)[0]

    with Pool(n_threads) as pool:
        return np.concatenate(list(pool.map(work, slices(block, parameters))))


def for_each_chunk(
    block: Block,
    parameters: Parameters,
    n_threads: int | None,
    then: Callable[[Evidence], None],
    width: int = 1,
) -> None:
    """Hand each chunk's evidence to `then`, perhaps on several threads.

    `width` is the numbers that `then` makes of each row, which bounds its rows at a time.
    """
    if isinstance(parameters, FrozenParameters) and parameters.is_small(block):
        then(Evidence(parameters, block, slice(0, len(block)), _small_posterior(block, parameters)))
        return
    step, frozen = max(1, _CHUNK_POSTERIORS // width), FrozenParameters.freeze(parameters)

    def work(rows: slice) -> int:
        log_probs, posterior = passes.score(block.take(rows), parameters, with_posterior=True)
        impossible = np.flatnonzero(log_probs == -np.inf)
        posterior[impossible] = parameters.weights
        for first in range(rows.start, rows.stop, step):
            part = slice(first, min(first + step, rows.stop))
            then(Evidence(frozen, block, part, posterior[first - rows.start :][:step]))
        return len(impossible)

    with Pool(n_threads) as pool:
        n_impossible = sum(pool.map(work, slices(block, parameters)))
    if n_impossible:
        _warn_of_impossible(n_impossible, len(block))


def _small_posterior(block: Block, parameters: FrozenParameters) -> Floats:
    log_probs, posterior = parameters.score(block)
    if n_impossible := log_probs.tolist().count(-math.inf):
        posterior[log_probs == -np.inf] = parameters.weights
        _warn_of_impossible(n_impossible, len(block))
    return posterior


def _warn_of_impossible(n_impossible: int, n_rows: int) -> None:
    warn(
        f"The evidence in {n_impossible:,} of {n_rows:,} rows has probability zero under "
        "this model, so it is ignored there and the class weights stand in for the "
        "posterior. Fit with smoothing above 0 to avoid this."
    )


def read_out(
    block: Block,
    parameters: Parameters,
    n_threads: int | None,
    function: Callable[[Evidence], Array],
    width: int = 1,
) -> Array:
    """Apply `function` to the evidence, chunk by chunk. `width` is as in `for_each_chunk`."""
    if isinstance(parameters, FrozenParameters) and parameters.is_small(block):
        found = _small_posterior(block, parameters)
        return function(Evidence(parameters, block, slice(0, len(found)), found))
    frozen = FrozenParameters.freeze(parameters)
    empty = function(Evidence(frozen, block, slice(0, 0), np.empty((0, parameters.rank))))
    shape = len(block), *empty.shape[1:]
    check_memory(8 * math.prod(shape), f"A result of shape {shape}", "Query fewer rows at a time.")
    result = np.empty(shape, empty.dtype)

    def keep(evidence: Evidence) -> None:
        result[evidence.rows] = function(evidence)

    for_each_chunk(block, parameters, n_threads, keep, width)
    return result


def posterior(block: Block, parameters: Parameters, n_threads: int | None) -> Floats:
    """Return each row's distribution over the classes."""
    return read_out(block, parameters, n_threads, lambda evidence: evidence.posterior)


def predict(
    block: Block,
    parameters: Parameters,
    n_threads: int | None,
    target: int,
    summarise: Callable[[Floats], Array] = np.asarray,
) -> Array:
    """Summarise the distribution of a `target` that is a gap in every row."""
    factor = parameters.factor(target)
    # A server's commonest call takes microseconds, so each layer that it skips shows.
    if (
        isinstance(parameters, FrozenParameters)
        and target not in parameters.members
        and parameters.is_small(block)
    ):
        return summarise(_small_posterior(block, parameters) @ factor.T)
    return read_out(
        block, parameters, n_threads, lambda each: summarise(each.conditional(target)), len(factor)
    )


def expect(
    block: Block, parameters: Parameters, n_threads: int | None, target: int, values: Floats
) -> Floats:
    """Return the mean of a `target` that is a gap in every row, and whose levels have `values`."""
    return read_out(
        block, parameters, n_threads, lambda each: each.mean(target, values), len(values)
    )


def likeliest(variable: Variable, probabilities: Floats) -> Array:
    """Return each row's likeliest label, which is never the pool."""
    return np.asarray(variable.array[mode(variable.without_pool(probabilities))])


def mode(probabilities: Floats) -> Ints:
    """Find each row's most probable level; a tie goes to the first."""
    top = np.maximum.reduce(probabilities, axis=1, keepdims=True)
    return np.asarray((probabilities >= top - _TIE).argmax(axis=1))


def slices(block: Block, parameters: Parameters) -> list[slice]:
    """Cut rows into chunks whose posteriors stay in the cache."""
    return chunk_slices(block, max(1024, _CHUNK_POSTERIORS // parameters.rank))
