"""Score each cell given the rest of its row."""

import numpy as np

from fastpmf._base.checks import Floats, Mask, check_memory
from fastpmf._base.threads import Pool
from fastpmf._kernels.cells import cell_logs
from fastpmf._model import queries
from fastpmf._model.model import Model
from fastpmf._parts.kinds import SHAPES
from fastpmf._parts.reading import FEW_ROWS
from fastpmf._rows import passes
from fastpmf._rows.blocks import Block, Dense, without_variable

# A class may matter without a cell and yet be lost from the posterior, if its factor is below this.
_LEAST_FACTOR = 1e-100


def cell_log_probs(block: Block, model: Model, density: bool, n_threads: int | None) -> Floats:
    """Return the log-probabilities, of shape (rows, variables), with NaN at the gaps."""
    shape, parameters = (len(block), len(model.schema)), model.queried
    check_memory(
        8 * shape[0] * shape[1], f"A result of shape {shape}", "Query fewer rows at a time."
    )
    found, rows = np.empty(shape), block.dense()
    is_possible = _from_posteriors(rows, model, found, n_threads)

    # No one factor can be divided out of the posterior for these, so each is predicted by itself.
    least = np.minimum.reduceat(parameters.factors.min(axis=1), model.schema.offsets[:-1])
    alone = {*np.flatnonzero(least < _LEAST_FACTOR).tolist(), *parameters.members}
    alone |= {model.finish.target} if model.finish else set()
    for n in sorted(alone) if is_possible.all() else range(len(model.schema)):
        if len(asked := np.flatnonzero(rows.codes[n] * (n in alone or ~is_possible))):
            found[asked, n] = _predicted(rows.take(asked), model, n, density, n_threads)
    for n, seen, bins, values in queries.binned_cells(rows, model.schema) if density else ():
        if not _has_density(model, n):
            found[seen, n] += queries.within_bins(model.schema.variables[n], bins, values)
    return found


def _from_posteriors(rows: Dense, model: Model, found: Floats, n_threads: int | None) -> Mask:
    """Divide each cell's own factor out of its row's posterior. Return which rows are possible."""
    parameters, is_possible = model.queried, np.empty(len(rows), bool)
    is_few = len(rows) <= FEW_ROWS or parameters.is_small(rows)

    def work(some: slice) -> None:
        chunk, own = rows.take(some), found[some]
        log_probs, posterior = (
            parameters.score(chunk) if is_few else passes.score(chunk, parameters, True)
        )
        is_possible[some] = log_probs > -np.inf
        if not is_few:
            codes = np.ascontiguousarray(chunk.codes)
            cell_logs(posterior, codes, rows.offsets, parameters.inverses, own)
            return
        for column, levels in zip(own.T, chunk.stacked_codes(), strict=True):
            means = np.vecdot(posterior, parameters.inverses[levels, : parameters.rank])
            column[:] = -np.log(np.maximum(means, 1))

    with Pool(1 if is_few else n_threads) as pool:
        list(pool.map(work, [slice(None)] if is_few else queries.slices(rows, parameters)))
    return is_possible


def _predicted(
    rows: Dense, model: Model, place: int, density: bool, n_threads: int | None
) -> Floats:
    """Score one variable, which all the rows have, as the model predicts it."""
    rest, parameters = without_variable(rows, place), model.queried
    if density and _has_density(model, place):
        whole, others = (queries.log_prob(each, parameters, n_threads) for each in (rows, rest))
        return whole - others - np.where(np.isinf(rows.numbers.get(place, 0)), np.inf, 0)
    found = np.empty(len(rows))
    # A row's whole distribution is needed only for a moment.
    step = max(2**22 // len(model.schema.variables[place].labels), 1)
    for some in (slice(first, first + step) for first in range(0, len(rows), step)):
        if finish := model.finish_for(place):
            chances = finish.predict(
                rest.take(some), parameters, n_threads, lambda x: x.probabilities()
            )
        else:
            chances = queries.predict(rest.take(some), parameters, n_threads, place)
        found[some] = chances[np.arange(len(chances)), rows.codes[place, some] - 1]
    with np.errstate(divide="ignore"):
        return np.log(found)


def _has_density(model: Model, place: int) -> bool:
    """Return whether a part scores a variable's value itself."""
    return place in model.queried.members and SHAPES[model.schema.variables[place].shape].is_exact
