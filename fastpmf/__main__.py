"""Run the command line as `python -m fastpmf`."""

import sys

from fastpmf._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
