"""Multiple imputation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._analysis.sample import encode_once, resampled_weights, row_weights
from fastpmf._analysis.sampling_units import SamplingUnits
from fastpmf._base.checks import Floats, Seed, check_integer, check_seed
from fastpmf._base.errors import warn
from fastpmf._base.progress import track
from fastpmf._base.threads import Pool
from fastpmf._fit.api import fit
from fastpmf._fit.plans.methods import PRIORS
from fastpmf._fit.plans.plan import run
from fastpmf._fit.plans.planner import make_plan
from fastpmf._fit.plans.request import Request
from fastpmf._fit.settings import check_finish, request_of
from fastpmf._imputation.cells import Cells
from fastpmf._imputation.chained import ChainedEquations, is_affordable
from fastpmf._imputation.clusters import clustered_columns
from fastpmf._imputation.column_models import JointModel
from fastpmf._io.inputs.align import Aligner, align, query_table, ready
from fastpmf._io.tables.domains import design_weights, rows_in
from fastpmf._io.tables.fill import fill
from fastpmf._model import draws
from fastpmf._model.impute import as_patches, fillable, find_gaps
from fastpmf._model.model import Model
from fastpmf._model.pmf import model_of
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Dense, Weighting, is_observed, reweight, weights_of
from fastpmf._schema.labels import Name
from fastpmf._solvers.problem import Problem

# Share of the chosen prior that the refits use. A prior pulls toward independence, which biases
# the very associations that imputation must keep.
IMPUTATION_PRIOR_SHARE = 0.1


def impute_many(
    data: Any,
    m: int = 20,
    *,
    columns: Sequence[Name] | None = None,
    seed: Seed = 0,
    n_threads: int | None = None,
    progress: bool = False,
    **fit_options: Any,
) -> list[Any]:
    """Complete a table several times, with the model's own uncertainty, for Rubin's rules.

    Each table's gaps are drawn from models that were refitted on a bootstrap sample: first from
    the joint one, then from one that is made for each incomplete column, in turns [1]_. Analyse
    each table, and combine the results with `diagnostics.pool` [2]_.

    Parameters
    ----------
    data : rows
        A table in memory, or a file.
    m : int, default 20
        The number of completed tables.
    columns : sequence of names, optional
        Fill only these variables, which is faster.
    seed : int, Generator or None, default 0
        Fixes the starts, the bootstrap samples and the draws. None gives new ones at each call.
    n_threads : int, optional
        The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable cores.
    progress : bool, default False
        Show a progress bar.
    **fit_options
        Passed to `fit`, which makes its automatic choices once. `finish` is the penalty of the
        columns' own models, and None draws from the joint model alone. Under a `design`, the rows
        of a cluster stay as alike as its observed ones are.

    Returns
    -------
    list of tables
        `m` copies of `data`, of the same type, with observed cells untouched. A file comes back as
        `Observations`. A number may be drawn beyond its column's range, but never across zero, or
        past an end that several rows share.

    See Also
    --------
    diagnostics.pool : Combine the tables' estimates by Rubin's rules.
    JointPMF.impute : Fill the gaps once, from a fitted model.

    References
    ----------
    .. [1] van Buuren (2007), "Multiple Imputation of Discrete and Continuous Data by Fully
       Conditional Specification".
    .. [2] Rubin (1987), "Multiple Imputation for Nonresponse in Surveys".

    Examples
    --------
    Only the old left gaps, so the answers alone put the share of drivers too low, at 0.4.

    >>> import fastpmf
    >>> table = {
    ...     "age": ["young"] * 200 + ["old"] * 200,
    ...     "drives": [1] * 40 + [0] * 160 + [1] * 80 + [0] * 20 + [None] * 100,
    ... }
    >>> tables = fastpmf.impute_many(table, 5, rank=2)
    >>> shares = [sum(filled["drives"]) / 400 for filled in tables]
    >>> pooled = fastpmf.diagnostics.pool(shares, [p * (1 - p) / 400 for p in shares])
    >>> pooled["estimate"].round(1)
    array([0.5])
    """
    m, seed = check_integer("m", m, 1), check_seed(seed)
    observations, options = encode_once(data, {**fit_options, "finish": None})
    design = fit_options.get("design")
    finish = check_finish(fit_options.get("finish", "auto"))
    model = model_of(fit(observations, seed=seed, n_threads=n_threads, **options))
    schema, request = model.schema, _refit_request(model, options)
    table = ready(query_table(data, schema), schema)
    gaps = find_gaps(table, schema, columns)
    if design is not None and design.domain is not None:
        # The model says nothing about the other rows.
        is_inside = rows_in(design.domain, table)
        gaps = {name: rows[is_inside[rows]] for name, rows in gaps.items() if is_inside[rows].any()}
    block = Aligner(schema, "ignore", all_values=True).table(table)
    to_fill = fillable(data, table, schema)
    # Rows of weight zero are filled too, so the weights are found again for all the rows.
    given = fit_options.get("sample_weight") if design is None else design_weights(design, table)
    weights = row_weights(align(data, schema, "ignore"), data, schema, given)
    weighting = observations.weighting or Weighting()
    block, units = weighting.scale(replace(block, weights=weights * is_observed(block))), None
    if design is not None:
        units = SamplingUnits.of(design, table, np.arange(len(block)))
    elif weighting.relative:
        units = SamplingUnits.each_row(len(block))

    by_place = {schema.index(name): rows for name, rows in gaps.items()}
    cells, clustered = Cells(schema, block, by_place), {}
    if units is not None and design is not None and design.cluster is not None:
        clustered = clustered_columns(schema.variables, units.of_rows, block.dense(), by_place)

    def filled(joint: Parameters, weights: Floats, rng: np.random.Generator) -> Dense:
        codes, numbers = block.dense().codes.copy(), {n: x.copy() for n, x in block.numbers.items()}
        rows = Dense(schema.offsets, codes, weights, numbers)
        drawn = draws.draw_gaps(block, schema, joint, by_place, rng, 1)
        for (n, places), own in zip(by_place.items(), drawn, strict=True):
            cells.write(rows, n, places, own, rng)
        return rows

    def complete(number: int) -> Any:
        rng = np.random.default_rng([seed, number])
        resampled = resampled_weights(block, units, rng)
        joint: Parameters = model.queried
        if chain is None or chain.needs_joint:
            sample = problem.on(reweight(block, resampled))
            plan = make_plan(replace(request, seed=check_seed(rng)), sample)
            joint = run(plan, sample).parameters[0]
        rows = filled(joint, resampled, rng)
        for n, column in clustered.items():
            if chain is None or not chain.has_model(schema.names[n]):
                column.redraw(rows, JointModel(n, joint), cells, rng)
        if chain is not None:
            chain.redraw(rows, joint, cells, clustered, rng)
        labels = {name: cells.read(rows, schema.index(name), gaps[name]) for name in gaps}
        return fill(to_fill, as_patches(table, schema, gaps, labels))

    with Pool(n_threads) as pool:
        problem = Problem.in_memory(schema, reweight(block, weights_of(block)), pool)
        chain = None
        if finish is not None and gaps and is_affordable(problem, list(gaps), request.choices.rank):
            first = filled(model.queried, weights_of(block), np.random.default_rng([seed, 0, 1]))
            penalty = finish if isinstance(finish, float) else None
            chain = ChainedEquations(problem, first, gaps, request, penalty, weighting.relative)
        elif finish is not None and gaps:
            warn(
                f"The table is too large to give each of its {len(gaps):,} incomplete columns a "
                "model of its own, so the joint model draws them all, which weakens their "
                "associations. Name those that you analyse as columns, or pass finish=None."
            )
        return list(track(pool.map(complete, range(m)), m, "impute", progress))


def _refit_request(model: Model, options: dict[str, Any]) -> Request:
    """Ask for one fit as the model's, since the tables' refits take the place of an average."""
    request = request_of(model)
    request = replace(request, n_average=1, n_init=request.n_init or 2)
    choices = request.choices
    if options.get("smoothing", "auto") == "auto" and not PRIORS[choices.prior].shares_scale:
        return replace(request, smoothing=choices.smoothing * IMPUTATION_PRIOR_SHARE)
    return request
