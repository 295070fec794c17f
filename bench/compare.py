"""Compare two commits with `asv continuous`, and fail on a regression that repeats.

On a shared machine some of many benchmarks always look slower. A real regression shows up
again when the suspects are run by themselves, and noise does not.
"""

import argparse
import re
import subprocess
import sys

FACTOR = "1.15"
ATTEMPTS = 4


def suspects(base, head, patterns, rounds):
    """Run the matching benchmarks on both commits, and name those that got worse or broke."""
    command = [sys.executable, "-m", "asv", "continuous", "--factor", FACTOR, "--interleave-rounds"]
    command += ["--attribute", f"rounds={rounds}", *(f"--bench={p}" for p in patterns), base, head]
    output = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            output.append(line)
    worse = re.findall(r"^\| [+!] .*\| (\S.*?) *\|$", "".join(output), re.MULTILINE)
    if process.returncode and not worse:
        sys.exit("asv failed; see its output above.")
    return worse


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("head", nargs="?", default="HEAD")
    parser.add_argument("--bench", default=".", help="a regular expression for benchmarks' names")
    args = parser.parse_args()
    patterns = [args.bench]
    for attempt in range(ATTEMPTS):
        worse = suspects(args.base, args.head, patterns, rounds=4 if attempt else 2)
        if not worse:
            print("No regression.")
            return
        patterns = [f"^{re.escape(name)}$" for name in worse]
    sys.exit(f"Worse in all of {ATTEMPTS} runs:\n" + "\n".join(worse))


if __name__ == "__main__":
    main()
