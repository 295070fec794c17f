"""The products that coupled tensor decomposition needs from its triples.

Here `factors` is padded with zero columns to a whole number of vectors, and
`grams[n]` is `A.T @ A` for variable `n`, padded alike.
"""

import numpy as np

from fastpmf._kernels.jit import Floats1, Floats2, Floats3, Ints2, OutFloats3, kernel
from fastpmf._kernels.vector import LANES, add_to, load, scratch, splat, store


@kernel
def contract(
    tables: Floats1,
    terms: Ints2,
    factors: Floats2,
    grams: Floats3,
    sides: OutFloats3,
    own_grams: OutFloats3,
) -> None:
    """Add up one variable's right-hand side and Gram matrix, leaving out the class weights.

    Each row of `terms` is one triple that holds the variable: where its table starts, the
    variable's axis and stride, and for each of the two others its index, first stacked level,
    number of levels and stride. There is one sum for each axis.
    """
    n_levels, n_slabs, gram_size = sides.shape[1], factors.shape[1] // LANES, grams[0].size // LANES
    most = 0
    for t in range(len(terms)):
        most = max(most, terms[t, 5] * terms[t, 9])
    products, places = scratch(most), np.empty(most, np.uint64)
    for t in range(len(terms)):
        start, axis, stride = terms[t, 0], terms[t, 1], terms[t, 2]
        k, k_first, k_size, k_stride = terms[t, 3], terms[t, 4], terms[t, 5], terms[t, 6]
        m, m_first, m_size, m_stride = terms[t, 7], terms[t, 8], terms[t, 9], terms[t, 10]
        for slab in range(n_slabs):
            for b in range(k_size):
                down = load(factors, (k_first + b) * n_slabs + slab)
                for c in range(m_size):
                    store(
                        products,
                        b * m_size + c,
                        down * load(factors, (m_first + c) * n_slabs + slab),
                    )
                    places[np.uint64(b * m_size + c)] = start + b * k_stride + c * m_stride
            # Five levels at a time keep the multipliers busy. Past the last, it is repeated.
            for a in range(0, n_levels, 5):
                last = np.uint64((n_levels - 1) * stride)
                o0 = np.uint64(a * stride)
                o1, o2 = (
                    min(np.uint64((a + 1) * stride), last),
                    min(np.uint64((a + 2) * stride), last),
                )
                o3, o4 = (
                    min(np.uint64((a + 3) * stride), last),
                    min(np.uint64((a + 4) * stride), last),
                )
                s0 = s1 = s2 = s3 = s4 = splat(0.0)
                for i in range(k_size * m_size):
                    at, product = places[i], load(products, i)
                    s0 = s0 + splat(tables[at + o0]) * product
                    s1 = s1 + splat(tables[at + o1]) * product
                    s2 = s2 + splat(tables[at + o2]) * product
                    s3 = s3 + splat(tables[at + o3]) * product
                    s4 = s4 + splat(tables[at + o4]) * product
                for ahead, value in enumerate((s0, s1, s2, s3, s4)):
                    if a + ahead < n_levels:
                        add_to(sides, (axis * n_levels + a + ahead) * n_slabs + slab, value)
        for i in range(gram_size):
            both = load(grams, k * gram_size + i) * load(grams, m * gram_size + i)
            add_to(own_grams, axis * gram_size + i, both)
