"""Multiple imputation."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Seed, check_integer, check_seed
from fastpmf._base.progress import track
from fastpmf._base.threads import Pool
from fastpmf._fit.api import fit
from fastpmf._fit.settings import request_of
from fastpmf._inference.model_rows import encode_once, resample, rows_of
from fastpmf._model.model import Model
from fastpmf._model.pmf import model_of, wrap
from fastpmf._plans.methods import PRIORS
from fastpmf._plans.plan import run
from fastpmf._plans.planner import make_plan
from fastpmf._rows.rows import Rows
from fastpmf._solvers.problem import Problem


def impute_many(
    data: Any,
    m: int = 20,
    *,
    seed: Seed = 0,
    n_threads: int | None = None,
    progress: bool = False,
    **fit_options: Any,
) -> list[Any]:
    """Complete a table several times, with the model's own uncertainty, for Rubin's rules.

    Each table's gaps are drawn from a model that was refitted on a bootstrap sample.

    Parameters
    ----------
    data : rows
        A table in memory, or a file.
    m : int, default 20
        The number of completed tables.
    seed, n_threads, progress
        As in `fit`.
    **fit_options
        Passed to `fit`, which makes its automatic choices once.

    Returns
    -------
    list of tables
        Each as `JointPMF.impute` returns it.
    """
    m, seed = check_integer("m", m, 1), check_seed(seed)
    observations, options = encode_once(data, fit_options)
    model = model_of(fit(observations, seed=seed, n_threads=n_threads, **options))
    block, schema = rows_of(model, observations), model.schema
    # The m refits take the place of an average.
    request = request_of(model)
    request = replace(request, n_average=1, n_init=request.n_init or 2)
    choices = request.choices
    if options.get("smoothing", "auto") == "auto" and not PRIORS[choices.prior].shares_scale:
        request = replace(request, smoothing=choices.smoothing * policy.IMPUTATION_PRIOR_SHARE)

    def complete(number: int) -> Any:
        rng = np.random.default_rng([seed, number])
        problem = Problem(Rows.in_memory(schema, resample(block, rng), pool), pool)
        plan = make_plan(replace(request, seed=check_seed(rng)), problem)
        refit = wrap(Model(schema, run(plan, problem).parameters[0]))
        return refit.impute(data, how="sample", seed=rng, unknown="ignore", n_threads=1)

    with Pool(n_threads) as pool:
        return list(track(pool.map(complete, range(m)), m, "impute", progress))
