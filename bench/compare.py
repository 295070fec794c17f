"""Compare two commits with asv, and fail on a regression that repeats.

On a shared machine some of many benchmarks always look slower. A real regression shows up
again when the suspects are run by themselves, and noise does not.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

FACTOR = "1.15"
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
    def is_worse(self):
        return self.change == "+" or self.after == "failed"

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
    table = subprocess.check_output([*ASV, "compare", "--factor", FACTOR, base, head], text=True)
    return read_table(table, patterns) or sys.exit("asv measured nothing; see its output above.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("head", nargs="?", default="HEAD")
    parser.add_argument("--bench", help="a regular expression for benchmarks' names")
    parser.add_argument("--quick", action="store_true", help="only EM and the default fit")
    args = parser.parse_args()
    patterns, new = [args.bench or (QUICK if args.quick else ".")], []
    for attempt in range(ATTEMPTS):
        rounds = 1 if args.quick else 4 if attempt else 2
        rows = measure(args.base, args.head, patterns, rounds)
        new += [row.name for row in rows if row.is_new]
        worse = [row for row in rows if row.is_worse]
        if not worse:
            break
        patterns = [f"^{re.escape(row.name)}$" for row in worse]

    for name in new:
        print(f"New, since {args.base} cannot run it: {name}")
    if worse:
        lines = [f"  {row.name}: {row.before} to {row.after}" for row in worse]
        sys.exit("\n".join([f"Worse in all of {ATTEMPTS} runs:", *lines]))
    print("No regression.")


if __name__ == "__main__":
    main()
