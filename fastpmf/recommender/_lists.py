"""Turn lists of ratings or of purchases into rows to fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base import policy
from fastpmf._base.errors import InputError, warn
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.encode import check_shape
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.entries import identify
from fastpmf._io.tables.observations import Observations
from fastpmf._io.tables.tables import from_columns
from fastpmf._model.pmf import JointPMF
from fastpmf._rows.blocks import Sparse
from fastpmf._schema import guesses
from fastpmf._schema.binning import bin_by_quantiles
from fastpmf._schema.schema import Schema, Variable
from fastpmf.recommender._fitted import nearest


def observe_ratings(
    users: Any, items: Any, ratings: Any, scale: Variable | None, duplicates: str
) -> tuple[Observations, Variable]:
    """Encode ratings with every item on one scale, which is learnt if it is not given."""
    table = from_columns({"users": users, "items": items, "ratings": ratings})
    column = table.column("ratings")
    values = column.numbers("Ratings")
    rated = np.flatnonzero(~np.isnan(values))
    if not len(rated) or np.isinf(values).any():
        raise InputError("Ratings must be finite numbers, and there must be at least one.")
    if scale is None:
        labels, counts = column.labels[column.used()], column.counts()[column.used()]
        scale = Variable("ratings", tuple(labels.tolist()))
        if guesses.needs_bins(labels):
            warn(f"There are {len(labels):,} distinct ratings, so they are binned by quantiles.")
            medians = bin_by_quantiles("ratings", labels, counts, *policy.COARSE_BINS).labels
            scale = Variable("ratings", medians)
    snapped = Column(scale.array, (nearest(scale, values[rated]) + 1).astype(np.uint32))
    ids = table.column("users").take(rated), table.column("items").take(rated)
    return Observations.from_long(*ids, snapped, levels=scale.labels, duplicates=duplicates), scale


def observe_purchases(users: Any, items: Any) -> Encoded:
    """Encode who bought what, listing only the purchases."""
    table = from_columns({"users": users, "items": items})
    check_shape(table.n_rows, 1)
    user_ids, rows = identify(table.column("users"), "user")
    names, places = identify(table.column("items"), "item")
    rows, places = np.divmod(np.unique(rows * len(names) + places), len(names))
    schema = Schema(Variable(name, (0, 1), declared=True) for name in names.tolist())
    bought = Sparse.from_entries(schema.offsets, len(user_ids), rows, schema.offsets[places] + 1)
    return Encoded(schema, replace(bought, implied=True), user_ids)


def for_purchases(options: dict[str, Any]) -> dict[str, Any]:
    """Keep to what needs neither pairs nor a search, which would read "not bought" as a gap."""
    given = {name: value for name, value in options.items() if not _is_default(value)}
    if given.pop("validation", None) is not None:
        warn("validation is not used, since purchases leave nothing to choose.")
    chosen = {"init": "svd", "smoothing": policy.MARGINAL_SMOOTHING, **given}
    starts = ("svd", "random") if "rank" in given else ("svd",)
    has_start = isinstance(chosen["init"], JointPMF) or chosen["init"] in starts
    if not has_start or given.get("method", "em") != "em" or given.get("prior") == "shared":
        raise InputError(
            "Purchases are fitted by EM with the marginal prior, from init='svd' or, with a rank, "
            "'random'. Leave method, prior and init out."
        )
    return {**options, "validation": None, **chosen}


def _is_default(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == "auto")
