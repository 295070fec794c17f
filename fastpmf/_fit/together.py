"""Fit many small tables of one form by one plan, with each stage a single call for them all."""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats
from fastpmf._base.errors import Notes
from fastpmf._base.threads import Pool
from fastpmf._fit.copies import copies_in
from fastpmf._fit.health import check_classes
from fastpmf._fit.outcome import report_of, settings_of
from fastpmf._fit.plans.monitor import Monitor
from fastpmf._fit.plans.plan import run
from fastpmf._fit.plans.planner import make_plan
from fastpmf._fit.plans.request import Choices, Request
from fastpmf._fit.prepare import shape_for_bins
from fastpmf._fit.search import candidates
from fastpmf._fit.search.choose import needs_search, without_search
from fastpmf._fit.search.held_out import split_small_tables
from fastpmf._fit.search.loop import Loop
from fastpmf._fit.search.space import Space, priors_for
from fastpmf._fit.skips import find_skips
from fastpmf._io.inputs.weighting import weighting_of
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.weights import is_column_name
from fastpmf._model.model import Counts, Model, Training, average_of
from fastpmf._model.report import Report
from fastpmf._model.response_counts import count_people
from fastpmf._model.skips import Skip
from fastpmf._parts.assign_shapes import assign_shapes
from fastpmf._rows.blocks import Dense, Weighting, weights_of, without_empty_rows
from fastpmf._rows.patterns import find_patterns
from fastpmf._rows.small import SmallTables, size_class
from fastpmf._rows.small_shapes import Shaping
from fastpmf._schema.schema import ReadOnly, Schema
from fastpmf._solvers.batch import AloneError, Batch
from fastpmf._solvers.problem import shares_of

# Parameters of one start of each table in a batch. More would fall out of the cache.
_BATCH_PARAMETERS = 2**13

_Trials: TypeAlias = tuple[Mapping[str, Any], ...]


class _Table(NamedTuple):
    """One of the tables that were given, with its weights scaled, and without its empty rows."""

    key: Any
    schema: Schema
    block: Dense
    weighting: Weighting


class _Choice(NamedTuple):
    """What was chosen for a table, and the trials behind it."""

    choices: Choices
    trials: _Trials = ()


def is_plain(request: Request) -> bool:
    """Return whether a request is for one model of a given rank, by EM, with no groups."""
    usual = "rank", "smoothing", "prior", "method", "init", "n_init", "max_iter", "tol", "seed"
    if request.method not in ("auto", "em") or request.init not in ("auto", "random"):
        return False
    plain = Request(
        **{n: getattr(request, n) for n in (*usual, "shapes", "bins", "target", "design")}
    )
    return request.rank is not None and replace(request, finish=request.finish or "auto") == plain


def fit_together(
    tables: Mapping[Any, Encoded], request: Request, sample_weight: Any, notes: Notes
) -> dict[Any, Model]:
    """Give prepared tables the models that they get alone under a plain request, by their keys.

    Those are left out that need more than the kernel for small tables.
    """
    alike: dict[tuple[int, int], list[_Table]] = defaultdict(list)
    forms: dict[Hashable, int] = {}
    form_of = cache(lambda schema: forms.setdefault(_form(schema, request), len(forms)))
    for key, given in tables.items():
        if _is_plain(given) and not copies_in(given, request.target):
            block, weighting = without_empty_rows(given.block).dense(), Weighting()
            if block.weights is not None or request.design is not None:
                weighting = weighting_of(block, is_design=request.design is not None)
                block = weighting.scale(block).dense()
            if size := size_class(len(block), len(given.schema)):
                alike[size, form_of(given.schema)].append(
                    _Table(key, given.schema, block, weighting)
                )
    fits, models = _Fits(replace(request, finish=None), sample_weight, notes), {}
    for (size, _), group in alike.items():
        n_parameters = request.choices.rank * int(group[0].schema.offsets[-1])
        step = max(1, _BATCH_PARAMETERS // n_parameters)
        for first in range(0, len(group), step):
            models.update(fits.alike(group[first : first + step], size))
    return models


def _form(schema: Schema, request: Request) -> Hashable:
    """Return what tables must share to have the same sizes and get the same shapes."""
    kinds = [(v.name == request.target, v.edges is None, len(v.labels)) for v in schema]
    if request.shapes is None:
        return tuple(kinds)
    return *kinds, *((v.name, v.edges is None and v.labels, v.has_order) for v in schema)


def _is_plain(table: Encoded) -> bool:
    """Return whether the rows are dense, have every variable, and keep no numbers' values."""
    block, schema = table.block, table.schema
    if not isinstance(block, Dense) or block.numbers or table.listed or schema.skipped:
        return False
    return bool(schema.offsets[-1] <= policy.SMALL_CELLS and block.codes.max(axis=1).all())


class _Fits:
    """Does as `fit_request` does, for a batch of tables at a time."""

    def __init__(self, request: Request, sample_weight: Any, notes: Notes) -> None:
        self._request, self._sample_weight, self._notes = request, sample_weight, notes
        # The shaped schemas that take nothing from their rows, and so serve any table.
        self._shaped: dict[Schema, Schema] = {}

    def alike(self, tables: list[_Table], size: int) -> dict[Any, Model]:
        """Make each table's choices, and fit those that got the same ones together."""
        began, request = time.perf_counter(), self._request
        rows = SmallTables.of([table.block for table in tables], size)
        if request.choices.rank > policy.COUNTED_CLASSES or not rows.suit(1, request.choices.rank):
            return {}
        schemas = list(
            map(self._with_shapes, tables, shares_of(rows.level_counts, tables[0].schema))
        )
        is_lost = request.target is not None and request.target not in schemas[0]
        if is_lost or not Shaping.takes(schemas[0]):
            return {}
        batch = Batch(schemas, rows.shaped(schemas), Pool(1))
        chosen, alike = self._choose(batch, tables), defaultdict(list)
        models: dict[Any, Model] = {}
        for n, choice in sorted(chosen.items()):
            alike[choice.choices].append(n)
        spent = (time.perf_counter() - began) / len(tables)
        for choices, numbers in alike.items():
            own = [(tables[n], chosen[n].trials) for n in numbers]
            models.update(self._fit(batch.take(numbers), own, request.deciding(choices), spent))
        return models

    def _with_shapes(self, table: _Table, shares: Floats) -> Schema:
        if (schema := self._shaped.get(table.schema)) is None:
            asked = self._request.shapes, shape_for_bins(self._request), None
            with self._notes.about(table.key):
                schema = assign_shapes(table.schema, shares, *asked)
            if not any(variable.constants for variable in schema):
                self._shaped[table.schema] = schema
        return schema

    def _choose(self, batch: Batch, tables: list[_Table]) -> dict[int, _Choice]:
        """Do as `choose` does, for each table by its place."""
        request, chosen, searched, generators = self._request, {}, [], []
        usual = cache(lambda n_cells: without_search(batch, request, n_cells).choices)
        for n, (table, counts) in enumerate(zip(tables, batch.small.level_counts, strict=True)):
            if not needs_search(batch, request, n_cells=counts.sum()):
                chosen[n] = _Choice(usual(counts.sum()))
            elif len(table.block) > 1:
                space = Space(priors_for(request, batch.schemas[n], counts, table.block))
                searched.append(n)
                generators.append(partial(candidates.models, space))
        if not searched:
            return chosen
        some = batch.take(searched)
        patterns = [find_patterns(tables[n].block, tables[n].weighting.relative) for n in searched]
        if held_out := split_small_tables(some, some.schemas, patterns, request):
            loop = Loop(held_out, request, Monitor())
            for n, search, best in zip(searched, loop.searches, loop.run(generators), strict=True):
                chosen[n] = _Choice(best.candidate.choices, search.describe(best))
        return chosen

    def _fit(
        self, batch: Batch, tables: list[tuple[_Table, _Trials]], request: Request, spent: float
    ) -> Iterator[tuple[Any, Model]]:
        """Fit tables whose choices are made. Each one's search has `spent` so long."""
        began = time.perf_counter()
        try:
            result = run(make_plan(request, batch), batch)
        except AloneError:
            for n, one in enumerate(tables):
                yield from self._fit(batch.take([n]), [one], request, spent)
            return
        runs = [result.tables.run(n, 1) if result.tables else result for n in range(len(tables))]
        fits = result.parameters
        models = [average_of(schema, fits[n : n + 1]) for n, schema in enumerate(batch.schemas)]
        if not (sums := batch.small.e_step(np.array([each.parameters.array for each in models]))):
            return
        by_class = np.add.reduceat(sums.counts[:, :-1], batch.small.offsets[:-1], axis=1)
        settings = settings_of(request, models[0])
        if is_column_name(self._sample_weight):
            settings = ReadOnly({**settings, "sample_weight": self._sample_weight})
        seconds = spent + (time.perf_counter() - began) / len(tables)

        for n, (table, trials) in enumerate(tables):
            log_likelihood = float(sums.log_likelihoods[n])
            report = report_of("em", runs[n], seconds, log_likelihood, settings, trials)
            counts = Counts(batch.small.level_counts[n].copy(), by_class[n].copy())
            yield table.key, self._described(models[n], table, report, counts)

    def _described(self, model: Model, table: _Table, report: Report, counts: Counts) -> Model:
        """Check a model's classes, and add what it keeps of its rows."""
        block, is_weighted = table.block, table.block.weights is not None
        size = float(weights_of(block).sum())
        if report.n_iter:
            with self._notes.about(table.key):
                check_classes(model, len(block), size)
        is_apart = not (self._sample_weight is None or is_column_name(self._sample_weight))
        training = Training(size, is_weighted, is_apart, table.weighting)
        counts = replace(counts, people=count_people(block)) if is_weighted else counts
        skips: tuple[Skip, ...] = ()
        if not block.codes.all():
            seen = model.schema, counts.levels, size, lambda function: [function(block)]
            skips = find_skips(*seen, self._request.target, table.weighting.relative)
        return replace(model, report=report, training=training, counts=counts, skips=skips)
