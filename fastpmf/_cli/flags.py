"""Write the options in a message as flags."""

import shlex
from argparse import Namespace
from collections.abc import Sequence

from fastpmf._base.errors import Message, Option, message_of
from fastpmf._cli.arguments import RULES

# Advice on these is for the next fit, whichever command gives it.
_OF_A_FIT = "dependent", "variances", "shapes"


def with_flags(said: BaseException | str, args: Namespace) -> str:
    """Name this command's flags in place of the options that an error or a note carries."""
    message = message_of(said)
    pieces = message.pieces if isinstance(message, Message) else [message]
    return "".join(_flag(x, args) if isinstance(x, Option) else x for x in pieces)


def _flag(option: Option, args: Namespace) -> str:
    words, name, value = option
    flag = f"--{'no-' * (name in RULES or value is False)}{name.replace('_', '-')}"
    if value is None:
        return flag
    if value is False:
        return f"add {flag}"
    return f"{flag} {value}" if hasattr(args, name) or name in _OF_A_FIT else words


def dependent_flag(groups: Sequence[Sequence[object]]) -> str:
    """Write groups as a shell takes them."""
    return shlex.join(["--dependent", *(",".join(map(str, group)) for group in groups)])
