"""Run a script's measures, and print their figures as they come."""

import sys

from bench.suite import public
from bench.suite.workloads import hardware


def main(measures, names):
    """Run the named measures, or all of them."""
    known = {measure.__name__: measure for measure in measures}
    if unknown := set(names) - set(known):
        sys.exit(f"Unknown measures {sorted(unknown)}. Choose from {list(known)}.")
    print(hardware())
    for name in names or known:
        print(f"\n{name}: {known[name].__doc__}")
        try:
            for case, figure in known[name]():
                print(f"  {case:28}{figure}", flush=True)
        except public.AbsentError as error:
            print(f"  skipped: {error}")
