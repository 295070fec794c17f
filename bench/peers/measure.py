"""Measure one library on one workload, and print JSON: `measure LIBRARY WORKLOAD ROWS`."""

import json
import sys
import warnings
from functools import partial

from bench.peers import adapters
from bench.suite.workloads import WORKLOADS, peak_resident, timed


def main(library, name, n_rows):
    warnings.simplefilter("ignore")
    workload, adapter = WORKLOADS[name], getattr(adapters, library)
    codes = workload.codes(int(n_rows))
    adapter(codes[:2000], workload.n_levels, workload.rank)(3)
    run = adapter(codes, workload.n_levels, workload.rank)
    # The difference of two fits leaves out what a library does once. Ours needs more passes
    # for that difference to stand clear of the noise.
    few, many = (20, 120) if library == "fastpmf" else (1, 3)
    runs = [[timed(partial(run, n)) for n in (few, many)] for _ in range(2)]
    short, long = (min(time for time, _ in own) for own in zip(*runs, strict=True))
    result = {"seconds": (long - short) / (many - few), "bytes": peak_resident()}
    score = run(3) if library == "fastpmf" else runs[-1][1][1]
    print(json.dumps({**result, "log_likelihood": score() / len(codes)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
