"""Measure one library on one workload, and print JSON: `measure LIBRARY WORKLOAD ROWS`."""

import json
import sys
import warnings

from bench.peers import adapters
from bench.workloads import WORKLOADS, peak_resident, timed


def main(library, name, n_rows):
    warnings.simplefilter("ignore")
    workload, adapter = WORKLOADS[name], getattr(adapters, library)
    codes = workload.codes(int(n_rows))
    adapter(codes[:2000], workload.n_levels, workload.rank)(3)
    run = adapter(codes, workload.n_levels, workload.rank)
    # The difference of two fits leaves out what a library does once. Ours needs more passes
    # for that difference to stand clear of the noise.
    few, many = (20, 120) if library == "fastpmf" else (1, 4)
    repeats = 1 if name == "binary" else 3
    short, long = (min(timed(lambda n=n: run(n))[0] for _ in range(repeats)) for n in (few, many))
    result = {"seconds": (long - short) / (many - few), "bytes": peak_resident()}
    print(json.dumps({**result, "log_likelihood": run(4)() / len(codes)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
