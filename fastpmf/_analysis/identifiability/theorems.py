"""The hypotheses and bounds of the recovery theorems, for one model and its observed pairs."""

import math
from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import listing
from fastpmf._marginals.marginal_counts import Pairs
from fastpmf._model.model import Model
from fastpmf._solvers.moments import spa

HOLDS, FAILS, UNCHECKED = "holds", "fails", "not checked"

_NEGLIGIBLE = 1e-9
_MOST_SUBSETS = 5000


class Check(NamedTuple):
    """One hypothesis of one theorem.

    Attributes
    ----------
    theorem, hypothesis : str
        What is checked.
    status : {"holds", "fails", "not checked"}
        The outcome.
    detail : str
        The figures or the reason.
    """

    theorem: str
    hypothesis: str
    status: str
    detail: str = ""


def separability(model: Model) -> float:
    """Find the least epsilon at which each class has a level that is nearly its alone."""
    factors = model.parameters.factors
    stacked = factors[factors.sum(axis=1) > 0]
    rows = stacked / stacked.sum(axis=1, keepdims=True)
    squares = np.square(rows).sum(axis=1, keepdims=True) - 2 * rows + 1
    return math.sqrt(max(squares.min(axis=0).max(), 0))


def split_of(pairs: Pairs) -> tuple[Ints, Ints]:
    """Find two sets of variables with every pair across them available."""
    return spa.balanced_split(pairs, spa.split_order(pairs))


def theorem_1(model: Model, pairs: Pairs) -> Iterator[Check]:
    """Check recovery from the pairs across a split."""
    name, sides, names = "Theorem 1", split_of(pairs), model.schema.names
    yield _positive_weights(name, model)
    detail = " against ".join(listing((names[n] for n in side), 3) for side in sides)
    found = bool(len(sides[0]) and len(sides[1]))
    hypothesis = "All pairs across some split are available"
    yield Check(name, hypothesis, _status(found), detail if found else "")
    hypothesis = "Both sides of the split are sufficiently scattered"
    yield Check(name, hypothesis, UNCHECKED, "it is too hard to test")
    hypothesis = "Any factors with as many levels as classes stack to full rank"
    yield Check(name, hypothesis, *_stacks(model))
    inside = np.concatenate(sides)
    outside = np.setdiff1d(np.arange(len(names)), inside)
    short = outside[pairs.available[np.ix_(outside, inside)] @ pairs.sizes[inside] < model.rank]
    short_names = listing(names[n] for n in short)
    detail = f"{short_names} may have too few for this split" if len(short) else ""
    # Another split might do, unless a variable has too few pairs with anything.
    hopeless = (pairs.available[short] @ pairs.sizes < model.rank).any()
    status = HOLDS if not len(short) else FAILS if hopeless else UNCHECKED
    yield Check(name, "Each other variable has enough pairs with the split", status, detail)


def theorem_2(model: Model, pairs: Pairs) -> Iterator[Check]:
    """Check recovery from all pairs."""
    name, n = "Theorem 2", len(pairs.sizes)
    yield _positive_weights(name, model)
    absent = math.comb(n, 2) - int(pairs.available.sum()) // 2
    detail = f"{absent:,} are absent" if absent else ""
    yield Check(name, "All pairs are available", _status(not absent), detail)
    hypothesis = "The stacked factors are separable or sufficiently scattered"
    if separability(model) < 1e-6:
        yield Check(name, hypothesis, HOLDS, "they are separable")
    else:
        detail = "they are not separable, and scatteredness is too hard to test"
        yield Check(name, hypothesis, UNCHECKED, detail)
    yield _rank_bound(name, "(N - 1) I - 1", model, (n - 1) * pairs.sizes - 1)


def triples_bound(model: Model, pairs: Pairs, all_triples: bool) -> Iterator[Check]:
    """Check the bound of Kargas, Sidiropoulos and Fu."""
    name, n = "The bound for triples", len(pairs.sizes)
    impossible = n < 3 or pairs.available.sum() < n * (n - 1)
    status = FAILS if impossible else HOLDS if all_triples else UNCHECKED
    yield Check(name, "All triples are available", status)
    detail = "the bound is for almost all factors, not for given ones"
    yield Check(name, "The factors are generic", UNCHECKED, detail)
    bounds = (n // 3 * pairs.sizes + 1) ** 2 / 16
    yield _rank_bound(name, "(floor(N / 3) I + 1)^2 / 16", model, bounds)


def rows_needed(n_levels: int, observed: float, error: float, delta: float) -> tuple[int, int]:
    """Solve Proposition 1 for the rows that put a pair's table, and a triple's, within `error`."""
    least = 2 * math.log(2 / delta) / observed
    pairs = 2 * (1 + math.sqrt(math.log(2 / delta))) ** 2 / (observed * error) ** 2
    deviation = 1 + math.sqrt(math.log(2 * n_levels / delta))
    triples = 2 * n_levels * deviation**2 / (observed**3 * error**2)
    return math.ceil(max(pairs, least)), math.ceil(max(triples, least))


def lemma_1_order(rank: int, epsilon: float, delta: float) -> int:
    """Give the power of ten of the stacked levels that make random factors nearly separable."""
    return round(-2 * (rank - 1) * math.log10(epsilon) + math.log10(math.log(rank / delta) / rank))


def theorem_3_order(
    model: Model, pairs: Pairs, observed: float, n_rows: float, delta: float
) -> int | None:
    """Give the power of ten of the bound on SPA's error in a factor, if `W` has full rank."""
    side, across = split_of(pairs)
    w = model.parameters.factors[pairs.levels_of(side)] * model.weights
    if not len(side) or not _full_rank(w):
        return None
    singular = np.linalg.svd(w, compute_uv=False)
    kappa, m, rank = singular[0] / singular[-1], len(side), model.rank
    eta = max((model.parameters.factors[pairs.levels_of(across)] @ model.weights).min(), 1e-30)
    noise = math.sqrt(pairs.sizes.max() * math.log(2 / delta) / n_rows) / (eta * observed)
    zeta = max(noise, singular[-1] / (kappa**2 * m * math.sqrt(rank)))
    return round(math.log10(kappa**3 * m * rank * math.sqrt(len(w)) * zeta / eta))


def _status(holds: bool) -> str:
    return HOLDS if holds else FAILS


def _positive_weights(theorem: str, model: Model) -> Check:
    least = model.weights.min()
    status = _status(least > _NEGLIGIBLE)
    return Check(theorem, "Every class has a positive weight", status, f"the least is {least:.2g}")


def _rank_bound(theorem: str, formula: str, model: Model, bounds: Floats | Ints) -> Check:
    hypothesis, low, high = f"The rank is at most {formula}", bounds.min(), bounds.max()
    if low == high:
        detail = f"{model.rank} against {low:g}"
        return Check(theorem, hypothesis, _status(model.rank <= low), detail)
    detail = f"the bound assumes equal level counts; those here would give {low:g} to {high:g}"
    return Check(theorem, hypothesis, FAILS if model.rank > high else UNCHECKED, detail)


def _full_rank(matrix: Floats) -> bool:
    return bool(np.linalg.matrix_rank(matrix, tol=_NEGLIGIBLE) == matrix.shape[1])


def _stacks(model: Model) -> tuple[str, str]:
    """Try the smallest sets of variables that have enough levels; larger ones follow from them."""
    names = sorted(model.schema.names, key=lambda name: -len(model.factor(name)))
    running = np.cumsum([len(model.factor(name)) for name in names])
    if running[-1] < model.rank:
        return FAILS, "all the variables together have too few levels"
    fewest = int(np.searchsorted(running, model.rank)) + 1
    most = int(np.searchsorted(np.cumsum(np.diff(running, prepend=0)[::-1]), model.rank)) + 1
    subsets = (subset for size in range(fewest, most + 1) for subset in combinations(names, size))
    for subset in islice(subsets, _MOST_SUBSETS):
        stacked = np.vstack([model.factor(name) for name in subset])
        if len(stacked) >= model.rank and not _full_rank(stacked):
            return FAILS, f"those of {listing(subset)} do not"
    if next(subsets, None):
        return UNCHECKED, f"the first {_MOST_SUBSETS:,} sets do, and there are more"
    return HOLDS, ""
