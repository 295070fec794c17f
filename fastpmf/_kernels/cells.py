"""Each cell's probability given the rest of its row, from the whole row's posterior."""

from fastpmf._kernels.jit import Codes2, Floats2, Ints1, OutFloats2, kernel
from fastpmf._kernels.vector import LANES, load_doubles, splat, total


@kernel
def inverse_chances(
    posterior: Floats2, codes: Codes2, offsets: Ints1, inverses: Floats2, found: OutFloats2
) -> None:
    """Write, by row and variable, the posterior's mean of the cell's row of `inverses`.

    Where those are 1 over the factors, that is 1 over the cell's probability. A gap is left alone.
    """
    rank = posterior.shape[1]
    n_whole = rank - rank % LANES
    for row in range(len(posterior)):
        for n in range(len(codes)):
            if not codes[n, row]:
                continue
            level, sums = offsets[n] + codes[n, row] - 1, splat(0.0)
            for f in range(0, n_whole, LANES):
                shares = load_doubles(posterior, posterior, row * rank + f)
                sums = sums + shares * load_doubles(inverses, inverses, level * rank + f)
            rest = total(sums)
            for f in range(n_whole, rank):
                rest += posterior[row, f] * inverses[level, f]
            found[row, n] = rest
