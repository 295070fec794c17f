"""A finish, which is kept beside a model and answers only for its target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._model import queries
from fastpmf._model.frozen import FrozenParameters
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, Sparse
from fastpmf._schema.labels import Array

# A finish never learnt to do without the answers that it leans on, so its say falls with this power
# of their share. With a quarter of them missing, the joint model alone is already the better one.
_POWER = 4
# Shares that differ by less differ only by rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Finished:
    """Tables that were moved to predict the variable at the place `target`.

    `reliance` says how much they lean on each variable. It sums to 1 in an average training row.
    """

    target: int
    parameters: Parameters
    reliance: Floats

    @classmethod
    def of(cls, target: int, parameters: Parameters, n_observed: Floats) -> "Finished":
        """Take each variable's information about the target as the reliance on it."""
        of_target, weights = parameters.factor(target), parameters.weights
        together = parameters.factors @ (of_target * weights).T + 1e-300
        apart = np.outer(parameters.factors @ weights, of_target @ weights) + 1e-300
        by_level = (together * np.log(together / apart)).sum(axis=1)
        information = np.maximum(np.add.reduceat(by_level, parameters.offsets[:-1]), _ROUNDING)
        information[target] = 0
        usual = information @ n_observed / n_observed.max()
        return cls(target, parameters, information / (usual or 1))

    @cached_property
    def _queried(self) -> FrozenParameters:
        return FrozenParameters.freeze(self.parameters)

    def predict(
        self,
        block: Block,
        joint: Parameters,
        n_threads: int | None,
        summarise: Callable[[Floats], Array],
    ) -> Array:
        """Do as `queries.predict` does. The more a row lacks, the more `joint` counts."""
        is_complete = block.n_cells == len(block) * (len(self.reliance) - 1)
        if isinstance(block, Sparse) and (is_complete or block.implied):
            return queries.predict(block, self._queried, n_threads, self.target, summarise)

        def mixed(evidence: queries.Evidence) -> Array:
            rows, chances = block.take(evidence.rows), evidence.conditional(self.target)
            shares = self._observed_shares(rows)
            if len(gappy := np.flatnonzero(shares < 1 - _ROUNDING)):
                say = shares[gappy, None] ** _POWER
                others = queries.predict(rows.take(gappy), joint, 1, self.target)
                chances[gappy] = say * chances[gappy] + (1 - say) * others
            return summarise(chances)

        width = len(self.parameters.factor(self.target))
        return queries.read_out(block, self._queried, n_threads, mixed, width)

    def _observed_shares(self, rows: Block) -> Floats:
        if isinstance(rows, Sparse):
            return np.asarray(np.bincount(rows.rows(), self.reliance[rows.variables()], len(rows)))
        gappy = np.flatnonzero(rows.codes.min(axis=1, initial=1) == 0)
        return np.asarray(self.reliance.sum() - self.reliance[gappy] @ (rows.codes[gappy] == 0))
