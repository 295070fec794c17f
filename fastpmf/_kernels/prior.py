"""The prior's part in an EM step."""

import math

import numpy as np

from fastpmf._kernels.jit import Floats3, Ints1, Ints2, OutFloats1, OutFloats3, kernel
from fastpmf._kernels.logarithms import log
from fastpmf._kernels.vector import LANES, add_to, load, splat, total, where_positive


@kernel
def add_prior(
    priors: Floats3, starts: Ints1, params: Floats3, counts: OutFloats3, objectives: OutFloats1
) -> None:
    """Add each start's prior to its counts, and `-sum(prior * log(params))` to its objective.

    Start `s` has `priors[starts[s]]`, counting round if there are fewer priors than starts.
    """
    for start in range(len(params)):
        prior = priors[starts[start] % len(priors)].ravel()
        point, mass = params[start].ravel(), counts[start].ravel()
        terms = splat(0.0)
        for i in range(len(prior) // LANES):
            pseudo = load(prior, i)
            add_to(mass, i, pseudo)
            terms = terms + where_positive(pseudo, pseudo * log(load(point, i)), splat(0.0))
        objectives[start] -= total(terms)
        for i in range(len(prior) // LANES * LANES, len(prior)):
            if prior[i] > 0:
                mass[i] += prior[i]
                objectives[start] -= prior[i] * math.log(point[i])


@kernel
def write_tilted(
    profiles: Floats3, tilts: Floats3, totals: Floats3, rows: Ints2, params: OutFloats3
) -> None:
    """Write each item's profile, times each class's tilt and that pair's entry of `totals`.

    Item `i` has place `p` of the scale in stacked row `rows[i, p]`, or lacks it if that is -1.
    """
    for start in range(len(params)):
        for item in range(len(rows)):
            for place in range(rows.shape[1]):
                if rows[item, place] < 0:
                    continue
                row, share = np.uint64(rows[item, place]), profiles[start, item, place]
                for f in range(params.shape[2]):
                    params[start, row, f] = share * tilts[start, place, f] * totals[start, item, f]
