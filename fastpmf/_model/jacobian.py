"""The rank of the map from parameters to the probabilities of observable rows."""

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._model.joined import joined
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._parts.margins import draw
from fastpmf._rows.blocks import Block, Dense
from fastpmf._schema.schema import Schema

# Parameters up to which the Jacobian is checked without being asked for.
QUICK_JACOBIAN = 600

MAX_PARAMETERS = 1500

_FEWEST_ROWS = 4000
# This share of a probing row's cells is drawn evenly, to reach levels that its class avoids.
_EVEN = 0.3


def jacobian_rank(model: Model, data: Block | None) -> int:
    """Take the rank over probing rows that cover every class and level, with the gaps of `data`."""
    schema, rank = model.schema, model.rank
    # Blurring each variable's answers can be undone, so it keeps the rank. Without it, a class
    # with many zeros has no posterior in any probing row, and looks as if nothing fixed it.
    parameters = model.parameters.like(np.maximum(model.parameters.array, 1e-30))
    even = 1 / schema.sizes.repeat(schema.sizes)[:, None]
    parameters.factors[:] = (1 - _EVEN) * parameters.factors + _EVEN * even
    rows = _probing_rows(schema, parameters, data)
    posterior = _posterior(rows, parameters)
    by_weight = posterior / parameters.weights
    columns = [by_weight[:, :-1] - by_weight[:, -1:]]
    for n, codes in enumerate(rows.codes):
        levels, seen = codes.astype(np.int64) - 1, np.flatnonzero(codes)
        slopes = np.zeros((len(rows), schema.sizes[n], rank))
        slopes[seen, levels[seen]] = posterior[seen] / parameters.factor(n)[levels[seen]]
        columns.append((slopes[:, :-1] - slopes[:, -1:]).reshape(len(rows), -1))
    jacobian = np.hstack(columns)
    if not jacobian.size:
        return 0
    jacobian /= np.maximum(np.abs(jacobian).max(axis=1, keepdims=True), 1.0)
    return int(np.linalg.matrix_rank(jacobian, tol=1e-9 * max(float(np.linalg.norm(jacobian)), 1)))


def is_unidentified(model: Model, data: Block | None) -> bool:
    """Return whether the Jacobian of free tables falls short, where that is quick to see."""
    if model.rank == 1 or any(not variable.is_free for variable in model.schema):
        return False
    n_parameters = model.n_parameters
    # More parameters than the joint table has free cells need no Jacobian.
    if np.log(model.counted_schema.sizes).sum() < np.log(n_parameters + 0.5):
        return True
    is_quick = n_parameters <= QUICK_JACOBIAN
    return is_quick and jacobian_rank(*joined(model, data)) < n_parameters


def _posterior(rows: Dense, blurred: Parameters) -> Floats:
    """Find the rows' posteriors without a kernel, so that printing a model compiles nothing."""
    logs = np.vstack([np.zeros(blurred.rank), np.log(blurred.factors)])  # A gap adds nothing.
    scores = np.tile(np.log(blurred.weights), (len(rows), 1))
    for codes in rows.stacked_codes():
        scores += logs[codes]
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _probing_rows(schema: Schema, blurred: Parameters, data: Block | None) -> Dense:
    rng = np.random.default_rng(0)
    n_targets = int(schema.offsets[-1]) * blurred.rank
    # Each row is aimed at one class and one stacked level.
    n_rows = max(_FEWEST_ROWS, 2 * n_targets)
    targets, classes = np.divmod(np.arange(n_rows) % n_targets, blurred.rank)
    owners = schema.owners[targets]
    factors = map(blurred.factor, range(len(schema)))
    codes = np.array([draw(factor, classes, rng) + 1 for factor in factors], np.uint16)
    codes[owners, np.arange(n_rows)] = targets - schema.offsets[owners] + 1
    if data is not None:
        observed = data.dense().codes > 0
        is_complete = observed.all(axis=0)
        for n, column in enumerate(observed):
            # A complete row says all that a row with gaps does, so it is used where there is one.
            donors = np.flatnonzero(is_complete if is_complete.any() else column)
            aimed = np.flatnonzero(owners == n)
            if len(donors):
                codes[:, aimed] *= observed[:, rng.choice(donors, len(aimed))]
            else:
                codes[:, aimed] = 0
    return Dense(schema.offsets, codes)
