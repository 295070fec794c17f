"""What the experiments share: the published methods, and Markdown tables."""

import argparse
import warnings

import numpy as np

from bench.suite.public import AbsentError

METHODS = {
    "CNMF-SPA": {"method": "spa", "smoothing": 0},
    "CNMF-OPT": {"method": "cnmf", "init": "spa", "smoothing": 0},
    "CNMF-SPA-EM": {"method": "em", "init": "spa", "smoothing": 0},
    "RAND-EM": {"method": "em", "init": "random", "smoothing": 0},
    "CTD": {"method": "ctd", "init": "random", "smoothing": 0},
    "default": {},
}
REAL_DATA_METHODS = {name: options for name, options in METHODS.items() if name != "RAND-EM"}


def spread(values, style=".3g"):
    """Write a mean and a standard deviation."""
    return f"{np.mean(values):{style}} ± {np.std(values):{style if 'f' in style else '.1g'}}"


def seconds(values):
    return f"{np.mean(values):.2g}" if np.mean(values) < 10 else f"{np.mean(values):.0f}"


def table(title, header, rows):
    """Print rows as they come."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def run(*experiments):
    parser = argparse.ArgumentParser()
    parser.add_argument("--quick", action="store_true", help="fewer trials and smaller sizes")
    quick = parser.parse_args().quick
    warnings.simplefilter("ignore")
    for experiment in experiments:
        try:
            experiment(quick)
        except AbsentError as error:
            print(f"Skipped: {error}")
