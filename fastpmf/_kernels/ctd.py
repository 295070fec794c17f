"""The products that coupled tensor decomposition needs from its triples.

Here `factors` is padded with zero columns to a whole number of vectors, and
`grams[n]` is `A.T @ A` for variable `n`, padded alike.
"""

import numpy as np

from fastpmf._kernels.jit import Floats1, Floats2, Floats3, Ints2, OutFloats2, kernel
from fastpmf._kernels.vector import LANES, add_to, load, splat


@kernel
def contract(
    tables: Floats1,
    terms: Ints2,
    factors: Floats2,
    grams: Floats3,
    side: OutFloats2,
    gram: OutFloats2,
) -> None:
    """Add up one variable's right-hand side and Gram matrix, leaving out the class weights.

    Each row of `terms` is one triple that holds the variable: where its table starts,
    the variable's stride, and for each of the two others its index, first stacked level,
    number of levels and stride.
    """
    n_slabs = factors.shape[1] // LANES
    gram_size = gram.size // LANES
    for t in range(len(terms)):
        start, stride = terms[t, 0], terms[t, 1]
        k, k_first, k_size, k_stride = terms[t, 2], terms[t, 3], terms[t, 4], terms[t, 5]
        m, m_first, m_size, m_stride = terms[t, 6], terms[t, 7], terms[t, 8], terms[t, 9]
        for slab in range(n_slabs):
            for a in range(len(side)):
                outer = splat(0.0)
                for b in range(k_size):
                    at = start + a * stride + b * k_stride
                    inner = splat(0.0)
                    for c in range(m_size):
                        entry = splat(tables[np.uint64(at + c * m_stride)])
                        inner = inner + entry * load(factors, (m_first + c) * n_slabs + slab)
                    outer = outer + inner * load(factors, (k_first + b) * n_slabs + slab)
                add_to(side, a * n_slabs + slab, outer)
        for i in range(gram_size):
            add_to(gram, i, load(grams, k * gram_size + i) * load(grams, m * gram_size + i))
