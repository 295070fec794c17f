"""The E-step's two halves for the variables that are looked up.

Neither half compares a row's classes, so each class of each start is just a column. As in
`_kernels.normals`, a slab is a vector of columns: `tables` has the shape (slabs, entries, lanes),
and the rows' `terms` and `posteriors` (slabs, rows, lanes).
"""

import numpy as np

from fastpmf._kernels import joint
from fastpmf._kernels.jit import Cells1, Cells2, Floats3, OutFloats3, kernel
from fastpmf._kernels.slabs import build_table, unfold
from fastpmf._kernels.vector import LANES, aligned


@kernel
def look_up(
    bounds: Cells2,
    cells: Cells1,
    left: Cells1,
    right: Cells1,
    common: Cells2,
    tables: Floats3,
    terms: OutFloats3,
) -> None:
    """Write the logarithm of the product of each row's entries, and of the tables' last."""
    height, last, n_rows = len(left), tables.shape[1] - 1, terms.shape[1]
    table = aligned(np.empty((height + 1) * LANES))[: height * LANES]
    for slab in range(len(tables)):
        build_table(True, tables, slab, 0, left, right, common, table)
        own = terms[slab].ravel()
        joint.multiply_rows(True, bounds, cells, 0, n_rows, table, height, last, own, n_rows)


@kernel
def sum_by_entry(
    bounds: Cells2,
    cells: Cells1,
    left: Cells1,
    right: Cells1,
    common: Cells2,
    posteriors: OutFloats3,
    counts: OutFloats3,
) -> None:
    """Write, in the shape of `tables`, the sum of the posteriors of the rows with each entry."""
    height, last, n_rows = len(left), counts.shape[1] - 1, posteriors.shape[1]
    ones = np.ones(n_rows)
    for slab in range(len(counts)):
        sums = aligned(np.zeros((height + 1) * LANES))[: height * LANES]
        own = posteriors[slab].ravel()
        joint.add_posteriors(
            None, bounds, cells, 0, n_rows, own, n_rows, ones, 0, height, last, sums
        )
        unfold(True, sums, left, right, common, slab, 0, counts)
