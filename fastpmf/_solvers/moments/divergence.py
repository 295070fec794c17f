"""The divergence of a model from tables of counts, and its gradient."""

from functools import cached_property

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._base.threads import Pool
from fastpmf._kernels.pair_gradient import pair_gradient, triple_gradient
from fastpmf._kernels.vector import LANES
from fastpmf._marginals.marginal_counts import MarginalCounts, Tables
from fastpmf._marginals.samples import Samples
from fastpmf._parameters import Parameters

# Entries of the pairs, times classes, in one task of a thread.
CNMF_TASK = 2**21


class Divergence:
    """The sum over tables of `w * KL(shares + v || model + v)`, with the generalised KL.

    `w` is 1, or with `by_counts` the table's sample size over the mean one. `v` is the variance of
    its noise over its sample size, so that each cell is weighed by its whole variance.
    """

    def __init__(self, counts: MarginalCounts, by_counts: bool, pool: Pool) -> None:
        self._pool, self._sizes, self._has_singles = pool, counts.schema.sizes, bool(counts.singles)
        self.samples = samples = Samples.of(counts)
        n_rows, n_variables = samples.n_rows, len(self._sizes)
        weights = n_rows / n_rows.mean() if by_counts else np.ones(len(n_rows))
        self.weights = np.maximum(weights, policy.LEAST_PROBABILITY)
        self._noise = samples.variances / n_rows
        # Each table's `w * (shares + v)`: their sum, and the largest of them.
        self._sums, self._peaks = np.zeros((2, len(n_rows)))

        self._pairs = self._stack_pairs(counts)
        # With no noise, all levels read one row of zeros.
        owners = counts.schema.owners
        self._owners = owners if self._noise.any() else np.zeros_like(owners)
        noise = samples.by_pair(self._noise, n_variables)[: self._owners.max() + 1]
        self._pair_noise = _slabs(noise.repeat(self._sizes, axis=1))
        self._singles, self._single_noise = np.zeros((2, len(self._owners)))
        self._triples = np.flatnonzero(samples.orders == 3)
        if counts.singles:
            offsets = counts.schema.offsets
            levels = np.concatenate([np.arange(*offsets[n : n + 2]) for (n,) in counts.singles])
            singles = np.flatnonzero(samples.orders == 1)
            self._singles[levels] = self._end_to_end(counts.singles, singles)
            self._single_noise[levels] = self._noise[singles].repeat(samples.n_cells[singles])
        if counts.triples:
            self._cells = self._end_to_end(counts.triples, self._triples)

        model_sums = self.weights * (1 + self._noise * samples.n_cells)
        self._constant = (model_sums - self._sums * (1 + np.log(self.weights))).sum()

    @cached_property
    def information(self) -> Floats:
        """Each table's weight, less the share that noise takes even from its fullest cell."""
        floors = self.weights * self._noise
        peaks = np.maximum(self._peaks, floors + self.weights / self.samples.n_cells)
        return np.asarray(self.weights * (1 - floors / peaks))

    def of(self, point: Parameters) -> float:
        """Return one model's divergence."""
        return float(self(point.as_start(), 0, len(self._sizes))[0][0])

    def __call__(self, points: Parameters, first: int, last: int) -> tuple[Floats, Parameters]:
        """Return the divergences, and the ratios of the data to the model that each entry meets.

        The gradient is a constant less those ratios, times the class's weight in a factor. Both
        results are whole only if variables `first` to `last` are all.
        """
        ratios = points.like(np.zeros(points.array.shape))
        divergences = self._constant + self._of_pairs(points, first, last, ratios)
        ratios.weights[:] = _by_class(points.factors, ratios.factors) / 2
        if self._has_singles:
            model = np.einsum("slf,sf->sl", points.factors, points.weights) + self._single_noise
            own = np.divide(self._singles, model, out=np.zeros(model.shape), where=model > 0)
            divergences += (self._singles * np.log(np.where(own > 0, own, 1))).sum(axis=1)
            ratios.factors[:] += own[..., None]
            ratios.weights[:] += np.einsum("slf,sl->sf", points.factors, own)
        for start in range(points.n_starts if len(self._triples) else 0):
            divergence, own = self._of_triples(points[start])
            divergences[start] += divergence
            ratios.factors[start] += own
            ratios.weights[start] += _by_class(points.factors[start], own) / 3
        return np.maximum(divergences, 0), ratios

    def _of_pairs(self, points: Parameters, first: int, last: int, ratios: Parameters) -> Floats:
        begin, end = points.offsets[first] // LANES * LANES, points.offsets[last]
        n_rows = max(CNMF_TASK // points.array[0].size // LANES, 1) * LANES
        n_starts = max(n_rows // (end - begin), 1)
        firsts = range(begin, end, n_rows)
        parts = np.empty((len(firsts), points.n_starts))
        tables = self._pairs, self._pair_noise, self._owners

        def work(task: tuple[int, int]) -> None:
            part, batch = task[0], slice(task[1], task[1] + n_starts)
            rows = firsts[part], min(firsts[part] + n_rows, end)
            outputs = ratios.array[batch], parts[part, batch]
            pair_gradient(*tables, points.array[batch], *rows, *outputs)

        tasks = [(p, s) for s in range(0, points.n_starts, n_starts) for p in range(len(parts))]
        list(self._pool.map(work, tasks))
        return np.asarray(parts.sum(axis=0))

    def _of_triples(self, point: Parameters) -> tuple[float, Floats]:
        padded = np.pad(point.array, [(0, 0), (0, -point.rank % LANES)])
        bounds = np.append(0, self.samples.n_cells[self._triples].cumsum())
        n_tasks = min(len(self._cells) * point.rank // CNMF_TASK + 1, len(self._triples))

        def work(part: Ints) -> tuple[float, Floats]:
            tables, out = self._triples[part], np.zeros(padded.shape)
            given = self._cells[bounds[part[0]] :], self._noise[tables], self.samples.places[tables]
            return triple_gradient(*given, point.offsets, padded, out), out

        divergence, ratios = 0.0, np.zeros(padded.shape)
        parts = np.array_split(np.arange(len(self._triples)), n_tasks)
        for own, out in self._pool.map(work, parts):
            divergence, ratios = divergence + own, ratios + out
        return divergence, ratios[:-1, : point.rank]

    def _end_to_end(self, tables: Tables, numbers: Ints) -> Floats:
        n_cells = self.samples.n_cells[numbers]
        seen = np.concatenate([table.ravel() for table in tables.values()])
        seen /= (self.samples.n_rows / self.weights)[numbers].repeat(n_cells)
        seen = np.maximum(seen + (self.weights * self._noise)[numbers].repeat(n_cells), 0)
        for found, join in (self._sums, np.add), (self._peaks, np.maximum):
            found[numbers] = join.reduceat(seen, n_cells.cumsum() - n_cells)
        return seen

    def _stack_pairs(self, counts: MarginalCounts) -> Floats:
        samples, sizes, starts = self.samples, self._sizes, counts.schema.offsets[:-1]

        def spread(values: Floats) -> Floats:
            return samples.by_pair(values, len(sizes)).repeat(sizes, axis=0).repeat(sizes, axis=1)

        # A division, since the reciprocal of a tiny total would overflow.
        seen = spread(samples.n_rows / self.weights)
        np.divide(counts.pairs, seen, out=seen, where=seen > 0)
        if self._noise.any():
            seen += spread(self.weights * self._noise)
            np.maximum(seen, 0, out=seen)
        is_pair = samples.orders == 2
        j, k, _ = samples.places[is_pair].T
        for found, join in (self._sums, np.add), (self._peaks, np.maximum):
            found[is_pair] = join.reduceat(join.reduceat(seen, starts, axis=1), starts)[j, k]
        return _slabs(seen)


def _by_class(factors: Floats, ratios: Floats) -> Floats:
    return np.asarray(np.einsum("...lf,...lf->...f", factors, ratios))


def _slabs(matrix: Floats) -> Floats:
    """Cut a matrix into strips of one vector's width, as the kernel reads it."""
    slabs = np.zeros((-(-matrix.shape[1] // LANES), len(matrix), LANES))
    for number, slab in enumerate(slabs):
        strip = matrix[:, number * LANES :][:, :LANES]
        slab[:, : strip.shape[1]] = strip
    return slabs
