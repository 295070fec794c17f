"""Which numbers an unbinned variable reads, although training never had them."""

import numpy as np

from fastpmf._base.checks import Floats

# Steps of the usual scales of answers. A number beyond such a scale is a code, as for "refused".
_LONGEST_SCALE = 6
# Whole numbers are regular if this share of them, from the least, fills half of a grid.
_DENSE_SHARE = 0.75


def readable_range(values: Floats, are_quantities: bool) -> tuple[float, float] | None:
    """Return the least and the greatest number that rising `values` can stand for.

    That is None for irregular codes, unless something else shows that they `are_quantities`.
    """
    low, high = values[[0, -1]].tolist()
    span = high - low
    if (values % 1).any() or max(-low, high) > 2**53:
        return low - span, high + span
    step = int(np.gcd.reduce(np.diff(values).astype(np.int64)))
    if step == 1 and span <= _LONGEST_SCALE:
        return low, high
    if len(values) == 2:
        return (low, high) if are_quantities or low % step == 0 else None
    # A count has a long tail, so only its lower values need to lie close.
    last = round(_DENSE_SHARE * (len(values) - 1))
    if not are_quantities and values[last] - low > 2 * last * step:
        return None
    # A negative number beside counts is a code too.
    return max(low - span, 0) if low >= 0 else low - span, high + span
