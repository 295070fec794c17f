"""Run every experiment."""

from bench.reproduce import (
    classification,
    coverage,
    crowd,
    defaults,
    density,
    exact_pairs,
    imputation,
    recommendation,
    recovery,
)
from bench.reproduce.common import run

if __name__ == "__main__":
    on_real_data = classification, recommendation, density, defaults, crowd, imputation
    run(*(script.main for script in (recovery, exact_pairs, *on_real_data, coverage)))
