"""Keep out of a model what only one person gave: a typed answer, or an extreme value."""

import math
import re
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._schema.identifiers import LEAST_CELLS
from fastpmf._schema.labels import as_floats
from fastpmf._schema.order import natural_order
from fastpmf._schema.schema import POOL, Variable
from fastpmf._schema.tally import Case, Tally

# A lone answer stands out beside a label that so many give, or in a table of so many rows.
_MANY, _MANY_ROWS = 10, 100
# A few stray answers may be the rare end of a scale.
_MOST_ON_A_SCALE = 10
_DIGITS, _CAPITALS = re.compile(r"\d+"), re.compile(r"[A-Z]")
_SNAKE_CASE = re.compile(r"\w+_\w+")


def typed_answers(case: Case) -> list[str]:
    """List the texts that one person gave, among labels that many give."""
    tally = case.tally
    if tally.labels.dtype != object or not len(tally.labels) or tally.people.min() > 1:
        return []
    stands_out = tally.people.max() >= _MANY or tally.n_rows >= _MANY_ROWS
    return _lone_texts(case) if stands_out else []


def newly_typed(case: Case, has_pool: bool) -> list[str]:
    """Do as `typed_answers` does, in rows that are added to a model, however few they are."""
    lone = _lone_texts(case)
    # A few rows cannot show that a word is rare, but a sentence or an address is nobody's label.
    phrases = [text for text in lone if len(text.split()) > 2 or "@" in text]
    return lone if has_pool else typed_answers(case) or phrases


def is_sparse_text(case: Case) -> bool:
    """Return whether only a few people filled a column in, most of them in words of their own."""
    tally = case.tally
    is_sparse = 0 < tally.n_cells < LEAST_CELLS <= tally.n_rows - tally.n_cells
    return is_sparse and 2 * len(_lone_texts(case)) >= tally.n_cells


def _lone_texts(case: Case) -> list[str]:
    """List a column's texts that one person gave, and that no form or code list offered."""
    labels, is_lone = case.tally.labels, case.tally.people == 1
    common = [label for label in labels[~is_lone].tolist() if isinstance(label, str)]
    forms = set(map(_form, common))
    found = [
        text
        for text in labels[is_lone].tolist()
        if isinstance(text, str) and len(text) > 2 and text != POOL
        if _form(text) not in forms and text not in str(case.name)
        if text not in case.table.common_texts
    ]
    if len(found) > _MOST_ON_A_SCALE:
        return found
    return [text for text in found if not _is_on_scale(text, common)]


def _form(text: str) -> str:
    """Return what the codes of one list have in common, as "town7" and "town12" do, or "ZA"."""
    return "_" if _SNAKE_CASE.fullmatch(text) else _DIGITS.sub("0", _CAPITALS.sub("A", text))


def _is_on_scale(text: str, scale: list[str]) -> bool:
    order = natural_order([text, *scale])
    return order is not None and 0 not in order.strays


def without_extremes(
    variable: Variable, tally: Tally, may_move_edges: bool, extremes: Floats | None = None
) -> Variable:
    """Blur a binned number's least and greatest value, where one person gave it.

    A tally that is a sample may lack those `extremes`, and cannot tell how many gave them.
    """
    is_sample, tally = tally.n_forgotten > 0, tally if tally.categorical else tally.in_brief()
    values, people = as_floats(tally.labels), tally.people
    kept = np.flatnonzero(np.isfinite(values) & (people > 0))
    kept = kept[values[kept].argsort(kind="stable")]
    for end, ends in (0, kept[:2]), (-1, kept[:-3:-1]):
        if len(ends) == 2 and (people[ends[0]] == 1 or is_sample):
            extreme, nearest = values[ends].tolist()
            extreme = extreme if extremes is None else float(extremes[end])
            variable = _blurred(variable, extreme, nearest, may_move_edges)
    return variable


def _blurred(variable: Variable, extreme: float, nearest: float, may_move_edge: bool) -> Variable:
    assert variable.contents is not None
    assert variable.edges is not None
    contents, edges = variable.contents, list(variable.edges)
    labels = list(as_floats(variable.array) if variable.is_date else variable.labels)
    place, is_top = variable.position(extreme), extreme > nearest
    if not may_move_edge and variable.position(nearest) != place:
        # The blurred value has to stay in the extreme's own bin.
        nearest = edges[place - is_top]
    blurred = _rounded_toward(extreme, nearest, contents.decimals)
    if may_move_edge and variable.position(nearest) != place and blurred != nearest:
        # An edge halfway to the extreme would give it away.
        edges[place - is_top] = blurred / 2 + nearest / 2
    if bisect_left(edges, blurred) != place:
        return variable
    quantiles, means = contents.quantiles.copy(), contents.means.copy()
    inward = np.minimum if is_top else np.maximum
    quantiles[place], means[place] = (
        inward(quantiles[place], blurred),
        inward(means[place], blurred),
    )
    if inward(float(labels[place]), blurred) == blurred:
        labels[place] = int(blurred) if isinstance(labels[place], int) else blurred
    contents = replace(contents, means=means, quantiles=quantiles)
    variable = replace(variable, labels=tuple(labels), edges=tuple(edges), contents=contents)
    return variable.labelled_by(contents, np.array(labels)) if variable.is_date else variable


def _rounded_toward(value: float, other: float, decimals: int | None) -> float:
    """Take the next round value, which is at most a tenth of the way, or one last digit."""
    tenth = abs(value / 10 - other / 10)
    if not tenth > 1e-12 * abs(value):
        return other
    places = -math.floor(math.log10(tenth))
    places = places if decimals is None else min(places, decimals)
    rounded, step = round(value, places), math.copysign(10.0**-places, other - value)
    return rounded if (rounded - value) * step > 0 else round(rounded + step, places)
