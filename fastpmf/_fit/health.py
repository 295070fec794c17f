"""Warn about a fit that its data does not support."""

import math

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import warn
from fastpmf._model.model import Model
from fastpmf._model.moments import AGAINST_COLLAPSE, collapse_note

# Probability. Classes that differ by less in every level are copies.
SAME_CLASS = 1e-3
# Share of the starts that may collapse before the best of the rest is in doubt.
MOST_COLLAPSED_SHARE = 0.8


def check_collapse(model: Model, collapsed_share: float) -> bool:
    """Warn if a class has collapsed, or did in nearly every other start. Return whether so."""
    if collapse := collapse_note(model):
        warn(f"No start of rank {model.rank} avoided a collapse. " + collapse)
    elif collapsed_share > MOST_COLLAPSED_SHARE:
        warn(
            f"In {collapsed_share:.0%} of the starts of rank {model.rank}, a class collapsed onto "
            "one value. This is the best of the rest, and may fit poorly. Try "
            + AGAINST_COLLAPSE
            + "."
        )
    return collapse is not None or collapsed_share > MOST_COLLAPSED_SHARE


def check_classes(model: Model, n_rows: float = math.inf, total_weight: float = 0) -> None:
    """Warn if classes are empty, alike, or more than the rows or the joint table's cells."""
    parameters, rank = model.parameters, model.rank
    # Less than half a row; with weights, of the lighter of a unit row and a mean one.
    size = max(n_rows, total_weight) if total_weight else 1e6
    n_empty = np.count_nonzero(parameters.weights * size < 0.5)
    sizes = sorted(model.schema.sizes.tolist())
    # Any joint table is a mixture of one class per cell of all its variables but the largest.
    enough = math.prod(sizes[:-1][-40:])
    if rank > n_rows:
        cause = f"there are only {n_rows} rows"
    elif n_empty:
        cause = f"{n_empty} collapsed to almost no rows"
    elif rank > enough and not any(variable.exact for variable in model.schema):
        cause = f"{enough:.0f} can already describe any table of these variables"
    elif not model.schema.dependent and _has_copies(parameters.factors):
        cause = "some are copies of each other"
    else:
        return
    warn(
        f"The data does not support {rank} classes: {cause}. The model is valid; try a lower rank."
    )


def _has_copies(factors: Floats) -> bool:
    # Copies agree in any weighted sum, so only neighbours in that order need comparing.
    classes = factors.T[(np.cos(np.arange(len(factors))) @ factors).argsort()]
    distances = np.abs(classes[1:] - classes[:-1]).max(axis=1)
    return bool(np.count_nonzero(distances < SAME_CLASS))
