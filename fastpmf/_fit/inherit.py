"""Let a fit keep the weight column of its rows, or the design or weights of its warm start."""

from dataclasses import replace
from typing import Any

from fastpmf._base.errors import listing, warn
from fastpmf._fit.plans.request import Request
from fastpmf._io.inputs.training import column_names_of
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import unwrap_observations
from fastpmf._marginals.marginals import Marginals
from fastpmf._model.model import Model
from fastpmf._schema.design import columns_of


def inherit_weights(data: Any, request: Request, sample_weight: Any) -> tuple[Request, Any]:
    """Return the request and `sample_weight`, or else the rows' own column, or the start's."""
    start, rows = request.init, unwrap_observations(data)
    is_weighted = isinstance(rows, Encoded) and rows.block.weights is not None
    is_given = request.design is not None or sample_weight is not None or is_weighted
    if is_weighted and sample_weight is None and request.design is None:
        return request, rows.weight_column
    if not isinstance(start, Model) or isinstance(data, Marginals) or is_given:
        return request, sample_weight
    weight = start.settings.get("sample_weight")
    if not (needed := columns_of(start.design) if weight is None else (weight,)):
        return request, None
    names = column_names_of(rows)
    if not (absent := [name for name in needed if name not in names]):
        return replace(request, design=start.design), weight
    what, option = ("a design", "design") if weight is None else ("weights", "sample_weight")
    warn(
        f"init was fitted with {what}, but the data lacks {listing(absent)}, so this fit has none. "
        f"Add those columns, or give another {option}."
    )
    return request, None
