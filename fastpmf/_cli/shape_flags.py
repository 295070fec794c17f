"""Read the flags --shapes and --bins."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from fastpmf._base.errors import InputError


def shape_options(args: Namespace, name_of: Callable[[str], Any]) -> dict[str, Any]:
    """Return them as arguments of `fit`. `name_of` reads a column's name."""
    return {
        "shapes": _one_or_by_name("--shapes", args.shapes, name_of, str),
        "bins": _one_or_by_name("--bins", args.bins, name_of, _count_or_edges),
    }


def _one_or_by_name(
    flag: str, texts: list[str] | None, name_of: Callable[[str], Any], read: Callable[[str], Any]
) -> Any:
    if texts is None or texts == ["auto"]:
        return "auto"
    if len(texts) == 1 and "=" not in texts[0]:
        return read(texts[0])
    if not all("=" in text for text in texts):
        raise InputError(f"{flag} takes one value for all columns, or COLUMN=VALUE for each.")
    entries = (text.rsplit("=", 1) for text in texts)
    return {name_of(name): read(value) for name, value in entries}


def _count_or_edges(text: str) -> int | list[float]:
    try:
        return [float(edge) for edge in text.rstrip(",").split(",")] if "," in text else int(text)
    except ValueError:
        raise InputError(
            f"--bins cannot be {text!r}. Give a whole number of bins, or edges with commas, as in "
            "age=18,65. One edge ends in a comma."
        ) from None
