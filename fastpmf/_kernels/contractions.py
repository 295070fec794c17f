"""The products that coupled tensor decomposition needs from its triples `j < k < m`.

The tables of all triples that end in one pair `(k, m)` lie in a run, and so form one matrix:
a row for each level of each `j`, and a column for each two levels of `k` and `m`. A row of
`pairs` holds `k`, `m`, where that matrix starts, and the bounds of its `j` in `firsts`.

`factors` is padded with zero columns to a whole number of vectors, and `grams[n]` is
`A.T @ A` for variable `n`, padded alike. The kernels add to each variable's right-hand side
in `sides`, and to its Gram matrix in `gram_sums`. Both leave out the class weights.
"""

import numpy as np

from fastpmf._kernels.jit import (
    Floats1,
    Floats2,
    Floats3,
    Int,
    Ints1,
    Ints2,
    OutFloats1,
    OutFloats2,
    OutFloats3,
    helper,
    kernel,
)
from fastpmf._kernels.vector import LANES, add_to, load, scratch, splat, store


@kernel
def contract_pairs(
    tables: Floats1,
    pairs: Ints2,
    firsts: Ints1,
    offsets: Ints1,
    factors: Floats2,
    grams: Floats3,
    sides: OutFloats2,
    gram_sums: OutFloats3,
) -> None:
    """Contract each triple with the factors of `k` and `m`, and add the result to `j`."""
    n_slabs, gram_size = factors.shape[1] // LANES, grams[0].size // LANES
    products = scratch(_most_columns(pairs, offsets) * n_slabs)
    results = scratch(len(factors) * n_slabs)
    for p in range(len(pairs)):
        k, m, start = pairs[p, 0], pairs[p, 1], pairs[p, 2]
        n_rows = n_columns = 0
        for b in range(offsets[k], offsets[k + 1]):
            for c in range(offsets[m], offsets[m + 1]):
                for slab in range(n_slabs):
                    both = load(factors, b * n_slabs + slab) * load(factors, c * n_slabs + slab)
                    store(products, n_columns * n_slabs + slab, both)
                n_columns += 1
        for t in range(pairs[p, 3], pairs[p, 4]):
            n_rows += offsets[firsts[t] + 1] - offsets[firsts[t]]
        _multiply(tables, start, (n_rows, n_columns), (n_columns, 1), products, n_slabs, results)
        at = 0
        for t in range(pairs[p, 3], pairs[p, 4]):
            j = firsts[t]
            for i in range(offsets[j] * n_slabs, offsets[j + 1] * n_slabs):
                add_to(sides, i, load(results, at))
                at += 1
            for i in range(gram_size):
                both = load(grams, k * gram_size + i) * load(grams, m * gram_size + i)
                add_to(gram_sums, j * gram_size + i, both)


@kernel
def contract_firsts(
    tables: Floats1,
    pairs: Ints2,
    firsts: Ints1,
    offsets: Ints1,
    factors: Floats2,
    grams: Floats3,
    halves: OutFloats1,
) -> None:
    """Contract each triple with the factor of `j`, and write one sum per pair to `halves`.

    A pair's sum is a Gram matrix, and then a row of classes for each column of its matrix.
    """
    n_slabs, gram_size = factors.shape[1] // LANES, grams[0].size // LANES
    gathered, at = scratch(len(factors) * n_slabs), 0
    for p in range(len(pairs)):
        for i in range(gram_size):
            store(halves, at + i, splat(0.0))
        size = 0
        for t in range(pairs[p, 3], pairs[p, 4]):
            j = firsts[t]
            for i in range(offsets[j] * n_slabs, offsets[j + 1] * n_slabs):
                store(gathered, size, load(factors, i))
                size += 1
            for i in range(gram_size):
                add_to(halves, at + i, load(grams, j * gram_size + i))
        n_columns = _count_columns(pairs, p, offsets)
        shape, results = (n_columns, size // n_slabs), halves[(at + gram_size) * LANES :]
        _multiply(tables, pairs[p, 2], shape, (1, n_columns), gathered, n_slabs, results)
        at += gram_size + n_columns * n_slabs


@kernel
def contract_halves(
    halves: Floats1,
    pairs: Ints2,
    axis: Int,
    offsets: Ints1,
    factors: Floats2,
    grams: Floats3,
    sides: OutFloats2,
    gram_sums: OutFloats3,
) -> None:
    """Finish what `contract_firsts` began: for `k` if `axis` is 0, and for `m` if it is 1."""
    n_slabs, gram_size = factors.shape[1] // LANES, grams[0].size // LANES
    at = 0
    for p in range(len(pairs)):
        variable, other = pairs[p, axis], pairs[p, 1 - axis]
        for i in range(gram_size):
            both = load(halves, at + i) * load(grams, other * gram_size + i)
            add_to(gram_sums, variable * gram_size + i, both)
        at += gram_size
        for b in range(offsets[pairs[p, 0]], offsets[pairs[p, 0] + 1]):
            for c in range(offsets[pairs[p, 1]], offsets[pairs[p, 1] + 1]):
                target, source = (c, b) if axis else (b, c)
                for slab in range(n_slabs):
                    both = load(halves, at + slab) * load(factors, source * n_slabs + slab)
                    add_to(sides, target * n_slabs + slab, both)
                at += n_slabs


@helper
def _count_columns(pairs: Ints2, p: int, offsets: Ints1) -> int:
    k, m = pairs[p, 0], pairs[p, 1]
    size: int = (offsets[k + 1] - offsets[k]) * (offsets[m + 1] - offsets[m])
    return size


@helper
def _most_columns(pairs: Ints2, offsets: Ints1) -> int:
    most = 0
    for p in range(len(pairs)):
        most = max(most, _count_columns(pairs, p, offsets))
    return most


@helper
def _multiply(
    tables: Floats1,
    start: int,
    shape: tuple[int, int],
    strides: tuple[int, int],
    right: Floats1,
    n_slabs: int,
    results: OutFloats1,
) -> None:
    """Multiply the matrix at `tables[start]` by `right`, whose rows are `n_slabs` vectors long."""
    last = start + (shape[0] - 1) * strides[0]
    # Five rows at a time keep the multipliers busy. Past the last, it is repeated.
    for row in range(0, shape[0], 5):
        r0 = start + row * strides[0]
        r1, r2 = min(r0 + strides[0], last), min(r0 + 2 * strides[0], last)
        r3, r4 = min(r0 + 3 * strides[0], last), min(r0 + 4 * strides[0], last)
        for slab in range(n_slabs):
            s0 = s1 = s2 = s3 = s4 = splat(0.0)
            for i in range(shape[1]):
                at, classes = i * strides[1], load(right, i * n_slabs + slab)
                s0 = s0 + splat(tables[np.uint64(r0 + at)]) * classes
                s1 = s1 + splat(tables[np.uint64(r1 + at)]) * classes
                s2 = s2 + splat(tables[np.uint64(r2 + at)]) * classes
                s3 = s3 + splat(tables[np.uint64(r3 + at)]) * classes
                s4 = s4 + splat(tables[np.uint64(r4 + at)]) * classes
            for ahead, value in enumerate((s0, s1, s2, s3, s4)):
                if row + ahead < shape[0]:
                    store(results, (row + ahead) * n_slabs + slab, value)
