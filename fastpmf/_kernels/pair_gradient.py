"""The gradient of the coupled NMF objective, for pairs and for triples."""

import math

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
    kernel,
)
from fastpmf._kernels.logarithms import log
from fastpmf._kernels.vector import (
    LANES,
    add_to,
    load,
    n_vectors,
    scratch,
    splat,
    store,
    total,
    where_positive,
)


@kernel
def pair_gradient(
    pairs: Floats3,
    noise: Floats3,
    owners: Ints1,
    params: Floats3,
    begin: Int,
    end: Int,
    gradient: OutFloats3,
    divergences: OutFloats1,
) -> None:
    """With `R = X / (Z D(w) Z.T + V)`, write rows `begin` to `end` of `R @ Z` for each start.

    `pairs[s, i]` holds row `i` of `X` for columns `8 * s` to `8 * s + 7`, and `noise[s, owners[i]]`
    the same of `V`. `divergences` gets these rows' part of half the sum of `X * log(R)`.
    """
    n_levels, rank = params.shape[1] - 1, params.shape[2]
    zero, last = splat(0.0), n_levels - 1
    scaled, sums, ratios = scratch(rank), scratch(rank), scratch(n_levels + 3)
    for start in range(len(params)):
        stacked, out = params[start], gradient[start]
        divergence = zero
        for slab in range(begin // LANES, n_vectors(end)):
            lanes = range(min(LANES, n_levels - slab * LANES))
            for f in range(rank):
                store(sums, f, zero)
                for lane in lanes:
                    scaled[f * LANES + lane] = stacked[slab * LANES + lane, f] * stacked[-1, f]
            # Four rows at a time keep the multipliers busy. Past the last, it is repeated.
            for i in range(0, n_levels, 4):
                a, b = np.uint64(i), np.uint64(min(i + 1, last))
                c, d = np.uint64(min(i + 2, last)), np.uint64(min(i + 3, last))
                ma = mb = mc = md = zero
                for f in range(rank):
                    column = load(scaled, f)
                    ma, mb = ma + column * splat(stacked[a, f]), mb + column * splat(stacked[b, f])
                    mc, md = mc + column * splat(stacked[c, f]), md + column * splat(stacked[d, f])
                store(ratios, i, ma)
                store(ratios, i + 1, mb)
                store(ratios, i + 2, mc)
                store(ratios, i + 3, md)
            for i in range(n_levels):
                seen = load(pairs, slab * n_levels + i)
                model = load(ratios, i) + load(noise, slab * noise.shape[1] + owners[i])
                store(ratios, i, where_positive(seen, seen / model, zero))
            for i in range(n_levels, n_levels + 3):
                store(ratios, i, zero)
            for i in range(0, n_levels, 4):
                a, b = np.uint64(i), np.uint64(min(i + 1, last))
                c, d = np.uint64(min(i + 2, last)), np.uint64(min(i + 3, last))
                ra, rb = load(ratios, i), load(ratios, i + 1)
                rc, rd = load(ratios, i + 2), load(ratios, i + 3)
                for f in range(rank):
                    summed = load(sums, f) + ra * splat(stacked[a, f]) + rb * splat(stacked[b, f])
                    store(sums, f, summed + rc * splat(stacked[c, f]) + rd * splat(stacked[d, f]))
            # X is symmetric, so the rows above this slab stand for those below it too.
            for i in range(slab * LANES + len(lanes)):
                seen = load(pairs, slab * n_levels + i)
                term = where_positive(seen, seen * log(load(ratios, i)), zero)
                divergence = divergence + term * splat(1.0 if i < slab * LANES else 0.5)
            for lane in lanes:
                for f in range(rank):
                    out[slab * LANES + lane, f] = sums[f * LANES + lane]
        divergences[start] = total(divergence)


@kernel
def triple_gradient(
    cells: Floats1, noise: Floats1, triples: Ints2, offsets: Ints1, params: Floats2, out: OutFloats2
) -> float:
    """Do the same for the tables of `triples`, which lie in `cells` one after the other.

    The gradient is added to `out`, and the divergence returned. The classes of `params` are padded
    with zeros to a whole number of vectors.
    """
    width, weights = params.shape[1] // LANES, len(params) - 1
    both, scaled, sums = scratch(width), scratch(width), scratch(width)
    divergence, at = 0.0, 0
    for t in range(len(triples)):
        j, k, m = triples[t, 0], triples[t, 1], triples[t, 2]
        for a in range(offsets[j], offsets[j + 1]):
            for b in range(offsets[k], offsets[k + 1]):
                for v in range(width):
                    store(both, v, load(params, a * width + v) * load(params, b * width + v))
                    store(scaled, v, load(both, v) * load(params, weights * width + v))
                    store(sums, v, splat(0.0))
                for c in range(offsets[m], offsets[m + 1]):
                    seen, at = cells[at], at + 1
                    if seen <= 0:
                        continue
                    model = splat(0.0)
                    for v in range(width):
                        model = model + load(scaled, v) * load(params, c * width + v)
                    ratio = seen / (total(model) + noise[t])
                    divergence += seen * math.log(ratio)
                    for v in range(width):
                        add_to(sums, v, splat(ratio) * load(params, c * width + v))
                        add_to(out, c * width + v, splat(ratio) * load(both, v))
                for v in range(width):
                    add_to(out, a * width + v, load(sums, v) * load(params, b * width + v))
                    add_to(out, b * width + v, load(sums, v) * load(params, a * width + v))
    return divergence
