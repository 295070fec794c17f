"""The gradient of the coupled NMF objective."""

from fastpmf._kernels.jit import Floats3, Int, OutFloats1, OutFloats3, kernel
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
    params: Floats3,
    begin: Int,
    end: Int,
    gradient: OutFloats3,
    divergences: OutFloats1,
) -> None:
    """With `R = X / (Z D(w) Z.T)`, write rows `begin` to `end` of `R @ Z` for each start.

    `pairs[s, i]` holds row `i` of `X` for columns `8 * s` to `8 * s + 7`. If the range is
    all the levels, the gradient's last row is that of the weights, and `divergences` gets
    the sum of `X * log(R)` over half of `X`.
    """
    n_levels, rank = params.shape[1] - 1, params.shape[2]
    zero = splat(0.0)
    scaled, sums, ratios = scratch(rank), scratch(rank), scratch(n_levels)
    for start in range(len(params)):
        stacked, out = params[start], gradient[start]
        divergence = zero
        for f in range(rank):
            out[n_levels, f] = 0.0
        for slab in range(begin // LANES, n_vectors(end)):
            lanes = range(min(LANES, n_levels - slab * LANES))
            for f in range(rank):
                store(sums, f, zero)
                for lane in lanes:
                    scaled[f * LANES + lane] = stacked[slab * LANES + lane, f] * stacked[-1, f]
            for i in range(n_levels):
                model = zero
                for f in range(rank):
                    model = model + load(scaled, f) * splat(stacked[i, f])
                seen = load(pairs, slab * n_levels + i)
                store(ratios, i, where_positive(seen, seen / model, zero))
            for i in range(n_levels):
                for f in range(rank):
                    add_to(sums, f, load(ratios, i) * splat(stacked[i, f]))
            # X is symmetric, so the rows above this slab stand for those below it too.
            for i in range(slab * LANES + len(lanes)):
                seen = load(pairs, slab * n_levels + i)
                term = where_positive(seen, seen * log(load(ratios, i)), zero)
                divergence = divergence + term * splat(1.0 if i < slab * LANES else 0.5)
            for lane in lanes:
                for f in range(rank):
                    out[slab * LANES + lane, f] = sums[f * LANES + lane]
                    out[n_levels, f] += sums[f * LANES + lane] * stacked[slab * LANES + lane, f]
        divergences[start] = total(divergence)
