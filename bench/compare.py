"""Compare two commits with asv, and fail on a regression that repeats.

On a shared machine some of many benchmarks always look slower. So the suspects are run again by
themselves, and the median of their runs decides.
"""

import argparse
import math
import os
import re
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

# The median that fails, and the first ratio from which a benchmark is a suspect.
FACTOR, SUSPECT = 1.15, 1.05
ATTEMPTS = 4
# The EM pass and the default fit, timed in a way that a busy machine does not disturb.
QUICK = r"^relative\."
ASV = sys.executable, "-m", "asv"


class Row(NamedTuple):
    """One line of asv's comparison."""

    change: str
    before: str
    after: str
    ratio: str
    name: str

    @property
    def factor(self):
        """How many times worse it became. asv marks a noisy ratio with a tilde."""
        if self.after == "failed":
            return math.inf
        return 1.0 if self.ratio == "n/a" else float(self.ratio.lstrip("~"))

    @property
    def is_new(self):
        return self.before in ("failed", "n/a") and self.after not in ("failed", "n/a")


def read_table(text, patterns):
    """Find the rows of the benchmarks that match. asv also lists those of earlier runs."""
    lines = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| ")]
    rows = [Row(*(cell.strip() for cell in cells)) for cells in lines[1:]]
    return [row for row in rows if any(re.search(pattern, row.name) for pattern in patterns)]


def measure(base, head, patterns, rounds):
    """Run the matching benchmarks on both commits, in turns."""
    # Each turn installs the package anew, which would lose the kernels that were compiled.
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(Path(".asv/numba").resolve())}
    options = "--interleave-rounds", f"--attribute=rounds={rounds}", "--show-stderr"
    benchmarks = [f"--bench={pattern}" for pattern in patterns]
    # Its exit code says only that something failed, as a new benchmark does on the base.
    command = [*ASV, "continuous", *options, *benchmarks, base, head]
    subprocess.run(command, env=environment, check=False)
    table = subprocess.check_output([*ASV, "compare", base, head], text=True)
    return read_table(table, patterns) or sys.exit("asv measured nothing; see its output above.")


def regressions(run, pattern):
    """Return the ratios of each benchmark that got worse, and the names of the new ones."""
    rows = run([pattern], 0)
    ratios = {row.name: [row.factor] for row in rows if row.factor > SUSPECT}
    for attempt in range(1, ATTEMPTS if ratios else 0):
        again = {r.name: r.factor for r in run([f"^{re.escape(n)}$" for n in ratios], attempt)}
        for name, own in ratios.items():
            own.append(again[name])
    worse = {name: own for name, own in ratios.items() if median(own) > FACTOR}
    return worse, [row.name for row in rows if row.is_new]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("head", nargs="?", default="HEAD")
    parser.add_argument("--bench", help="a regular expression for benchmarks' names")
    parser.add_argument("--quick", action="store_true", help="only EM and the default fit")
    args = parser.parse_args()

    def run(patterns, attempt):
        return measure(args.base, args.head, patterns, 1 if args.quick else 4 if attempt else 2)

    worse, new = regressions(run, args.bench or (QUICK if args.quick else "."))
    for name in new:
        print(f"New, since {args.base} cannot run it: {name}")
    if worse:
        lines = [f"  {name}: {', '.join(f'{x:.2f}' for x in own)}" for name, own in worse.items()]
        sys.exit("\n".join([f"Worse by the median of {ATTEMPTS} runs:", *lines]))
    print("No regression.")


if __name__ == "__main__":
    main()
