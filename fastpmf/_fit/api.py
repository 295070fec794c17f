"""The `fit` function."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Seed
from fastpmf._base.errors import InputError, listing, warn
from fastpmf._base.threads import Pool
from fastpmf._fit.health import check_classes, check_weight
from fastpmf._fit.settings import make_request
from fastpmf._inputs.training import open_rows
from fastpmf._marginals.marginals import Marginals, counts_of
from fastpmf._model.model import Model, Training, average_of
from fastpmf._model.pmf import JointPMF, model_of, wrap
from fastpmf._model.report import Report
from fastpmf._plans.methods import method_for
from fastpmf._plans.monitor import Monitor, State
from fastpmf._plans.plan import run
from fastpmf._plans.planner import make_plan
from fastpmf._plans.starts import match_start
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import ReadOnly, Schema
from fastpmf._solvers.problem import Problem
from fastpmf._tables.encode import is_column_name
from fastpmf._tables.encoded import Encoded
from fastpmf._tuning.choose import choose
from fastpmf._tuning.folds import Task


def fit(
    data: Any,
    rank: int | str = "auto",
    *,
    method: str = "auto",
    init: str | JointPMF = "auto",
    n_init: int | str = "auto",
    smoothing: float | str = "auto",
    prior: str = "auto",
    n_average: int | str = "auto",
    max_iter: int | None = None,
    tol: float | None = None,
    sample_weight: Any = None,
    validation: Any = None,
    target: Name | None = None,
    split: Sequence[Name] | None = None,
    blocks: str = "joint",
    pair_weights: str = "auto",
    max_triples: int | None = None,
    seed: Seed = 0,
    n_threads: int | None = None,
    progress: bool = False,
    callback: Callable[[State], Any] | None = None,
) -> JointPMF:
    """Learn the joint PMF of a table's columns from rows with gaps.

    Parameters
    ----------
    data : rows or Marginals
        `Observations`, anything that `Observations.from_table` takes, or a file's path.
        For data past memory: a memory-mapped array, a folder of Parquet files, a function
        that returns an iterator of tables, or a Dask collection. Or `Marginals`, but not for EM.
    rank : int or "auto", default "auto"
        The number of classes. "auto" gives the best predictor on held-out data. What any
        "auto" chooses may change between releases.
    method : {"auto", "spa", "cnmf", "em", "ctd"}, default "auto"
        "auto" starts from the pairs and finishes with EM.
    init : {"auto", "spa", "random"} or JointPMF, default "auto"
        The first start. A model is matched by name and label, and fixes the rank. Each
        member of an average continues by itself.
    n_init : int or "auto", default "auto"
        The number of starts, each run to the end. "auto" is one with an explicit `init`,
        and otherwise many, of which only the promising are continued.
    smoothing : float or "auto", default "auto"
        The prior's strength in pseudo-rows per class. 0 is maximum likelihood. With an
        integer rank and 30 or more observed cells per parameter, "auto" is a token 0.01.
    prior : {"auto", "marginal", "shared"}, default "auto"
        The prior's mean: each variable's marginal, or for ratings that marginal times a
        tilt per class that all variables share.
    n_average : int or "auto", default "auto"
        Fits averaged into one model of `rank * n_average` classes; 1 with an integer rank.
    max_iter : int, optional
        The last solver's budget, in passes over its data.
    tol : float, optional
        It stops when three passes gain less than this share of the objective. With 0 it
        runs exactly `max_iter` passes.
    sample_weight : array or name, optional
        The rows' frequencies, or a column that holds them and is then not modelled.
    validation : rows, optional
        Rows to choose on and never train on, or further cells of the training rows.
        Without them, data is held out and the final model is fitted on all of it.
    target : name, optional
        The variable whose prediction guides the choices.
    split : sequence of names, optional
        The variables on SPA's left side; a balanced half by default.
    blocks : {"joint", "cyclic"}, default "joint"
        Whether CNMF updates all factors at once, or one at a time.
    pair_weights : {"auto", "equal", "counts"}, default "auto"
        Whether CNMF weighs pairs by sample size. "auto" is "equal" for `method="cnmf"`.
    max_triples : int, optional
        A cap on the triples that CTD uses.
    seed : int, Generator or None, default 0
        On one machine and version, a seed gives the same bits at any `n_threads`.
    n_threads : int, optional
        `NUMBA_NUM_THREADS` if it is set, and otherwise the usable cores.
    progress : bool, default False
        Show a progress bar.
    callback : callable, optional
        Called on this thread after each pass, with an object that has `stage`,
        `iteration`, `objective` and `model`. True ends the fit with the best model so far.

    Returns
    -------
    JointPMF
        With its classes in order of falling weight, and a `report`.

    Examples
    --------
    >>> import fastpmf
    >>> table = {
    ...     "age": ["young", "young", "old", None] * 50,
    ...     "travel": ["bike", None, "car", "car"] * 50,
    ...     "news": [None, "phone", "paper", "paper"] * 50,
    ... }
    >>> model = fastpmf.fit(table, 2)
    >>> model.weights.round(2)
    array([0.5, 0.5])
    >>> model.predict({"travel": "car"}, "age").tolist()
    ['old']
    """
    began = time.perf_counter()
    request = make_request(
        rank=rank,
        method=method,
        init=init,
        n_init=n_init,
        smoothing=smoothing,
        prior=prior,
        n_average=n_average,
        max_iter=max_iter,
        tol=tol,
        split=split,
        blocks=blocks,
        pair_weights=pair_weights,
        max_triples=max_triples,
        seed=seed,
    )
    with (
        Monitor(progress, callback) as monitor,
        open_problem(data, sample_weight, target, n_threads) as (given, table),
    ):
        for name in (*(request.split or ()), *([] if target is None else [target])):
            given.schema.index(name)
        decision = choose(given, request, Task(table, validation, target), monitor)
        problem, request = decision.problem, decision.request
        if isinstance(request.init, JointPMF):
            # The report keeps the start under the model's schema, which is how it is saved.
            request = replace(request, init=wrap(match_start(problem, model_of(request.init))))
        if problem.has_rows and request.smoothing:
            check_weight(problem)
        result = run(make_plan(request, problem, decision.starts), problem, monitor)
        model = average_of(problem.schema, result.parameters)
        if rank != "auto" and model.n_members == 1 and result.n_iter:
            check_classes(problem, model.parameters)
        log_likelihood = None
        if problem.has_rows:
            rows = problem.rows
            log_likelihood = float(rows.log_likelihoods(result.parameters)[0])
            model = replace(model, training=Training(rows.total_weight, rows.weighted))

    # SPA gives one fit, however many were asked for.
    arguments = replace(request, n_average=model.n_members).as_arguments()
    if target is not None:
        arguments["target"] = target
    report = Report(
        method=method_for(request, problem).name,
        converged=result.converged,
        n_iter=result.n_iter,
        n_best=result.n_best,
        seconds=time.perf_counter() - began,
        objective=result.trace,
        log_likelihood=log_likelihood,
        settings=ReadOnly(arguments),
        search=decision.trials,
    )
    return wrap(weighted_by(replace(model, report=report), sample_weight))


def weighted_by(model: Model, sample_weight: Any) -> Model:
    """Note where a fit's weights came from, so that an analysis of it can find them or ask."""
    if sample_weight is None or model.report is None or model.training is None:
        return model
    if is_column_name(sample_weight):
        settings = ReadOnly({**model.report.settings, "sample_weight": sample_weight})
        return replace(model, report=replace(model.report, settings=settings))
    return replace(model, training=replace(model.training, weights_apart=True))


@contextmanager
def open_problem(
    data: Any, sample_weight: Any, target: Name | None, n_threads: int | None
) -> Iterator[tuple[Problem, Encoded | None]]:
    """Yield the data without its empty columns, and its table if that is in memory."""
    if isinstance(data, Marginals):
        if sample_weight is not None:
            raise InputError(
                "Marginals have no rows to weigh. Pass sample_weight to count_marginals."
            )
        with Pool(n_threads) as pool:
            yield _without_empty(Problem(counts_of(data), pool), target), None
    else:
        exact = () if target is None else (target,)
        with open_rows(data, sample_weight, exact, n_threads) as (rows, table):
            yield _without_empty(Problem(rows, rows.pool), target), table


def _without_empty(problem: Problem, target: Name | None) -> Problem:
    schema = problem.schema
    owners = np.repeat(np.arange(len(schema)), schema.sizes)
    seen = np.bincount(owners, problem.level_counts, len(schema)) > 0
    if seen.all():
        return problem
    empty = [name for name, is_observed in zip(schema.names, seen, strict=True) if not is_observed]
    if not seen.any():
        raise InputError("Nothing is observed: every cell is missing. Check the missing markers.")
    if target is not None and target in empty:
        raise InputError(f"The target {target!r} is never observed. Give it some values.")
    warn(f"Left out of the model, since nothing is observed in them: {listing(empty)}.")
    kept = (variable for variable, is_observed in zip(schema, seen, strict=True) if is_observed)
    return problem.recode(Schema(kept, schema.columns))
