"""Let a model see more rows, without the old ones."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints, check_number
from fastpmf._base.errors import InputError, setting
from fastpmf._base.threads import Pool
from fastpmf._fit.margins import with_margins
from fastpmf._fit.plans.plan import Plan, run
from fastpmf._fit.plans.stages import em
from fastpmf._fit.plans.starts import GivenStarts
from fastpmf._fit.regroup import rescaled, without_unordered
from fastpmf._fit.settings import prior_of
from fastpmf._fit.skips import remaining_skips
from fastpmf._io.inputs.growing import new_options, read_growing
from fastpmf._io.inputs.ranges import with_wider_bins
from fastpmf._io.tables.choices import NO
from fastpmf._model.model import Counts, Model, Training, implied_counts
from fastpmf._model.pmf import JointPMF, check_model, wrap
from fastpmf._model.report import Report
from fastpmf._parameters import Parameters
from fastpmf._parts.kinds import SHAPES
from fastpmf._rows.rows import Rows
from fastpmf._schema.guesses import MAX_UNBINNED
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import ReadOnly, Schema, Variable
from fastpmf._solvers.em.m_step import MStep, PriorEstimator
from fastpmf._solvers.iterate import Budget, Run
from fastpmf._solvers.problem import Problem, shares_of

# The budget of EM on the new rows. The old counts hold it back, so it settles within a few passes.
UPDATE_BUDGET = 60, 1e-7


@dataclass(frozen=True, eq=False)
class _OldCounts:
    """The prior that the rows seen before amount to."""

    counts: Parameters
    n_learning_passes = 0

    def estimator(self, problem: Problem) -> PriorEstimator:
        # EM clears the tables of a part's members, which `with_margins` still needs.
        return lambda _: self.counts.copy()


def update(
    model: JointPMF,
    data: Any,
    *,
    decay: float = 1.0,
    n_rows: float | None = None,
    sample_weight: Any = None,
    n_threads: int | None = None,
) -> JointPMF:
    """Return the model that has also seen `data`, in a time that only depends on `data`.

    The old rows count as they were last assigned to the classes, and EM runs on the new ones. The
    classes keep their order, their prior and their shapes. New labels
    are added, as are a multiple choice's new options, which the old rows did not tick. Columns that
    the model lacks are ignored. Each member of an average is updated by itself. A number that comes
    to have over 32 distinct values is binned, unless its levels were declared or it is the target.

    A binned number's range grows with its values, by new bins unless `bins` chose them. A label
    leaves its group of numbers if it gains a level that has no place in its order.

    Parameters
    ----------
    model : JointPMF
        The model so far, which is not changed.
    data : rows
        More rows, from any source that `fit` takes.
    decay : float, default 1.0
        What each old row counts for, from over 0 to 1. Below 1, the model follows a drift.
    n_rows : float, optional
        How many complete rows the model stands for, where it does not know: if it was built by
        hand, fitted to marginals or read from a first-format file.
    sample_weight : array or name, optional
        The new rows' weights, or the column that holds them. A weight column of the fit applies
        by itself. They are scaled by the fit's factor, which is 1 unless it had relative weights.
    n_threads : int, optional
        The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable cores.

    Returns
    -------
    JointPMF
        Its `report` has no log-likelihood, since the old rows are gone.

    Raises
    ------
    FastPMFError
        If the model is finished for a target, has a survey design, or needs `n_rows` and is
        not given it; or if `data` observes none of its variables.

    See Also
    --------
    fit : With `init=model`, fit all the rows again from this model.

    Examples
    --------
    >>> import fastpmf
    >>> model = fastpmf.fit({"travel": ["bike", "car", "car"]}, 1, smoothing=0)
    >>> model = fastpmf.update(model, {"travel": ["bus"]})
    >>> model.levels["travel"], model.marginal("travel")
    (('bike', 'bus', 'car'), array([0.25, 0.25, 0.5 ]))
    """
    began, old = time.perf_counter(), _checked(model, decay, n_rows)
    if sample_weight is None:
        sample_weight = old.settings.get("sample_weight")
    # Old rows that had no weights set the scale too: each weighed 1.
    seen, binnable = check_model(model).training, _binnable(old, decay)
    first = seen.weighting if seen else None
    given = sample_weight, binnable, first, old.settings.get("target")
    schema, block, weighting = read_growing(data, old.schema, *given)
    old = _with_options(old, schema)
    assert old.training is not None
    assert old.counts is not None
    so_far = np.zeros(schema.offsets[-1])
    np.add.at(so_far, schema.locate(old.schema), decay * old.counts.levels)
    binned = {name: so_far[schema.span(name)] for name in schema.binned}
    schema, block = with_wider_bins(without_unordered(schema, old.schema), block, binned)
    places = schema.locate(old.schema)

    with Pool(n_threads) as pool:
        rows = Rows.in_memory(schema, block, pool)
        if not rows.n_rows:
            raise InputError(
                "Nothing is observed in the model's variables, so there is nothing to add."
            )
        levels = rows.set_counts[0].copy()
        np.add.at(levels, places, decay * old.counts.levels)
        problem = Problem(rows, pool).shaped(_with_constants(schema, old, levels))
        # The classes of an average, member by member.
        order = (
            np.arange(old.rank) if old.members is None else np.argsort(old.members, kind="stable")
        )
        before = _counts_so_far(old, decay, problem, places, levels).take_classes(order)
        n_members = 1 if old.members is None else old.n_members
        before = before.map(lambda block: np.array(np.split(block, n_members, axis=-1)))
        points, answered, result = _run_em(problem, before)
        fits = with_margins(problem, problem.shapes.probabilities(points), before)

    back = np.argsort(order)
    together = fits.average().take_classes(back)
    answered = np.hstack(list(answered))[:, back] / points.n_starts
    total = decay * old.training.n_rows + rows.total_weight
    weighted = old.training.weighted or rows.weighted
    settings = old.settings or ReadOnly({"rank": old.rank, "smoothing": 0.0})
    report = Report(
        "em",
        result.converged,
        result.n_iter,
        1,
        time.perf_counter() - began,
        result.trace,
        None,
        settings,
    )
    updated = replace(
        old,
        schema=problem.schema,
        parameters=together,
        report=report,
        match=None,
        skips=remaining_skips(old.skips, schema, block),
        training=replace(old.training, n_rows=total, weighted=weighted, weighting=weighting),
        counts=Counts(levels, decay * old.counts.answered(old.parameters) + answered),
    )
    if schema.dependent != old.schema.dependent:
        shapes = {v.name: v.shape for v in problem.schema if not v.is_free}
        updated = updated.with_settings(dependent=schema.dependent, shapes=ReadOnly(shapes))
    start = old.settings.get("init")
    # A file keeps the start under the model's own levels, which may have outgrown it.
    if isinstance(start, JointPMF) and start.levels != schema.levels():
        updated = updated.with_settings(init="auto")
    return wrap(updated)


def _checked(model: Any, decay: Any, n_rows: Any) -> Model:
    """Return a model that can be updated, with its counts."""
    old = check_model(model)
    if not 0 < check_number("decay", decay, -np.inf) <= 1:
        raise InputError(
            f"decay must be over 0 and at most 1, not {decay}. To forget all, fit anew."
        )
    if old.settings.get("finish") is not None:
        raise InputError(
            f"This model is finished to predict {old.settings['target']!r}, and a finish has no "
            "counts to add to. Fit all the rows again, or update a model that was fitted with "
            + setting("finish", None)
            + "."
        )
    if old.design is not None:
        raise InputError(
            "This model has a survey design, whose weights are scaled over all its rows. Fit the "
            "old and the new rows together."
        )
    if n_rows is not None:
        size = check_number("n_rows", n_rows, 1e-100, 1e100)
        training = replace(old.training or Training(size, False), n_rows=size)
        return replace(old, training=training, counts=implied_counts(old.parameters, size))
    if old.counts is None:
        raise InputError(
            "This model does not know how many rows it has seen: it was built by hand, fitted to "
            "marginals or read from a first-format file. Give their number as n_rows."
        )
    return old


def _binnable(old: Model, decay: float) -> dict[Name, Floats]:
    """Return the levels' counts of the numbers that are unbinned only for having few values."""
    assert old.counts is not None
    return {
        v.name: decay * old.counts.levels[old.schema.span(v.name)]
        for v in old.schema
        if v.edges is None and len(v.labels) <= MAX_UNBINNED and v.numeric
        if not (v.declared or v.ordered or v.name == old.settings.get("target"))
        # A group of labels has one table over their combinations, which is kept by label.
        if v.group is None or v.exact
    }


def _with_options(old: Model, schema: Schema) -> Model:
    """Add the multiple choices' new options, to which all who answered so far said no."""
    if not (new := new_options(schema, old.schema)):
        return old
    assert old.counts is not None
    wider = Schema(v.with_labels([NO]) if v.name in new else old.schema[v.name] for v in schema)
    places = wider.locate(old.schema)
    like = [old.schema.index(new.get(name, name)) for name in wider.names]
    levels = old.counts.observed(old.schema.offsets)[like].repeat(wider.sizes)
    factors = np.ones((len(levels), old.rank))
    levels[places], factors[places] = old.counts.levels, old.parameters.factors
    parameters = Parameters.of(factors, old.weights, wider.offsets)
    return replace(
        old,
        schema=wider,
        parameters=parameters.with_signed(old.parameters.signed),
        counts=Counts(levels, old.counts.answered(old.parameters)[like]),
    )


def _shape_of_new_bins(variable: Variable, old: Model) -> str:
    """Make bins smooth where `fit` would have."""
    asked = old.settings.get("shapes")
    is_asked = variable.name in asked if isinstance(asked, Mapping) else asked not in (None, "auto")
    is_open = variable.is_free and len(variable.labels) > 2 and not is_asked
    return "smooth" if is_open and old.smoothing else variable.shape


def _with_constants(schema: Schema, old: Model, levels: Floats) -> Schema:
    """Give the shape of a variable that has grown the constants that cover it."""

    def covered(variable: Variable) -> Variable:
        earlier = old.schema[variable.name]
        if variable.edges is not None and earlier.edges is None:
            variable = replace(variable, shape=_shape_of_new_bins(variable, old))
        elif variable.labels == earlier.labels and variable.contents is earlier.contents:
            return variable
        counts = levels[schema.span(variable.name)] + 0.5
        return replace(
            variable, constants=SHAPES[variable.shape].constants(variable, counts / counts.sum())
        )

    return Schema(map(covered, schema), schema.columns)


def _counts_so_far(
    old: Model, decay: float, problem: Problem, places: Ints, levels: Floats
) -> Parameters:
    """Return the counts, prior included, from which an M-step would give the old model."""
    assert old.training is not None
    assert old.counts is not None
    schema = problem.schema
    # Each member of an average has seen all the rows.
    share = decay * (1 if old.members is None else old.n_members)
    strengths = prior_of(old).strengths(old.schema)
    totals = share * old.counts.answered(old.parameters) + strengths[:, None]
    # A new label has no count, but for its share of the prior.
    marginals = levels / np.maximum(np.add.reduceat(levels, schema.offsets[:-1]), 1e-300).repeat(
        schema.sizes
    )
    factors = np.outer(old.smoothing * marginals, np.ones(old.rank))
    factors[places] = 0
    # Old levels may now share a bin.
    seen = old.parameters.factors * totals.repeat(old.schema.sizes, axis=0)
    # A sparse variable's further pseudo-rows may outnumber its rows, so they follow its marginal.
    further = strengths - old.smoothing
    before = further.repeat(old.schema.sizes) * shares_of(old.counts.levels, old.schema)
    np.add.at(factors, places, np.maximum(seen - before[:, None], 0))
    factors += (further.repeat(schema.sizes) * shares_of(levels, schema))[:, None]
    sizes = (share * old.training.n_rows + old.smoothing * old.rank) * old.weights
    counts = Parameters.of(factors, sizes, schema.offsets)
    points = counts.copy()
    points.normalise()
    blocks = dict(problem.shapes.with_parts(points, rescaled(old.parameters, schema)).signed)
    for part in problem.shapes.parts:
        blocks[part] = part.times(blocks[part], totals[part.places])
    return counts.with_signed(blocks)


def _run_em(problem: Problem, before: Parameters) -> tuple[Parameters, Floats, Run]:
    """Return each member's new point, and the new rows' answers by variable and class."""
    start = before.copy()
    start.normalise()
    start = start.with_signed({p: p.maximise(start.signed[p]) for p in problem.shapes.parts})
    # No new row may be impossible at first.
    starts = GivenStarts(problem.shapes.points(problem.near(start, policy.ZERO_MIX)))
    passes = em(Budget(*UPDATE_BUDGET), MStep(_OldCounts(before)))
    result = run(Plan((starts, passes)), problem)
    points = result.parameters[np.argsort(result.numbers)]
    counts = problem.rows.expected_counts(
        problem.shapes.tables(points), np.arange(points.n_starts)
    )[0]
    return points, np.add.reduceat(counts.factors, counts.offsets[:-1], axis=1), result
