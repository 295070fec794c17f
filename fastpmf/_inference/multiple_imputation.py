"""Multiple imputation."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Seed, check_integer, check_seed
from fastpmf._base.progress import track
from fastpmf._base.threads import Pool
from fastpmf._fit.api import fit
from fastpmf._inference.model_rows import encode_once, resample, rows_of
from fastpmf._model.model import Model
from fastpmf._model.pmf import model_of, wrap
from fastpmf._parameters import Parameters
from fastpmf._plans.chain import Chain
from fastpmf._plans.settings import settings_of
from fastpmf._rows.rows import Rows
from fastpmf._solvers.problem import Problem

# A prior pulls toward independence, which biases the very associations that imputation must
# keep. So refits that chose their own prior use this share of it.
_LIGHTER = 0.1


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
    model = fit(observations, seed=seed, n_threads=n_threads, **options)
    block, schema = rows_of(model_of(model), observations), model_of(model).schema
    # The m refits take the place of an average.
    settings = replace(settings_of(model), n_average=1)
    if options.get("smoothing", "auto") == "auto" and settings.prior == "marginal":
        settings = replace(settings, smoothing=(settings.smoothing or 0) * _LIGHTER)

    def complete(number: int) -> Any:
        rng = np.random.default_rng([seed, number])
        problem = Problem(Rows.in_memory(schema, resample(block, rng), pool), pool)
        own = replace(settings, seed=check_seed(rng), n_init=settings.n_init or 2)
        refit = wrap(Model(schema, Parameters(Chain(problem, own).run().params[0], schema.offsets)))
        return refit.impute(data, how="sample", seed=rng, unknown="ignore", n_threads=1)

    with Pool(n_threads) as pool:
        return list(track(pool.map(complete, range(m)), m, "impute", progress))
