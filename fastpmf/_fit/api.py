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
from fastpmf._inputs.training import open_rows
from fastpmf._marginals.marginals import Marginals, counts_of
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF, wrap
from fastpmf._model.report import Report
from fastpmf._parameters import Parameters
from fastpmf._plans import starts
from fastpmf._plans.chain import Chain, average, last_solver
from fastpmf._plans.monitor import Monitor, State
from fastpmf._plans.settings import check_settings
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import ReadOnly, Schema
from fastpmf._solvers.problem import Problem
from fastpmf._tables.encode import is_column_name
from fastpmf._tables.encoded import Encoded
from fastpmf._tuning.choose import Task, choose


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
        The first start. A model is matched by name and label, and fixes the rank.
    n_init : int or "auto", default "auto"
        The number of starts, each run to the end. "auto" is one with an explicit `init`,
        and otherwise many, of which only the promising are continued.
    smoothing : float or "auto", default "auto"
        The prior's strength in pseudo-rows per class. 0 is maximum likelihood.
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
    """
    began = time.perf_counter()
    settings = check_settings(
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
        open_problem(data, sample_weight, target, n_threads) as (given, observations),
    ):
        for name in (*(settings.split or ()), *([] if target is None else [target])):
            given.schema.index(name)
        choice = choose(given, settings, Task(observations, validation, target), monitor)
        problem, settings = choice.problem, choice.settings
        if isinstance(settings.init, JointPMF):
            given_start = starts.given_start(problem, settings.init)
            start = wrap(Model(problem.schema, Parameters(given_start, problem.schema.offsets)))
            settings = replace(settings, init=start)
        if problem.has_rows and settings.smoothing:
            check_weight(problem)
        run = Chain(problem, settings, monitor).run(choice.start)
        params = average(run.params)
        params = np.ascontiguousarray(params[:, np.argsort(-params[-1], kind="stable")])
        if rank != "auto" and len(run.params) == 1 and run.n_iter:
            check_classes(problem, params)
        log_likelihood = problem.rows.log_likelihood(params) if problem.has_rows else None

    arguments = settings.as_arguments()
    if target is not None:
        arguments["target"] = target
    if is_column_name(sample_weight):
        arguments["sample_weight"] = sample_weight
    report = Report(
        method=last_solver(problem, settings),
        converged=run.converged,
        n_iter=run.n_iter,
        n_best=run.n_best,
        seconds=time.perf_counter() - began,
        objective=run.trace,
        log_likelihood=log_likelihood,
        settings=ReadOnly(arguments),
        search=choice.trials,
    )
    return wrap(Model(problem.schema, Parameters(params, problem.schema.offsets), report))


@contextmanager
def open_problem(
    data: Any, sample_weight: Any, target: Name | None, n_threads: int | None
) -> Iterator[tuple[Problem, Encoded | None]]:
    """Yield the data without its empty columns, and its observations if it has them in memory."""
    if isinstance(data, Marginals):
        if sample_weight is not None:
            raise InputError(
                "Marginals have no rows to weigh. Pass sample_weight to count_marginals."
            )
        with Pool(n_threads) as pool:
            yield _without_empty(Problem(counts_of(data), pool), target), None
    else:
        exact = () if target is None else (target,)
        with open_rows(data, sample_weight, exact, n_threads) as (rows, observations):
            yield _without_empty(Problem(rows, rows.pool), target), observations


def _without_empty(problem: Problem, target: Name | None) -> Problem:
    schema = problem.schema
    seen = np.diff(np.concatenate(([0], np.cumsum(problem.level_counts > 0)))[schema.offsets]) > 0
    if seen.all():
        return problem
    empty = [name for name, own in zip(schema.names, seen, strict=True) if not own]
    if not seen.any():
        raise InputError("Nothing is observed: every cell is missing. Check the missing markers.")
    if target is not None and target in empty:
        raise InputError(f"The target {target!r} is never observed. Give it some values.")
    warn(f"Left out of the model, since nothing is observed in them: {listing(empty)}.")
    kept = (variable for variable, own in zip(schema, seen, strict=True) if own)
    return problem.recode(Schema(kept, schema.columns))
