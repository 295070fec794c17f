"""Draw rows, and the gaps of rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints, Seed, check_integer, check_memory, check_seed
from fastpmf._io.tables.columns import as_column
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.skips import hide_unasked
from fastpmf._model import queries
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, Dense, Sparse
from fastpmf._rows.grouped import read_scores
from fastpmf._schema.labels import Array
from fastpmf._schema.schema import Schema, Variable
from fastpmf._shapes.groups.group import draw, groups_in
from fastpmf._shapes.groups.labels import LabelGroup
from fastpmf._shapes.groups.normals import Moments, NormalGroup

# Entries of the rows' matrices at a time.
_ENTRIES = 2**20


class Drawn(NamedTuple):
    """Some cells of one variable: their levels, and their values if those were drawn themselves."""

    levels: Ints
    values: Floats | None = None

    def take(self, rows: Ints) -> "Drawn":
        """Select rows."""
        return Drawn(self.levels[rows], None if self.values is None else self.values[rows])

    def labels(self, variable: Variable, rng: np.random.Generator) -> Array:
        """Return what goes in the cells. A number has no more decimals than the data had."""
        if self.values is None or variable.contents is None:
            return variable.draw_values(self.levels, rng)
        return variable.contents.rounded(self.values)


def draw_classes(weights: Floats, n_rows: int, rng: np.random.Generator) -> Ints:
    """Draw each row's class."""
    return draw(weights[:, None], np.zeros(n_rows, np.int64), rng)


def pick(chances: Floats, points: Floats) -> Ints:
    """Draw an outcome from each row of `chances`, given a uniform number for each."""
    running = np.cumsum(chances, axis=1)
    return np.asarray((running > points[:, None] * running[:, -1:]).argmax(axis=1))


def draw_gaps(
    block: Block,
    schema: Schema,
    parameters: Parameters,
    gaps: Mapping[int, Ints],
    rng: np.random.Generator,
    n_threads: int | None,
) -> list[Drawn]:
    """Draw each row's class given its cells, and then each variable in the rows of its `gaps`."""
    classes, points = np.empty(len(block), np.int64), rng.random(len(block))

    def pick_classes(evidence: queries.Evidence) -> None:
        classes[evidence.rows] = pick(evidence.posterior, points[evidence.rows])

    queries.for_each_chunk(block, parameters, n_threads, pick_classes)
    grouped = _draw_groups(block, parameters, classes, rng)
    found = []
    for n, rows in gaps.items():
        variable, factor = schema.variables[n], parameters.factor(n)
        drawn = grouped[n].take(rows) if n in grouped else Drawn(draw(factor, classes[rows], rng))
        if (again := np.flatnonzero(drawn.levels == variable.pool)).size:
            drawn.levels[again] = draw(variable.without_pool(factor.T).T, classes[rows[again]], rng)
        found.append(drawn)
    return found


def draw_block(parameters: Parameters, classes: Ints, rng: np.random.Generator) -> Dense:
    """Draw a complete row of each of these classes."""
    offsets, bounds = parameters.offsets, np.zeros(len(classes) + 1, np.int64)
    grouped = _draw_groups(
        Sparse(offsets, bounds, np.empty(0, np.uint32)), parameters, classes, rng
    )
    codes = np.empty((len(offsets) - 1, len(classes)), np.uint16)
    for n, column in enumerate(codes):
        column[:] = 1 + (
            grouped[n].levels if n in grouped else draw(parameters.factor(n), classes, rng)
        )
    numbers = {n: drawn.values for n, drawn in grouped.items() if drawn.values is not None}
    return Dense(offsets, codes, numbers=numbers)


def draw_rows(model: Model, n_rows: int, seed: Seed) -> tuple[Encoded, Ints]:
    """Draw rows, with gaps only for questions that are not asked. Also return their classes."""
    schema, n_rows = model.schema, check_integer("n_rows", n_rows, 0)
    size = n_rows * (2 * len(schema) + 48 + 40 * len(schema.exact_bins))
    check_memory(size, f"{n_rows:,} rows", "Draw them in parts.")
    rng = np.random.default_rng(check_seed(seed))
    classes = draw_classes(model.weights, n_rows, rng)
    block, originals = draw_block(model.queried, classes, rng), {}
    for n, (variable, codes) in enumerate(zip(schema, block.codes, strict=True)):
        if variable.contents is not None:
            values = Drawn(codes.astype(np.int64) - 1, block.numbers.get(n)).labels(variable, rng)
            originals[variable.name] = as_column(values, variable.name)
            if n in block.numbers:
                codes[:] = 1 + variable.positions(values)
    hide_unasked(block.codes, schema)
    for name in schema.skipped.keys() & originals.keys():
        is_asked = block.codes[schema.index(name)] > 0
        originals[name] = replace(originals[name], index=originals[name].index * is_asked)
    rows = Encoded(schema, Dense(schema.offsets, block.codes), originals=originals)
    return rows.without(schema.skipped.values()) if schema.skipped else rows, classes


def _draw_groups(
    block: Block, parameters: Parameters, classes: Ints, rng: np.random.Generator
) -> dict[int, Drawn]:
    """Complete each group in every row, given the row's class and the members that it observes."""
    found: dict[int, Drawn] = {}
    for group in groups_in(parameters):
        if isinstance(group, LabelGroup):
            levels = _draw_labels(group, parameters.signed[group], block, classes, rng)
            found |= {n: Drawn(own) for n, own in zip(group.places, levels, strict=True)}
        elif isinstance(group, NormalGroup):
            scores = _draw_scores(group, parameters.signed[group], block, classes, rng)
            for n, scale, own in zip(group.places, group.scales, scores, strict=True):
                is_binned = scale.variable.edges is not None
                found[n] = Drawn(scale.levels(own), scale.values(own) if is_binned else None)
    return found


def _draw_labels(
    group: LabelGroup, table: Floats, block: Block, classes: Ints, rng: np.random.Generator
) -> list[Ints]:
    """Draw one member after another, each given those that are observed or drawn."""
    codes, chances = [block.column(n).astype(np.int64) for n in group.places], group.by_state(table)
    for member, (own, marginal) in enumerate(zip(codes, group.marginals(table), strict=True)):
        gaps = np.flatnonzero(own == 0)
        for rows in np.array_split(gaps, len(gaps) * len(marginal) // _ENTRIES + 1):
            index = [each[rows, None] for each in codes]
            index[member] = np.arange(1, len(marginal) + 1)
            found = chances[*index, classes[rows, None]]
            # Only an impossible row has a class that rules out what it observes.
            found += ~found.any(axis=1, keepdims=True) * marginal.T[classes[rows]]
            own[rows] = 1 + pick(found, rng.random(len(rows)))
    return [own - 1 for own in codes]


def _draw_scores(
    group: NormalGroup, moments: Floats, block: Block, classes: Ints, rng: np.random.Generator
) -> Floats:
    """Draw all the scores, and then move them by the regression on those that are observed."""
    _, means, covariances = Moments.of(moments)
    roots, identity = np.linalg.cholesky(covariances), np.eye(group.size)
    scores = read_scores(group, block)[0].reshape(group.n_normals, group.size, -1).mT
    step = max(1, _ENTRIES // len(group.names) // group.size)
    for rows in (slice(first, first + step) for first in range(0, len(block), step)):
        own, is_seen = classes[rows], ~np.isnan(scores[:, rows, :, None])
        drawn = means[:, own, :, None] + roots[:, own] @ rng.standard_normal(is_seen.shape)
        if is_seen.any():
            surprise = np.where(is_seen, scores[:, rows, :, None] - drawn, 0)
            among_seen = np.where(is_seen & is_seen.mT, covariances[:, own], identity)
            drawn += covariances[:, own] @ np.linalg.solve(among_seen, surprise)
        scores[:, rows] = drawn[..., 0]
    return scores.mT.reshape(len(group.names), -1)
