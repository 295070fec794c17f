"""The rows behind a model, for analyses that go back to them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, InputTypeError
from fastpmf._fit.prepare import rules_for
from fastpmf._fit.settings import request_in
from fastpmf._inputs.align import align, query_table
from fastpmf._inputs.training import encode_weighted
from fastpmf._marginals.marginal_counts import MarginalCounts
from fastpmf._marginals.marginals import Marginals, count_marginals, counts_of
from fastpmf._model import queries
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._rows.blocks import (
    Block,
    Dense,
    merge_duplicates,
    reweight,
    weights_of,
    without_empty_rows,
)
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema
from fastpmf._tables.encode import check_shape, check_weights, is_column_name
from fastpmf._tables.encoded import Encoded
from fastpmf._tables.observations import unwrap_observations


def encode_once(data: Any, fit_options: Mapping[str, Any]) -> tuple[Encoded, dict[str, Any]]:
    """Encode rows for many fits, and return the options that are still to be applied."""
    if isinstance(data, Marginals):
        raise InputTypeError("This needs rows, not Marginals. Pass the table that they count.")
    options = dict(fit_options)
    rules = rules_for(request_in(options))
    return encode_weighted(data, options.pop("sample_weight", None), rules), options


def rows_of(model: Model, data: Any, sample_weight: Any = None) -> Block:
    """Encode weighted rows under a model's schema. A weight column of its fit applies again."""
    data = unwrap_observations(data)
    block = align(data, model.schema, "warn")
    check_shape(len(block), 1)
    if sample_weight is None:
        sample_weight = _weight_column(model, data)
    if sample_weight is None:
        _check_weights_are_there(model, block)
    else:
        block = reweight(block, row_weights(block, data, model.schema, sample_weight))
    if not weights_of(block).any():
        raise InputError("Every row's weight is zero. Give at least one row a positive weight.")
    block = without_empty_rows(block)
    if not len(block):
        raise InputError("Nothing is observed in the model's variables. Pass the rows of its fit.")
    return block


def row_weights(block: Block, data: Any, schema: Schema, sample_weight: Any) -> Floats:
    """Return the weights that the rows of `data` carry, times any that are given."""
    if sample_weight is None:
        return weights_of(block)
    if is_column_name(sample_weight):
        table = query_table(data, schema)
        table.require([sample_weight], "sample_weight")
        sample_weight = table.column(sample_weight)
    return weights_of(block) * check_weights(sample_weight, len(block))


def _weight_column(model: Model, data: Any) -> Name | None:
    name = model.report.settings.get("sample_weight") if model.report else None
    # Observations that have taken in their weights no longer hold the column.
    if isinstance(data, Encoded) and name not in data.schema and name not in data.originals:
        return None
    return name


def _check_weights_are_there(model: Model, block: Block) -> None:
    """Refuse rows that lack the weights of the model's fit."""
    training, report = model.training, model.report
    if training is None or report is None or not training.weighted:
        return
    if block.weights is not None and not training.weights_apart:
        return
    # Weights that are all 1, or rows that are repeated instead, give the very likelihood.
    weights, log_probs = weights_of(block), queries.log_prob(block, model.parameters, 1)
    log_likelihood = weights[weights > 0] @ log_probs[weights > 0]
    if not math.isclose(log_likelihood, report.log_likelihood or 0, rel_tol=1e-9):
        raise InputError(
            "The model was fitted on weighted rows, but these come without those weights. "
            "Pass them as sample_weight: an array, or the name of a column."
        )


def marginals_of(model: Model, data: Any, sample_weight: Any = None) -> MarginalCounts:
    """Count rows under a model's schema, or move marginals to it."""
    schema = model.schema
    if isinstance(data, Marginals):
        return replace(counts_of(data), triples={}).recode(schema)
    return pairs_of(model, rows_of(model, data, sample_weight))


def pairs_of(model: Model, block: Block) -> MarginalCounts:
    """Count the pairs of rows that are under a model's schema."""
    return counts_of(count_marginals(Encoded(model.schema, block)))


def distinct_rows(block: Block) -> Block:
    """Merge equal rows where the layout allows, and give every row a weight."""
    if isinstance(block, Dense):
        return merge_duplicates(block)
    return replace(block, weights=weights_of(block))


def check_model(model: Any, *, interpretable: bool = False) -> Model:
    """Refuse what is not a model, or if asked, a model whose classes mean nothing."""
    if not isinstance(model, JointPMF):
        raise InputTypeError(
            f"The first argument must be a JointPMF, not a {type(model).__name__}."
        )
    if interpretable and model_of(model).n_members > 1:
        raise InputError(
            "This model is an average of fits, whose classes are not for interpreting. "
            "Fit with an integer rank, or use select_rank."
        )
    return model_of(model)


def resampled_weights(block: Block, rng: np.random.Generator) -> Floats:
    """Draw as many rows as there are, with replacement, and count each. Weights are frequencies."""
    weights = weights_of(block)
    size = int(np.clip(round(weights.sum()), 1, 10**15))
    return rng.multinomial(size, weights / weights.sum()).astype(np.float64)
