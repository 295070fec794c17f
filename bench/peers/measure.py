"""Measure one library on one workload, and print JSON: `measure LIBRARY WORKLOAD ROWS`."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from bench.peers import adapters
from bench.suite.workloads import WORKLOADS, peak_resident, timed

# Every library repeats for this long, so that its best time is not that of a busy spell.
SECONDS = 20


def in_r(codes, rank):
    """Let R time itself, by the `Rscript` on the path or in `RSCRIPT`."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "codes"), Path(__file__).with_name("polca_parallel.R")
        codes.astype(np.int32).T.tofile(path)
        words = os.environ.get("RSCRIPT", "Rscript"), script, path, *codes.shape, rank, SECONDS
        single = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        output = subprocess.check_output(list(map(str, words)), text=True, env=single)
    seconds, log_likelihood = map(float, output.split()[-2:])
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    return {"seconds": seconds, "bytes": peak, "log_likelihood": log_likelihood / len(codes)}


def main(library, name, n_rows):
    warnings.simplefilter("ignore")
    workload = WORKLOADS[name]
    codes = workload.codes(int(n_rows))
    if library == "poLCAParallel":
        print(json.dumps(in_r(codes, workload.rank)))
        return
    adapter = getattr(adapters, library)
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
