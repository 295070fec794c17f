"""Run every experiment."""

from bench.reproduce import (
    associations,
    classification,
    coverage,
    crowd,
    defaults,
    density,
    exact_pairs,
    imputation,
    recommendation,
    recovery,
    shapes,
    tables,
    tastes,
)
from bench.reproduce.common import run

if __name__ == "__main__":
    scripts = (
        *(recovery, exact_pairs, tables, classification, recommendation, tastes, density),
        *(defaults, crowd, shapes, imputation, associations, coverage),
    )
    run(*(script.main for script in scripts))
