"""Run one command, and end cleanly whatever happens."""

import os
import sys
import warnings
from collections.abc import Sequence

from fastpmf._base.errors import FastPMFError, FastPMFWarning
from fastpmf._cli.arguments import build_parser, with_flags

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return the exit status."""
    args = build_parser().parse_args(argv)
    args.words = sys.argv[1:] if argv is None else argv
    try:
        # Only now, so that --help and a mistyped option do not wait for Numba.
        from fastpmf._cli import commands, input_output, overwrites

        input_output.check_outputs(args)
        overwrites.check(args)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FastPMFWarning)
            getattr(commands, args.command)(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except FastPMFError as error:
        return _fail(with_flags(error, args))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        problem = error.strerror or error
        return _fail(f"{where}{problem}. Check the path, its permissions and the disk.")
    except MemoryError:
        return _fail("out of memory. Use fewer rows, columns or classes.")
    for message in dict.fromkeys(with_flags(warning.message, args) for warning in caught):
        _say("warning", message)
    return 0


def _fail(message: str) -> int:
    _say("error", message)
    return 1


def _say(kind: str, message: str) -> None:
    line = "".join(character if character.isprintable() else " " for character in message)
    sys.stderr.write(f"fastpmf: {kind}: {line}\n")
