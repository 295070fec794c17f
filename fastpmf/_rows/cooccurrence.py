"""Count the pairs and triples of one block."""

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels import counts
from fastpmf._rows.blocks import Block, Sparse, weights_of
from fastpmf._rows.fused import group_variables

# A pair of groups has a histogram of this many states squared.
_PAIR_STATES = 128
# Products that NumPy makes in a millisecond, where a kernel takes over a second to compile.
_FEW_PRODUCTS = 2**23


def pair_counts(block: Block) -> Floats:
    """Count pairs of stacked levels, each on one side of the diagonal, and levels on it."""
    size = block.offsets[-1]
    if len(block) * size**2 <= _FEW_PRODUCTS:
        listed, marks = block.sparse(), np.zeros((len(block), size))
        marks[listed.rows(), listed.cells] = 1
        return np.triu((marks.T * weights_of(block)) @ marks)
    result = np.zeros((size, size))
    if isinstance(block, Sparse):
        counts.count_sparse_pairs(
            block.bounds.astype(np.uint32), block.cells, _weights(block), result
        )
    else:
        most_states = min(_PAIR_STATES, int(len(block) ** 0.5))
        cells, left, right, firsts, sizes = group_variables(block, most_states, "C")
        counts.count_fused_pairs(cells, firsts, sizes, left, right, _weights(block), result)
    return result


def symmetric(half: Floats) -> Floats:
    """Complete a matrix that has each pair on one side of the diagonal, as `pair_counts` does."""
    counts = half + half.T
    np.fill_diagonal(counts, half.diagonal())
    return counts


def triple_counts(block: Block, triples: Ints, starts: Ints) -> Floats:
    """Count the tables of `triples`, one after the other."""
    used, local = np.unique(triples, return_inverse=True)
    codes, sizes = block.dense().codes[used], np.diff(block.offsets)[used]
    result = np.empty(starts[-1])
    counts.count_triples(
        np.ascontiguousarray(codes), sizes, local.reshape(-1, 3), starts, _weights(block), result
    )
    return result


def _weights(block: Block) -> Floats:
    return np.empty(0) if block.weights is None else np.ascontiguousarray(block.weights)
