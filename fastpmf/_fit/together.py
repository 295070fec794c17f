"""Fit many small tables of one form by one plan, with each stage a single call for them all."""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from fastpmf._base import policy
from fastpmf._base.threads import Pool
from fastpmf._fit.copies import copies_in
from fastpmf._fit.health import check_classes
from fastpmf._fit.outcome import report_of, settings_of
from fastpmf._fit.plans.monitor import Monitor
from fastpmf._fit.plans.plan import run
from fastpmf._fit.plans.planner import make_plan
from fastpmf._fit.plans.request import Choices, Request
from fastpmf._fit.search import candidates
from fastpmf._fit.search.choose import needs_search, without_search
from fastpmf._fit.search.held_out import split_small_tables
from fastpmf._fit.search.loop import Loop
from fastpmf._fit.search.space import Space, priors_for
from fastpmf._fit.skips import find_skips
from fastpmf._io.tables.encoded import Encoded
from fastpmf._model.model import Counts, Model, Training, average_of
from fastpmf._rows.blocks import Dense, without_empty_rows
from fastpmf._rows.patterns import find_patterns
from fastpmf._rows.small import SmallTables, size_class
from fastpmf._schema.schema import Schema
from fastpmf._solvers.batch import AloneError, Batch

# Parameters of one start of each table in a batch. More would fall out of the cache.
_BATCH_PARAMETERS = 2**13


class _Table(NamedTuple):
    """One of the tables that were given, without its empty rows."""

    number: int
    schema: Schema
    block: Dense


class _Choice(NamedTuple):
    """What was chosen for a table, and the trials behind it."""

    choices: Choices
    trials: tuple[Mapping[str, Any], ...] = ()


def is_plain(request: Request) -> bool:
    """Return whether a request is for one model of a given rank, by EM, and for nothing special."""
    usual = "rank", "smoothing", "method", "init", "n_init", "max_iter", "tol", "seed"
    if request.method not in ("auto", "em") or request.init not in ("auto", "random"):
        return False
    plain = Request(**{name: getattr(request, name) for name in usual})
    return request.rank is not None and replace(request, finish="auto") == plain


def fit_together(tables: Sequence[Encoded], request: Request) -> dict[int, Model]:
    """Give tables the models that they get alone under a plain request, by their positions.

    Those are left out that need more than the kernel for small tables.
    """
    alike: dict[tuple[int, Hashable], list[_Table]] = defaultdict(list)
    for number, given in enumerate(tables):
        if _is_plain(given) and not copies_in(given, None):
            table = _Table(number, given.schema, without_empty_rows(given.block).dense())
            if size := size_class(len(table.block), len(table.schema)):
                alike[size, table.schema.sizes.tobytes()].append(table)
    models: dict[int, Model] = {}
    for (size, _), group in alike.items():
        step = max(
            1, _BATCH_PARAMETERS // (request.choices.rank * int(group[0].schema.offsets[-1]))
        )
        for first in range(0, len(group), step):
            models.update(_fit_alike(group[first : first + step], size, request))
    return models


def _is_plain(table: Encoded) -> bool:
    """Return whether the rows have no weights, and all variables are free labels that occur."""
    block, schema = table.block, table.schema
    if not isinstance(block, Dense) or block.weights is not None or table.listed or schema.skipped:
        return False
    if schema.offsets[-1] > policy.SMALL_CELLS:
        return False
    is_free = all(v.edges is None and v.is_free and not v.group for v in schema)
    return is_free and np.count_nonzero(block.codes.max(axis=1)) == len(schema)


def _fit_alike(tables: list[_Table], size: int, request: Request) -> Iterator[tuple[int, Model]]:
    """Make each table's choices, and fit those that got the same ones together."""
    began, request = time.perf_counter(), replace(request, finish=None)
    rows = SmallTables.of([table.block for table in tables], size)
    batch = Batch([table.schema for table in tables], rows, Pool(1))
    if request.choices.rank > policy.COUNTED_CLASSES or not rows.suit(1, request.choices.rank):
        return
    chosen, alike = _choose(batch, tables, request), defaultdict(list)
    for n, choice in chosen.items():
        alike[choice.choices].append(n)
    spent = (time.perf_counter() - began) / len(tables)
    for choices, numbers in alike.items():
        numbers.sort()
        trials = [chosen[n].trials for n in numbers]
        models = _fit(batch, numbers, request.deciding(choices), trials, spent)
        yield from ((tables[n].number, _with_skips(x, tables[n].block)) for n, x in models.items())


def _with_skips(model: Model, block: Dense) -> Model:
    if model.counts is None or block.codes.all():
        return model
    skips = find_skips(model.schema, model.counts.levels, len(block), lambda f: [f(block)])
    return replace(model, skips=skips) if skips else model


def _choose(batch: Batch, tables: list[_Table], request: Request) -> dict[int, _Choice]:
    """Do as `choose` does, for each table by its place."""
    chosen, searched, generators = {}, [], []
    usual = cache(lambda n_cells: without_search(batch, request, n_cells).choices)
    for n, (table, counts) in enumerate(zip(tables, batch.small.level_counts, strict=True)):
        if not needs_search(batch, request, n_cells=counts.sum()):
            chosen[n] = _Choice(usual(counts.sum()))
        elif len(table.block) > 1:
            space = Space(priors_for(request, table.schema, counts, table.block))
            searched.append(n)
            generators.append(partial(candidates.models, space))
    schemas = [tables[n].schema for n in searched]
    patterns = [find_patterns(tables[n].block, is_relative=False) for n in searched]
    if searched and (held_out := split_small_tables(batch, schemas, patterns, request)):
        loop = Loop(held_out, request, Monitor())
        for n, search, best in zip(searched, loop.searches, loop.run(generators), strict=True):
            chosen[n] = _Choice(best.candidate.choices, search.describe(best))
    return chosen


def _fit(
    batch: Batch,
    numbers: list[int],
    request: Request,
    trials: list[tuple[Mapping[str, Any], ...]],
    spent: float,
) -> dict[int, Model]:
    """Do as the rest of `fit` does, for some tables. Each one's search has `spent` so long."""
    began, some = time.perf_counter(), batch.take(numbers)
    try:
        result = run(make_plan(request, some), some)
    except AloneError:
        pairs = zip(numbers, trials, strict=True)
        alone = (_fit(batch, [n], request, [own], spent) for n, own in pairs)
        return {n: model for found in alone for n, model in found.items()}
    results = [result.tables.run(n, 1) if result.tables else result for n in range(len(numbers))]
    models = [average_of(s, r.parameters) for s, r in zip(some.schemas, results, strict=True)]
    if not (sums := some.small.e_step(np.array([model.parameters.array for model in models]))):
        return {}
    by_class = np.add.reduceat(sums.counts[:, :-1], some.small.offsets[:-1], axis=1)
    sizes = np.add.reduceat(some.small.weights[0], some.small.bounds[:-1]).tolist()
    settings = settings_of(request, models[0])
    seconds = spent + (time.perf_counter() - began) / len(numbers)

    for n, (result, model, size) in enumerate(zip(results, models, sizes, strict=True)):
        if result.n_iter:
            check_classes(model, int(size), size)
        log_likelihood = float(sums.log_likelihoods[n])
        report = report_of("em", result, seconds, log_likelihood, settings, trials[n])
        counts = Counts(some.small.level_counts[n].copy(), by_class[n].copy())
        training = Training(size, weighted=False)
        models[n] = replace(model, report=report, training=training, counts=counts)
    return dict(zip(numbers, models, strict=True))
