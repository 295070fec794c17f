"""Read --where."""

import csv
import math
from argparse import Namespace

from fastpmf._base.errors import InputError, suggestion
from fastpmf._cli import names
from fastpmf._io.files.reader import naming
from fastpmf._io.files.text import clean, read_number
from fastpmf._io.tables.columns import Column
from fastpmf._schema.design import Condition, Where
from fastpmf._schema.labels import Label, Name, is_number


def read(args: Namespace) -> Where | None:
    """Find the labels and the spans of numbers that --where names, among those of a file."""
    if not (entries := _entries(args)):
        return None
    wanted = [name for name, _ in entries]
    with naming(args.opened().source.name):
        table = args.opened().table(plain=wanted)
        table.require(wanted, "--where")
        return Where(tuple(_condition(name, text, table.column(name)) for name, text in entries))


def _entries(args: Namespace) -> list[tuple[Name, str]]:
    entries = []
    for text in args.where or ():
        if "=" not in text:
            raise InputError(f"--where takes COLUMN=VALUE, as in region=North,East, not {text!r}.")
        found, values = names.split_at_equals(text, args)
        entries += [(name, values) for name in found]
    return entries


def _condition(name: Name, text: str, column: Column) -> Condition:
    labels = column.labels.tolist()
    spelt = column.spelling.texts if column.spelling else ()
    known = {str(label): label for label, used in zip(labels, column.used(), strict=True) if used}
    known |= {
        each: label for each, label in zip(spelt, labels, strict=False) if str(label) in known
    }
    # A codebook's other spelling will do too.
    for code, label in column.spelling.codebook if column.spelling else ():
        if label in known or str(code) in known:
            known = dict.fromkeys((str(code), label), known.get(label, code)) | known
    # A whole label always wins over a list.
    text = clean(text).replace("\n", " ")
    values = [text] if text in known or not text else list(map(clean, next(csv.reader([text]))))
    wanted, spans = [], []
    for value in values:
        if (label := _find(value, known)) is not None:
            wanted.append(label)
        elif (span := _span(value)) and all(map(is_number, known.values())):
            spans.append(span)
        else:
            raise InputError(
                f"--where names {value!r}, which is no value of {name!r}. "
                f"{suggestion(value, known)}"
            )
    return Condition(name, tuple(wanted), tuple(spans))


def _find(value: str, known: dict[str, Label]) -> Label:
    """Find a label by its text, by the number that it is, or else by its text in any case."""
    number = read_number(value)[0]
    equal = (label for label in known.values() if is_number(label) and label == number)
    folded = (label for text, label in known.items() if text.casefold() == value.casefold())
    return known[value] if value in known else next(equal, next(folded, None))


def _span(value: str) -> tuple[float, float] | None:
    """Read LOW..HIGH, of which either may be left out."""
    if value.count("..") != 1:
        return None
    low, high = (
        read_number(end)[0] if end else limit
        for end, limit in zip(value.split(".."), (-math.inf, math.inf), strict=True)
    )
    return None if low is None or high is None else (float(low), float(high))
