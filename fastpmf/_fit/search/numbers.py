"""Propose which variables may be jointly normal, for the held-out search to judge."""

import math
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._fit.plans.request import Request
from fastpmf._parts.assign_groups import Groups
from fastpmf._parts.assign_shapes import NamedShapes, can_join_numbers
from fastpmf._parts.kinds import SHAPES, shape_of
from fastpmf._rows.blocks import Dense, weights_of
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Variable
from fastpmf._shapes.directions import normal_scores
from fastpmf._shapes.scales import has_long_tail
from fastpmf._solvers.problem import Problem

# Numbers in one automatic group. A group costs the square of its size.
MOST_BLOCK_NUMBERS = 32
# Levels of the usual scales of answers. A number with more is taken for a measurement.
_MOST_ANSWERS = 7
# Share of such an answer's variance that the measurements must explain, for it to join them.
_LEAST_EXPLAINED = 0.2
# A variable holds codes if straight lines give less than this share of what its levels tell.
_LEAST_STRAIGHT = 0.2
# Standard errors by which they must tell more than chance would, for that to be seen.
_ERRORS = 4


class Numbers(NamedTuple):
    """The groups of all that may be jointly normal, and of the binned numbers alone."""

    widest: Groups = ()
    binned: Groups = ()
    # The variables whose shapes the search may choose, and those of them that may be linear.
    unshaped: frozenset[Name] = frozenset()
    linear: frozenset[Name] = frozenset()
    # The measurements whose squared errors count. Those of a long tail would be mostly chance.
    measured: tuple[Name, ...] = ()

    def shapes(self, groups: Groups, on_values: bool) -> NamedShapes:
        """Give the members of some groups their values, or else their normal scores."""
        names = (name for group in groups for name in group if name in self.unshaped)
        return tuple((n, "linear" if on_values and n in self.linear else "smooth") for n in names)


def groups_of_numbers(problem: Problem, request: Request) -> Numbers:
    """Take the measurements, and the few-valued variables that move with those."""
    asked = request.shapes
    unshaped = frozenset(
        v.name
        for v in problem.schema
        if not isinstance(asked, str) and v.name not in (asked or ()) and _may_join(v, request)
    )
    shaped = [v for v in problem.schema if v.edges and not v.is_free and shape_of(v).scale()]
    names = {*unshaped, *(variable.name for variable in shaped)}
    variables = [variable for variable in problem.schema if variable.name in names]
    is_measured = np.array([_is_measurement(variable) for variable in variables], bool)
    if len(variables) < 2 or not is_measured.any():
        return Numbers()

    scores = _Scores(problem, problem.some_rows.dense(), variables)
    is_binned = np.array([variable.edges is not None for variable in variables])
    is_kept = np.array([bins or not scores.holds_codes(n) for n, bins in enumerate(is_binned)])
    is_kept &= is_measured | (scores.explained(is_measured & is_kept) >= _LEAST_EXPLAINED)
    widest, binned = (scores.blocks(each, request.target) for each in (is_kept, is_binned))
    # A target that is a number gains the most from the group, so it is never left out.
    is_lost = request.target in names and problem.schema[request.target].edges is None
    schema, members = problem.schema, (name for group in widest for name in group)
    compact = [
        n for n in members if not has_long_tail(schema[n], problem.level_shares[schema.span(n)])
    ]
    measured = tuple(name for name in compact if _is_measurement(problem.schema[name]))
    return Numbers(
        widest, () if is_lost else binned, unshaped, unshaped.intersection(compact), measured
    )


def _may_join(variable: Variable, request: Request) -> bool:
    """Keep out a target that holds classes, since each of its labels gets classes of its own."""
    is_label = variable.name == request.target and not _is_measurement(variable)
    is_apart = is_label or variable.group is not None or variable.asked_of is not None
    return not is_apart and can_join_numbers(variable) and not SHAPES["linear"].obstacle(variable)


def _is_measurement(variable: Variable) -> bool:
    """Levels that were declared, or came as categories, are codes unless they have bins."""
    is_many = variable.numeric and len(variable.labels) > _MOST_ANSWERS
    return variable.edges is not None or (is_many and not (variable.declared or variable.ordered))


class _Scores:
    """Some variables' normal scores in some rows. A gap counts as the median."""

    def __init__(self, problem: Problem, rows: Dense, variables: list[Variable]) -> None:
        schema, self._variables, self._weights = problem.schema, variables, weights_of(rows)
        self._codes = rows.codes[[schema.index(variable.name) for variable in variables]]
        self._scores = np.empty(self._codes.shape)
        for own, codes, variable in zip(self._scores, self._codes, variables, strict=True):
            by_level = normal_scores(variable, problem.level_shares[schema.span(variable.name)])
            own[:] = np.append(0, by_level)[codes]
        self._weights = self._weights / self._weights.sum()
        self._scores -= (self._scores @ self._weights)[:, None]
        self._scores /= np.sqrt(self._scores**2 @ self._weights + 1e-300)[:, None]
        self._correlations: Floats = (self._scores * self._weights) @ self._scores.T

    def holds_codes(self, n: int) -> bool:
        """Return whether a variable's levels tell of the others in no order that they have."""
        if (n_levels := len(self._variables[n].labels)) <= 2:
            return False
        others, codes = np.arange(len(self._scores)) != n, self._codes[n]
        sums = [np.bincount(codes, own * self._weights) for own in self._scores[others]]
        told = (np.square(sums) / (np.bincount(codes, self._weights) + 1e-300)).sum()
        n_means, row = (n_levels - 1) * len(sums), self._weights @ self._weights
        is_clear = told > row * (n_means + _ERRORS * math.sqrt(2 * n_means))
        straight = np.square(self._correlations[n, others]).sum()
        return bool(is_clear and straight < _LEAST_STRAIGHT * (told - row * n_means))

    def explained(self, by: np.ndarray) -> Floats:
        """Return the share of each variable's variance that a regression on some explains."""
        among, across = self._correlations[np.ix_(by, by)], self._correlations[by]
        slopes = np.linalg.solve(among + 1e-3 * np.eye(len(among)), across)
        return np.asarray(
            (slopes * across).sum(axis=0) - len(among) * self._weights @ self._weights
        )

    def blocks(self, is_taken: np.ndarray, target: Name | None) -> Groups:
        """Put some variables in one group, or if there are many, in blocks of correlated ones."""
        names, strengths = [v.name for v in self._variables], self._correlations**2
        left, blocks = is_taken.copy(), []
        for n_blocks in range(math.ceil(left.sum() / MOST_BLOCK_NUMBERS), 0, -1):
            # The target chooses first, and then the number that is most tied to those left.
            ties = np.where(left, strengths @ left, -1)
            is_first = target in names and left[names.index(target)]
            block = [names.index(target) if is_first else int(ties.argmax())]
            left[block] = False
            for _ in range((np.count_nonzero(left) + 1) // n_blocks - 1):
                block.append(int(np.where(left, strengths[block].sum(axis=0), -1).argmax()))
                left[block] = False
            blocks.append(tuple(names[n] for n in sorted(block)))
        return tuple(block for block in blocks if len(block) > 1)
