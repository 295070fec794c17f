"""Rewrite a message's advice for the command line, where arguments are flags."""

import re
import shlex
from argparse import Namespace
from collections.abc import Sequence

from fastpmf._cli.arguments import RULES

_READER_OPTION = re.compile(
    r"(see|ignored|turn off) the (\w+) option of read_csv(?: or Observations.from_table)?"
)
_ARGUMENT = re.compile(r"(?<=\s)(\w+)=(?:'(\w+)'|(None))")
# Where the word is the argument's name, and no adjective.
_DEPENDENT = re.compile(r"(?<![\w'-])dependent(?:=(?![\w'\[])|(?= names | needs | out\b|: |\.$))")
# Options of read_marginals, which its messages name with no value.
_OF_COUNTS = re.compile(r"(?<=\s)(noise|n_rows|count|drop|levels)=(?=\.(?:\s|$))")
# Advice on these is for the next fit, whichever command gives it.
_OF_A_FIT = "dependent", "variances", "shapes"
# The ways to say that a column is no answer.
_NOT_AN_ANSWER = {
    "pass dependent=[]": "add --dependent none",
    "in Design(weight=...)": "in --design-weight",
    "in Design(cluster=...)": "in --cluster",
}


def with_flags(message: str, args: Namespace) -> str:
    """Name this command's flags in place of the Python arguments that they stand for."""

    def flag(name: str, is_off: bool = False) -> str:
        return f"--{'no-' * (name in RULES or is_off)}{name.replace('_', '-')}"

    def reader_option(match: re.Match[str]) -> str:
        is_off = match[1] == "turn off"
        return f"{'add' if is_off else match[1]} {flag(match[2], is_off)}"

    def argument(match: re.Match[str]) -> str:
        is_flag = hasattr(args, match[1]) or match[1] in _OF_A_FIT
        return f"{flag(match[1])} {match[2] or 'none'}" if is_flag else match[0]

    for in_python, as_flag in _NOT_AN_ANSWER.items():
        message = message.replace(in_python, as_flag)
    message = _ARGUMENT.sub(argument, _READER_OPTION.sub(reader_option, message))
    message = _OF_COUNTS.sub(lambda match: flag(match[1].replace("count", "counts")), message)
    return _DEPENDENT.sub("--dependent", message)


def dependent_flag(groups: Sequence[Sequence[object]]) -> str:
    """Write groups as a shell takes them."""
    return shlex.join(["--dependent", *(",".join(map(str, group)) for group in groups)])
