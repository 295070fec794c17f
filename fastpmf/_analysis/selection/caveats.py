"""What to know before trusting a choice of rank."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fastpmf._base.errors import join, listing
from fastpmf._model.jacobian import is_unidentified
from fastpmf._model.model import Model
from fastpmf._model.moments import AGAINST_COLLAPSE, mean_and_deviation
from fastpmf._model.response_counts import never_asked
from fastpmf._model.summary import DENSITY_NOTE
from fastpmf._parts.kinds import shape_of
from fastpmf._rows.blocks import Block, weights_of
from fastpmf._schema.labels import Array, Name

# Rows per cell of the full table, below which its chi-squared is far from its usual distribution.
_ROWS_PER_CELL = 5
_FEWEST_DRAWS = 99
# A deviation, in steps between a number's values, below which most of a class can be on one.
_HEAPED_STEPS = 0.5
_FOR_HEAPS = "Try " + AGAINST_COLLAPSE + "."


class Caveat(NamedTuple):
    """What any reader must know, and what the analyst can do about it."""

    finding: str
    remedy: str = ""

    @property
    def text(self) -> str:
        """The finding and its remedy."""
        return join(" ", filter(None, self))


def caveats(
    best: Model,
    models: Iterable[Model],
    table: Mapping[str, Array],
    block: Block,
    n_draws: int | None,
    decided: Caveat | None,
    shown: Collection[str],
) -> Iterator[Caveat]:
    """Yield each caveat about a table of `models`, and the `best` of them.

    `decided` is the one that names any columns on which the choice rests.
    """
    if decided:
        yield decided
    place = table["rank"].tolist().index(best.rank)
    if collapsed := table["rank"][table.get("collapsed", slice(0))].tolist():
        outcome = (
            "All the fits have one" if best.rank in collapsed else "Those fits are passed over"
        )
        yield Caveat(
            f"At rank {listing(collapsed, 10)}, every start left a class collapsed onto one value, "
            f"or onto a line or plane of a group, which buys any likelihood. {outcome}.",
            _FOR_HEAPS,
        )
    if best.rank > 1 and best.rank not in collapsed and (heaps := list(_heaps(best))):
        names, classes = (dict.fromkeys(each) for each in zip(*heaps, strict=True))
        yield Caveat(
            f"At rank {best.rank}, most of class {listing(sorted(classes))} sits on one value in "
            f"{listing(names)}. A heap, as at the end of a scale, can win a class of its own.",
            _FOR_HEAPS,
        )
    if place and place == len(table["rank"]) - 1:
        yield Caveat(
            "That is the largest rank tried, so a larger one may be better still.",
            "Try more ranks.",
        )
    if best.rank > 1 and table["n_best"][place] == 1:
        yield Caveat(
            "Only one start reached its likelihood, so a better fit may have been missed.",
            "Raise n_init (--n-init).",
        )
    if unidentified := [model.rank for model in models if is_unidentified(model, block)]:
        yield Caveat(
            f"At rank {listing(unidentified, len(unidentified))}, the model is not identified: "
            "other classes fit as well, so do not interpret those.",
            "Take a lower rank, or add variables." if best.rank in unidentified else "",
        )
    n_rows, n_cells = weights_of(block).sum(), math.prod(best.counted_schema.sizes.tolist())
    if "chi2" in shown and n_cells > n_rows / _ROWS_PER_CELL:
        cells = f"{n_cells:,}" if n_cells < 10**12 else f"about 10^{round(math.log10(n_cells))}"
        yield Caveat(
            f"The full table has {cells} cells for {n_rows:,.0f} rows, so g2 and chi2 are no valid "
            "tests.",
            "Judge the fit by the bivariate residuals.",
        )
    if "p_value" in shown and np.isnan(table["p_value"]).any():
        yield Caveat(
            "One class has no p_value, since there is no smaller model to test it against."
        )
    if n_draws and n_draws < _FEWEST_DRAWS:
        yield Caveat(
            f"With {n_draws} draws, no p_value can be below {1 / (n_draws + 1):.2g}.",
            f"Use {_FEWEST_DRAWS} or more.",
        )
    if best.has_relative_weights:
        yield Caveat(
            f"Under {'a design' if best.design else 'relative weights'}, the criteria count each "
            "row once, and ignore that clusters and uneven weights make rows tell less, so they "
            "lean toward more classes. No test is given, since none is valid."
        )
    if best.has_densities:
        yield Caveat(DENSITY_NOTE)


def _heaps(model: Model) -> Iterator[tuple[Name, int]]:
    """Yield each normal variable and class whose own variance is only a little over its floor."""
    for variable, is_unasked in zip(model.schema, never_asked(model), strict=True):
        scale = shape_of(variable).scale() if variable.exact else None
        if scale is not None and not variable.equal_variance:
            deviations = mean_and_deviation(model.schema, model.parameters, variable.name)[1]
            is_heaped = (deviations < _HEAPED_STEPS * scale.spacing) & ~is_unasked
            yield from ((variable.name, f) for f in np.flatnonzero(is_heaped).tolist())
