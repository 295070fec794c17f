"""Queries on stacked parameters and encoded rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints, Seed, check_integer, check_memory, check_seed
from fastpmf._base.errors import warn
from fastpmf._base.threads import Pool
from fastpmf._io.tables.columns import as_column
from fastpmf._io.tables.encoded import Encoded
from fastpmf._model.frozen import FrozenParameters
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._rows import passes
from fastpmf._rows.blocks import Block, Dense, Selection, Sparse, chunk_slices
from fastpmf._schema.labels import Array, Label, Name
from fastpmf._schema.schema import Schema

# A chunk's posterior holds at most this many numbers, so that it stays in cache.
_CHUNK_POSTERIORS = 2**19
# Probabilities this close are a tie, which rounding in another batch must not break otherwise.
_TIE = 1e-12


class Evidence(NamedTuple):
    """Some `rows` of a block, with their posterior under `parameters`."""

    parameters: Parameters
    block: Block
    rows: slice
    posterior: Floats

    def conditional(self, variable: int, among: Selection = slice(None)) -> Floats:
        """Return a variable's distribution in some of these rows, in which it is a gap."""
        return self.posterior[among] @ self.parameters.factor(variable).T


def log_prob(block: Block, parameters: Parameters, n_threads: int | None) -> Floats:
    """Return each row's log-probability."""
    if isinstance(parameters, FrozenParameters) and parameters.is_small(block):
        return parameters.score(block.sparse())[0]

    def work(rows: slice) -> Floats:
        return passes.score(block.take(rows), parameters, with_posterior=False)[0]

    with Pool(n_threads) as pool:
        return np.concatenate(list(pool.map(work, _slices(block, parameters))))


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
        then(_small_evidence(block, parameters))
        return
    step = max(1, _CHUNK_POSTERIORS // width)

    def work(rows: slice) -> int:
        log_probs, posterior = passes.score(block.take(rows), parameters, with_posterior=True)
        impossible = np.flatnonzero(log_probs == -np.inf)
        posterior[impossible] = parameters.weights
        for first in range(rows.start, rows.stop, step):
            part = slice(first, min(first + step, rows.stop))
            then(Evidence(parameters, block, part, posterior[first - rows.start :][:step]))
        return len(impossible)

    with Pool(n_threads) as pool:
        n_impossible = sum(pool.map(work, _slices(block, parameters)))
    if n_impossible:
        _warn_of_impossible(n_impossible, len(block))


def _small_evidence(block: Block, parameters: FrozenParameters) -> Evidence:
    log_probs, posterior = parameters.score(block.sparse())
    if n_impossible := log_probs.tolist().count(-math.inf):
        posterior[log_probs == -np.inf] = parameters.weights
        _warn_of_impossible(n_impossible, len(block))
    return Evidence(parameters, block, slice(0, len(block)), posterior)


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
        return function(_small_evidence(block, parameters))
    empty = function(Evidence(parameters, block, slice(0, 0), np.empty((0, parameters.rank))))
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

    def function(evidence: Evidence) -> Array:
        return summarise(evidence.conditional(target))

    return read_out(block, parameters, n_threads, function, len(parameters.factor(target)))


def ignoring(parameters: Parameters, variable: int) -> Parameters:
    """Return parameters under which one variable's cells are no evidence."""
    blind = parameters.copy()
    blind.factor(variable)[:] = 1
    return blind


def condition(model: Model, evidence: Mapping[Name, Label]) -> Model:
    """Return the model of the other variables, given `evidence`."""
    schema = model.schema
    cells = [schema.span(n).start + schema[n].require(label) for n, label in evidence.items()]
    row = Sparse(schema.offsets, np.array([0, len(cells)]), np.array(cells, np.uint32))
    (weights,) = posterior(row, model.parameters, 1)
    kept = np.repeat([name not in evidence for name in schema.names], schema.sizes).astype(bool)
    rest = Schema(variable for variable in schema if variable.name not in evidence)
    parameters = Parameters.of(model.parameters.factors[kept], weights, rest.offsets)
    normals = {name: moments for name, moments in model.normals.items() if name in rest}
    return Model(rest, parameters, None, model.n_members, model.members, normals=normals)


def mode(probabilities: Floats) -> Ints:
    """Find each row's most probable level; a tie goes to the first."""
    top = np.maximum.reduce(probabilities, axis=1, keepdims=True)
    return np.asarray((probabilities >= top - _TIE).argmax(axis=1))


def marginal(weights: Floats, factors: Sequence[Floats]) -> Floats:
    """Build the joint table of a few variables."""
    shape = tuple(len(factor) for factor in factors)
    half = len(factors) // 2
    size = math.prod(shape) + (math.prod(shape[:half]) + math.prod(shape[half:])) * len(weights)
    check_memory(
        8 * size,
        f"The marginal of {len(shape)} variables",
        "Ask for fewer variables, or use log_prob for the cells that you need.",
    )
    down, across = weights[None], np.ones((1, len(weights)))
    for factor in factors[:half]:
        down = (down[:, None] * factor).reshape(-1, len(weights))
    for factor in factors[half:]:
        across = (across[:, None] * factor).reshape(-1, len(weights))
    return (down @ across.T).reshape(shape)


def draw(factor: Floats, classes: Ints, rng: np.random.Generator) -> Ints:
    """Draw a level from each given class's column."""
    running = np.cumsum(factor, axis=0)
    # Class f's edges lie in [f, f + 1], so one search serves all classes.
    edges = (running / running[-1] + np.arange(factor.shape[1])).T.ravel()
    points = np.minimum(classes + rng.random(len(classes)), np.nextafter(classes + 1.0, 0))
    return np.asarray(np.searchsorted(edges, points, side="right") - classes * len(factor))


def draw_classes(weights: Floats, n_rows: int, rng: np.random.Generator) -> Ints:
    """Draw each row's class."""
    return draw(weights[:, None], np.zeros(n_rows, np.int64), rng)


def pick(chances: Floats, points: Floats) -> Ints:
    """Draw an outcome from each row of `chances`, given a uniform number for each."""
    running = np.cumsum(chances, axis=1)
    return np.asarray((running > points[:, None] * running[:, -1:]).argmax(axis=1))


def draw_gaps(
    block: Block,
    parameters: Parameters,
    gaps: Mapping[int, Ints],
    rng: np.random.Generator,
    n_threads: int | None,
) -> list[Ints]:
    """Draw each row's class given its cells, and then each variable's level in its `gaps`."""
    classes, points = np.empty(len(block), np.int64), rng.random(len(block))

    def pick_classes(evidence: Evidence) -> None:
        classes[evidence.rows] = pick(evidence.posterior, points[evidence.rows])

    for_each_chunk(block, parameters, n_threads, pick_classes)
    return [draw(parameters.factor(n), classes[rows], rng) for n, rows in gaps.items()]


def draw_rows(model: Model, n_rows: int, seed: Seed) -> tuple[Encoded, Ints]:
    """Draw complete rows. Also return their classes."""
    schema, n_rows = model.schema, check_integer("n_rows", n_rows, 0)
    check_memory(n_rows * (2 * len(schema) + 48), f"{n_rows:,} rows", "Draw them in parts.")
    rng = np.random.default_rng(check_seed(seed))
    classes = draw_classes(model.weights, n_rows, rng)
    codes = np.empty((len(schema), n_rows), np.uint16)
    for n, column in enumerate(codes):
        column[:] = draw(model.parameters.factor(n), classes, rng) + 1
    numbers = {
        variable.name: as_column(
            variable.draw_values(column.astype(np.int64) - 1, rng), variable.name
        )
        for variable, column in zip(schema, codes, strict=True)
        if variable.contents is not None
    }
    return Encoded(schema, Dense(schema.offsets, codes), originals=numbers), classes


def _slices(block: Block, parameters: Parameters) -> list[slice]:
    return chunk_slices(block, max(1024, _CHUNK_POSTERIORS // parameters.rank))
