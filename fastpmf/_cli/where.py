"""Read --where, as a file's rows or as a model's event."""

import csv
import math
from argparse import Namespace
from collections.abc import Sequence
from datetime import date
from itertools import compress

from fastpmf._base.errors import InputError, suggestion
from fastpmf._cli import names
from fastpmf._io.files.reader import naming
from fastpmf._io.files.text import clean, read_number
from fastpmf._io.tables.columns import Column
from fastpmf._schema.dates import from_iso
from fastpmf._schema.design import Condition, Where
from fastpmf._schema.labels import Label, Name, is_number
from fastpmf._schema.schema import Schema, Spelling, Variable


def read(args: Namespace) -> Where | None:
    """Find the labels and the spans of numbers that --where names, among those of a file."""
    if not args.where:
        return None
    entries = _entries("--where", args.where, args.column_names())
    wanted = [name for name, _ in entries]
    with naming(args.opened().source.name):
        table = args.opened().table(plain=wanted)
        table.require(wanted, "--where")
        return Where(tuple(_condition(name, text, table.column(name)) for name, text in entries))


def event(flag: str, texts: Sequence[str] | None, schema: Schema) -> dict[Name, list[Label]] | None:
    """Find the labels and the ranges that a flag names, among those of a model."""
    if not texts:
        return None
    found = {}
    for name, text in _entries(flag, texts, schema.names):
        variable = schema[name]
        if name in found:
            raise InputError(f"{flag} names {name!r} twice. List all its values after one equals.")
        labels = variable.labels if variable.edges is None else ()
        known = _known(labels, [True] * len(labels), variable.spelling)
        found[name] = [_allowed(flag, value, variable, known) for value in _values(text, known)]
    return found


def _allowed(flag: str, value: str, variable: Variable, known: dict[str, Label]) -> Label:
    """Read a label, or a range of numbers, of dates or of ordered labels."""

    def label_of(text: str) -> Label:
        if (label := _find(text, known)) is not None:
            return label
        if variable.numeric or variable.edges is not None or isinstance(variable.labels[0], date):
            number = read_number(text)[0]
            label = from_iso(text) if number is None else number
        if label is None or isinstance(label, str):
            raise _no_value(flag, text, variable.name, known)
        return label

    if value.count("..") == 1 and _find(value, known) is None:
        return slice(*(label_of(end.strip()) if end else None for end in value.split("..")))
    return label_of(value)


def _entries(flag: str, texts: Sequence[str], known: Sequence[Name]) -> list[tuple[Name, str]]:
    entries = []
    for text in texts:
        if "=" not in text:
            raise InputError(f"{flag} takes COLUMN=VALUE, as in region=North,East, not {text!r}.")
        found, values = names.split_at_equals(text, known)
        entries += [(name, values) for name in found]
    return entries


def _condition(name: Name, text: str, column: Column) -> Condition:
    known = _known(column.labels.tolist(), column.used().tolist(), column.spelling)
    wanted, spans = [], []
    for value in _values(text, known):
        if (label := _find(value, known)) is not None:
            wanted.append(label)
        elif (span := _span(value)) and all(map(is_number, known.values())):
            spans.append(span)
        else:
            raise _no_value("--where", value, name, known)
    return Condition(name, tuple(wanted), tuple(spans))


def _known(
    labels: Sequence[Label], used: Sequence[bool], spelling: Spelling | None
) -> dict[str, Label]:
    """Map each way to write a used label to that label."""
    spelt = spelling.texts if spelling else ()
    known = {str(label): label for label in compress(labels, used)}
    known |= {
        each: label for each, label in zip(spelt, labels, strict=False) if str(label) in known
    }
    # A codebook's other spelling will do too.
    for code, label in spelling.codebook if spelling else ():
        if label in known or str(code) in known:
            known = dict.fromkeys((str(code), label), known.get(label, code)) | known
    return known


def _values(text: str, known: dict[str, Label]) -> list[str]:
    """Split a list at its commas. A whole label always wins over a list."""
    text = clean(text).replace("\n", " ")
    return [text] if text in known or not text else list(map(clean, next(csv.reader([text]))))


def _no_value(flag: str, value: str, name: Name, known: dict[str, Label]) -> InputError:
    advice = suggestion(value, known) if known else "Give a number or a date, or LOW..HIGH."
    return InputError(f"{flag} names {value!r}, which is no value of {name!r}. {advice}")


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
