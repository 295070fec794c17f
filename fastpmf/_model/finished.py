"""The finishes, which are kept beside a model and answer only for their target."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._model import queries
from fastpmf._model.frozen import FrozenParameters
from fastpmf._parameters import Parameters
from fastpmf._parts.experts import MOVE, moved, read_features
from fastpmf._parts.normals.mixtures import Mixtures
from fastpmf._rows.blocks import Block, Sparse
from fastpmf._schema.labels import Array
from fastpmf._schema.schema import Schema, Variable

# Moved tables never learnt to do without the answers that they lean on, so their say falls with
# this power of those answers' share. With a quarter missing, the joint model alone is the better.
_POWER = 4
# Shares that differ by less differ only by rounding.
_ROUNDING = 1e-9


class Forecast(Protocol):
    """The target's distribution in some rows."""

    def probabilities(self) -> Floats:
        """Return each row's distribution over the levels."""

    def mean(self) -> Floats:
        """Return each row's mean value."""

    def quantiles(self, chances: Floats) -> Floats:
        """Return each row's quantiles."""


Read: TypeAlias = Callable[[Forecast], Array]


class _Levels(NamedTuple):
    """A `Forecast` that knows no more than the levels' chances."""

    variable: Variable
    chances: Floats

    def probabilities(self) -> Floats:
        return self.chances

    def mean(self) -> Floats:
        return self.chances @ self.variable.numbers()

    def quantiles(self, chances: Floats) -> Floats:
        return self.variable.quantiles(self.chances, chances)


@dataclass(frozen=True, eq=False)
class Finished(ABC):
    """Fits that were moved to predict the variable at the place `target`.

    Their schema has the model's variables and levels, but may shape and group them otherwise.
    """

    schema: Schema
    target: int
    parameters: Parameters

    @cached_property
    def _queried(self) -> FrozenParameters:
        return FrozenParameters.freeze(self.parameters)

    @cached_property
    def _variable(self) -> Variable:
        return self.schema.variables[self.target]

    @abstractmethod
    def predict(self, block: Block, joint: Parameters, n_threads: int | None, read: Read) -> Array:
        """Read the forecast for rows that lack the target. `joint` is the model's own fit."""

    @abstractmethod
    def arrays(self) -> dict[str, Floats]:
        """Return what a file keeps beside the parameters, which `from_arrays` reads."""


@dataclass(frozen=True, eq=False)
class MovedTables(Finished):
    """`reliance` says how much the tables lean on each variable, and sums to 1 in a usual row."""

    reliance: Floats

    @classmethod
    def of(
        cls, schema: Schema, target: int, parameters: Parameters, n_observed: Floats
    ) -> "MovedTables":
        """Take each variable's information about the target as the reliance on it."""
        of_target, weights = parameters.factor(target), parameters.weights
        together = parameters.factors @ (of_target * weights).T + 1e-300
        apart = np.outer(parameters.factors @ weights, of_target @ weights) + 1e-300
        by_level = (together * np.log(together / apart)).sum(axis=1)
        information = np.maximum(np.add.reduceat(by_level, parameters.offsets[:-1]), _ROUNDING)
        information[target] = 0
        usual = information @ n_observed / n_observed.max()
        return cls(schema, target, parameters, information / (usual or 1))

    def arrays(self) -> dict[str, Floats]:
        return {"reliance": self.reliance}

    @classmethod
    def from_arrays(
        cls, schema: Schema, target: int, parameters: Parameters, arrays: dict[str, Floats]
    ) -> Finished:
        """Undo `arrays`."""
        reliance = arrays["reliance"]
        if reliance.shape != (len(schema),) or not ((reliance >= 0) & (reliance < np.inf)).all():
            raise ValueError("its finish does not match its variables")
        return cls(schema, target, parameters, reliance)

    def predict(self, block: Block, joint: Parameters, n_threads: int | None, read: Read) -> Array:
        """Let `joint` count the more, the more a row lacks."""

        def summarise(chances: Floats) -> Array:
            return read(_Levels(self._variable, chances))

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

        return queries.read_out(block, self._queried, n_threads, mixed, len(self._variable.labels))

    def _observed_shares(self, rows: Block) -> Floats:
        if isinstance(rows, Sparse):
            return np.asarray(np.bincount(rows.rows(), self.reliance[rows.variables()], len(rows)))
        gappy = np.flatnonzero(rows.codes.min(axis=1, initial=1) == 0)
        return np.asarray(self.reliance.sum() - self.reliance[gappy] @ (rows.codes[gappy] == 0))


@dataclass(frozen=True, eq=False)
class Experts(Finished):
    """`n_fits` with groups of numbers, side by side, and their move; see `_parts.experts`."""

    n_fits: int

    def arrays(self) -> dict[str, Floats]:
        return {"move": np.array(np.split(self.parameters.signed[MOVE], self.n_fits, axis=1))}

    @classmethod
    def from_arrays(
        cls, schema: Schema, target: int, parameters: Parameters, arrays: dict[str, Floats]
    ) -> Finished:
        """Undo `arrays`."""
        by_fit, sizes = (
            arrays["move"],
            [1 if v.exact and v.group else len(v.labels) for v in schema],
        )
        move, n_entries = np.hstack(list(by_fit)), sum(sizes) - sizes[target] + 2
        if move.shape != (2 * n_entries + 2, parameters.rank) or not (np.abs(move) < 1e9).all():
            raise ValueError("its finish does not match its variables")
        return cls(
            schema, target, parameters.with_signed({**parameters.signed, MOVE: move}), len(by_fit)
        )

    def predict(self, block: Block, joint: Parameters, n_threads: int | None, read: Read) -> Array:
        """Do without `joint`, since the fits sum a row's gaps out themselves."""

        def work(evidence: queries.Evidence) -> Array:
            return read(self._forecast(block.take(evidence.rows), evidence.posterior))

        width = max(self.parameters.rank, len(self._variable.labels))
        return queries.read_out(block, self._queried, n_threads, work, width)

    def _forecast(self, rows: Block, posterior: Floats) -> Forecast:
        base = self._queried
        features = read_features(base.distributions, self.target, self.n_fits, rows, posterior)
        shares, normals = moved(features, base.signed[MOVE], self.n_fits)
        if normals is None:
            return _Levels(self._variable, shares @ base.factor(self.target).T)
        means, deviations = normals.means[None], normals.deviations[None]
        return Mixtures.of(normals.scale, shares, means, deviations**2)
