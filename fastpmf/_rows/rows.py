"""The one source of rows that solvers read."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints, check_memory
from fastpmf._base.threads import Pool
from fastpmf._kernels.vector import LANES
from fastpmf._parameters import Parameters
from fastpmf._rows import fused
from fastpmf._rows.blocks import (
    Block,
    chunk_slices,
    concatenate,
    is_observed,
    without_empty_rows,
)
from fastpmf._rows.chunks import Chunks, MemoryChunks
from fastpmf._schema.schema import Schema


@dataclass(frozen=True)
class PassCost:
    """The size of one EM pass."""

    look_ups: int
    n_levels: int

    def work(self, rank: int) -> int:
        """Estimate one start's E-step and M-step, in table look-ups."""
        n_vectors = math.ceil(rank / LANES)
        return self.look_ups * n_vectors + policy.LOOK_UPS_PER_PARAMETER * self.n_levels * rank


class Rows:
    """Encoded rows in chunks, with the sums that solvers need. Empty rows count for nothing."""

    def __init__(self, schema: Schema, blocks: Chunks[Block], pool: Pool) -> None:
        self.schema, self.blocks, self.pool = schema, blocks, pool
        totals = blocks.sums(_measure)[0]
        self.n_rows, self.n_cells = int(totals[0]), int(totals[1])
        self.total_weight, self.weighted = float(totals[2]), bool(totals[3])

    @classmethod
    def in_memory(cls, schema: Schema, block: Block, pool: Pool) -> "Rows":
        """Cut a block into chunks."""
        return cls(schema, MemoryChunks([block.take(s) for s in chunk_slices(block)], pool), pool)

    @cached_property
    def _fused(self) -> Chunks[fused.Fused | fused.ByLevel]:
        return self.blocks.map(fused.fuse_for_sums)

    @cached_property
    def pass_cost(self) -> PassCost:
        """The size of one EM pass."""
        look_ups = int(self._fused.sums(fused.count_look_ups)[0])
        return PassCost(look_ups, int(self.schema.offsets[-1]))

    @cached_property
    def level_counts(self) -> Floats:
        """The weight of the rows that observe each stacked level."""
        offsets = self.schema.offsets
        one_class = Parameters.of(np.ones((1, offsets[-1], 1)), 1.0, offsets)
        return self.expected_counts(one_class)[0].factors[0, :, 0]

    def expected_counts(self, starts: Parameters) -> tuple[Parameters, Floats]:
        """Run the E-step. Return each start's expected counts and log-likelihood."""
        work = self.pass_cost.look_ups // len(self.blocks) * math.ceil(starts.rank / LANES)
        size = max(1, policy.E_STEP_TASK // work)
        batches = [starts.array[first : first + size] for first in range(0, starts.n_starts, size)]
        sums = self._fused.sums(*(partial(fused.expected_counts, params=p) for p in batches))
        if len(sums) == 1:
            return starts.like(sums[0].counts), sums[0].log_likelihoods
        counts = np.concatenate([part.counts for part in sums])
        return starts.like(counts), np.concatenate([part.log_likelihoods for part in sums])

    def log_likelihood(self, parameters: Parameters) -> float:
        """Return one model's weighted log-likelihood."""
        return float(self.expected_counts(parameters.as_start())[1][0])

    def pair_counts(self) -> Floats:
        """Count every pair of stacked levels. The diagonal counts each level."""
        size = int(self.schema.offsets[-1])
        check_memory(
            8 * size**2 * (2 + min(len(self.blocks), 2 * self.pool.n_threads)),
            f"Counting the pairs of {size:,} levels",
            "Use method='em', which needs no pairs, or fewer variables or levels.",
        )
        half: Floats = self.blocks.sums(fused.pair_counts)[0]
        counts = half + half.T
        np.fill_diagonal(counts, half.diagonal())
        return counts

    def triple_counts(self, triples: Ints) -> Floats:
        """Count the tables of `triples`, one after the other."""
        size = max(1, policy.TRIPLE_COUNT_TASK * len(self.blocks) // max(self.n_rows, 1))
        tasks = []
        for first in range(0, len(triples), size):
            batch = triples[first : first + size]
            starts = np.concatenate(([0], np.cumsum(self.schema.sizes[batch].prod(axis=1))))
            tasks.append(partial(fused.triple_counts, triples=batch, starts=starts))
        return np.concatenate([np.empty(0), *self.blocks.sums(*tasks)])

    def sample(self, n_rows: int, rng: np.random.Generator) -> Block:
        """Bring about `n_rows` random rows into memory, or all if there are no more."""
        draw = partial(_draw, share=n_rows / max(self.n_rows, 1), seed=int(rng.integers(2**63)))
        return concatenate(list(self.blocks.apply(draw)))

    def recode(self, schema: Schema) -> "Rows":
        """Move to another schema by name and label; the levels that it lacks become gaps."""
        recode = partial(_recode, found=schema.locate(self.schema), offsets=schema.offsets)
        return Rows(schema, self.blocks.map(recode), self.pool)


def _measure(block: Block) -> Floats:
    counted = is_observed(block)
    n_rows = np.count_nonzero(counted)
    weight = n_rows if block.weights is None else block.weights[counted].sum()
    return np.array([n_rows, block.n_cells, weight, block.weights is not None], np.float64)


def _draw(block: Block, share: float, seed: int) -> Block:
    block = without_empty_rows(block)
    if share >= 1:
        return block
    count = int(np.ceil(share * len(block)))
    return block.take(np.sort(np.random.default_rng(seed).choice(len(block), count, replace=False)))


def _recode(block: Block, found: Ints, offsets: Ints) -> Block:
    return block.recode(found, offsets)
