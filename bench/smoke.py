"""Run every benchmark once, in one process, to show that it works. asv would start one for each."""

import warnings
from contextlib import chdir
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from asv_runner.discovery import disc_benchmarks, update_sys_path

SUITE = Path(__file__).parent.resolve() / "suite"


def run(benchmark, number):
    """Run a benchmark with one combination of its parameters."""
    benchmark.set_param_idx(number)
    if benchmark.do_setup():
        return "skipped"
    try:
        result = benchmark.func(*benchmark._current_params)
        # Its new process would only compile the same kernels again.
        if ".timeraw_" in benchmark.name:
            exec(result if isinstance(result, str) else result[0], {})
    finally:
        benchmark.do_teardown()
    return "ok"


def main():
    warnings.simplefilter("ignore")
    update_sys_path(str(SUITE))
    for benchmark in list(disc_benchmarks(str(SUITE))):
        with TemporaryDirectory() as folder, chdir(folder):
            results = [run(benchmark, n) for n, _ in enumerate(product(*benchmark.params))]
        print(benchmark.name, *dict.fromkeys(results), flush=True)


if __name__ == "__main__":
    main()
