"""Each cell's probability given the rest of its row, from the whole row's posterior."""

import numpy as np

from fastpmf._kernels.jit import Codes2, Floats2, Ints1, OutFloats2, kernel
from fastpmf._kernels.logarithms import log
from fastpmf._kernels.vector import (
    LANES,
    load,
    maximum,
    n_vectors,
    scratch,
    splat,
    store,
    total,
)

# Rows whose posteriors stay in the nearest cache, beside one variable's table.
_ROWS = 16


@kernel
def cell_logs(
    posterior: Floats2, codes: Codes2, offsets: Ints1, inverses: Floats2, found: OutFloats2
) -> None:
    """Write each cell's log-probability, by row and variable.

    One over the probability is the posterior's mean of one over the cell's factor. `inverses` has
    those in whole vectors, after a first row of NaN that the gaps take.
    """
    (n_rows, rank), n_variables = posterior.shape, len(codes)
    width, cells = n_vectors(rank), found.reshape(found.size)
    shares, means = scratch(_ROWS * width), scratch(n_variables * _ROWS // LANES)
    for start in range(0, n_rows, _ROWS):
        count = min(_ROWS, n_rows - start)
        for row in range(count):
            for f in range(rank):
                shares[np.uint64(row * width * LANES + f)] = posterior[np.uint64(start + row), f]
        for n in range(n_variables):
            offset = offsets[n]
            # Two rows at a time share the loop's cost. An odd last row's partner is unused.
            for row in range(0, count, 2):
                one = codes[n, np.uint64(start + row)]
                other = codes[n, np.uint64(start + row + 1)] if row + 1 < count else one
                first = (offset + one) * width * (one > 0)
                second = (offset + other) * width * (other > 0)
                sums, others = splat(0.0), splat(0.0)
                for index in range(width):
                    own = row * width + index
                    sums = sums + load(shares, own) * load(inverses, first + index)
                    others = others + load(shares, own + width) * load(inverses, second + index)
                means[np.uint64(row * n_variables + n)] = total(sums)
                means[np.uint64((row + 1) * n_variables + n)] = total(others)
        for index in range(n_vectors(count * n_variables)):
            mean = load(means, index)
            # The logarithm would lose a NaN, which the difference keeps.
            store(means, index, (mean - mean) - log(maximum(mean, splat(1.0))))
        for index in range(count * n_variables):
            cells[np.uint64(start * n_variables + index)] = means[index]
