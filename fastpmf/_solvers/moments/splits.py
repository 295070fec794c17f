"""The splits of the variables that SPA tries, and the best of its results on them."""

from dataclasses import dataclass

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Ints
from fastpmf._base.errors import InputError, listing
from fastpmf._parameters import Parameters
from fastpmf._schema.labels import Name
from fastpmf._solvers.moments import spa
from fastpmf._solvers.problem import Problem


@dataclass(frozen=True)
class Splits:
    """The variables that the user `named`, or else a balanced split and `n_random` more."""

    named: tuple[Name, ...] | None
    n_random: int = 0

    def find(self, problem: Problem, rng: np.random.Generator) -> list[Ints]:
        """List the left sides. Ours come both ways round, as the anchors may be on either."""
        pairs = problem.pairs
        if self.named is not None:
            split = np.array([problem.schema.index(name) for name in self.named], np.int64)
            if not len(split) or not len(spa.other_side(pairs, split)):
                raise InputError(
                    f"No other variable has a pair with all of split ({listing(self.named)}). "
                    "Name some but not all of the variables, or leave split out."
                )
            return [split]
        orders = [spa.split_order(pairs)]
        orders += [rng.permutation(len(pairs.sizes)) for _ in range(self.n_random)]
        return [side for order in orders for side in spa.balanced_split(pairs, order) if len(side)]


def best_spa(problem: Problem, splits: list[Ints], rank: int) -> tuple[Parameters, float]:
    """Run SPA on each split. Return the result that fits the pairs best, and its divergence."""
    results = [spa.spa(problem.pairs, split, rank) for split in splits]
    divergence = problem.divergence(by_counts=False)
    divergences = []
    for result in results:
        # SPA leaves exact zeros, at which the divergence is infinite.
        positive = result.like(np.maximum(result.array, policy.LEAST_PROBABILITY))
        divergences.append(divergence.of(positive))
    best = int(np.argmin(divergences))
    return results[best], float(divergences[best])
