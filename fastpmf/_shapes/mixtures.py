"""EM's steps for all the variables whose tables are mixtures of fixed components."""

from collections.abc import Mapping

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parameters import Parameters
from fastpmf._shapes.linear_map import LinearMap
from fastpmf._shapes.shape import Mixture


class MixtureSteps:
    """The `mixtures` of some variables, by their places in the schema, applied at once."""

    def __init__(self, mixtures: Mapping[int, Mixture], offsets: Ints) -> None:
        ends = np.cumsum([each.components.shape[1] for each in mixtures.values()])
        firsts = list(zip(offsets[list(mixtures)], [0, *ends[:-1]], strict=True))

        def stacked(blocks: list[Floats]) -> LinearMap:
            placed = ((*first, block) for first, block in zip(firsts, blocks, strict=True))
            return LinearMap.of_blocks((offsets[-1] + 1, ends[-1]), placed)

        self._mix = stacked([each.components for each in mixtures.values()])
        self._support = self._mix.transposed()
        self._weights = stacked([each.runs for each in mixtures.values()]).transposed()
        self._spread = stacked([each.spread for each in mixtures.values()])
        self._others = self._mix.empty_rows()

    def tables(self, points: Parameters) -> Parameters:
        """Mix each class's components by the weights that `points` hold."""
        tables = points.like(np.empty_like(points.array))
        tables.array[..., self._others, :] = points.array[..., self._others, :]
        self._mix(self._weights(points.array), out=tables.array)
        return tables

    def gather(self, points: Parameters, tables: Parameters, counts: Parameters) -> None:
        """Share each level's count among the components that could have given it, in place."""
        ratios = np.maximum(tables.array, 1e-300)
        shares = self._support(np.divide(counts.array, ratios, out=ratios))
        shares *= self._weights(points.array)
        self._spread(shares, out=counts.array)
