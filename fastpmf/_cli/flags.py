"""Rewrite a message's advice for the command line, where arguments are flags."""

import re
from argparse import Namespace

from fastpmf._cli.arguments import RULES

_READER_OPTION = re.compile(
    r"(see|turn off) the (\w+) option of read_csv(?: or Observations.from_table)?"
)
_ARGUMENT = re.compile(r"(?<= )(\w+)=(?:'(\w+)'|(None))")


def with_flags(message: str, args: Namespace) -> str:
    """Name this command's flags in place of the Python arguments that they stand for."""

    def flag(name: str) -> str:
        return f"--{'no-' * (name in RULES)}{name.replace('_', '-')}"

    def reader_option(match: re.Match[str]) -> str:
        return f"{'see' if match[1] == 'see' else 'add'} {flag(match[2])}"

    def argument(match: re.Match[str]) -> str:
        return f"{flag(match[1])} {match[2] or 'none'}" if hasattr(args, match[1]) else match[0]

    return _ARGUMENT.sub(argument, _READER_OPTION.sub(reader_option, message))
