"""Measure one library on one workload, and print JSON: `measure LIBRARY WORKLOAD ROWS`."""

import json
import sys
import time
import warnings
from functools import partial

from bench.peers import adapters
from bench.suite.workloads import WORKLOADS, peak_resident, timed

# Every library repeats for this long, so that its best time is not that of a busy spell.
SECONDS = 20


def main(library, name, n_rows):
    warnings.simplefilter("ignore")
    workload, adapter = WORKLOADS[name], getattr(adapters, library)
    codes = workload.codes(int(n_rows))
    adapter(codes[:2000], workload.n_levels, workload.rank)(3)
    run = adapter(codes, workload.n_levels, workload.rank)
    # The difference of two fits leaves out what a library does once. Ours needs more passes
    # for that difference to stand clear of the noise.
    few, many = (20, 120) if library == "fastpmf" else (1, 3)
    times, until = [], time.monotonic() + SECONDS
    while len(times) < 2 or time.monotonic() < until:
        short, (long, score) = timed(partial(run, few))[0], timed(partial(run, many))
        times.append((short, long))
    short, long = map(min, zip(*times, strict=True))
    result = {"seconds": (long - short) / (many - few), "bytes": peak_resident()}
    score = run(3) if library == "fastpmf" else score
    print(json.dumps({**result, "log_likelihood": score() / len(codes)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
