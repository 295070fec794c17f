"""Find the header rows, and name the columns."""

import re
from collections import Counter
from collections.abc import Collection

from fastpmf._base.errors import hint, listing
from fastpmf._io.files.text import MARKERS, is_numeral
from fastpmf._schema.labels import Name

# What survey tools put in the second row under a question that has no parts.
_PLACEHOLDERS = frozenset({"Response", "Open-Ended Response"})
_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")


def _kinds(row: list[str], body: list[list[str]]) -> Counter[str]:
    """Count the cells that belong in their columns, stand out, or are their only label."""
    kinds: Counter[str] = Counter()
    for cell, *column in zip(row, *body, strict=False):
        values = Counter(value.casefold() for value in column if value.casefold() not in MARKERS)
        if cell.casefold() in MARKERS or not values:
            continue
        if all(map(is_numeral, values)):
            kinds["native" if is_numeral(cell) else "text over numbers"] += 1
        elif cell.casefold() in values:
            kinds["native" if len(values) > 1 else "only label"] += 1
        elif values.total() >= 4 * len(values):
            kinds["foreign"] += 1
        else:
            kinds["unclear"] += 1
    return kinds


def looks_like_data(row: list[str], body: list[list[str]]) -> bool:
    """Return whether a row is like those under it."""
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
    counting = len(numbers) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    kinds = _kinds(row, body)
    alike = kinds["native"] + kinds["only label"]
    return (
        not counting
        and not kinds["text over numbers"]
        and alike > kinds["foreign"] + kinds["unclear"] / 2
    )


def is_surely_data(row: list[str], is_bare: bool) -> bool:
    """Return whether a row that looks like data cannot be names: numbers, with repeats.

    In a format that `is_bare`, and rarely has names, any numbers will do.
    """
    numbers = [cell for cell in row if cell.casefold() not in MARKERS]
    return all(map(is_numeral, numbers)) and (is_bare or len(set(numbers)) < len(numbers))


def looks_like_units(rows: list[list[str]]) -> bool:
    """Return whether the first row has text over columns of numbers, and no answer."""
    kinds = _kinds(rows[0], rows[1:]) if len(rows) > 5 else Counter()
    return kinds["text over numbers"] > 0 and set(kinds) <= {"text over numbers", "foreign"}


def fit_to_rows(top: list[str], rows: list[list[str]], width: int) -> tuple[list[str], int]:
    """Give a header the rows' width, where the two differ in a known way. Also say by how much."""
    whole = [row for row in rows if len(row) == width]
    # A separator at the end of every row but the header, or of the header alone, is harmless.
    if not any(top[width:]) and not any(any(row[len(top) :]) for row in whole):
        return (top + [""] * width)[:width], 0
    if len(whole) < max(len(rows), 2) or width == 1:
        return top, 0
    if len(top) > width:
        return top[:width], len(top) - width
    # R writes each row's name first, and no heading for it.
    has_row_names = len(top) == width - 1 and len({row[0] for row in rows}) == len(rows)
    return (["", *top], -1) if has_row_names else (top, 0)


def count_rows(
    top: list[str],
    below: list[list[str]],
    body: list[list[str]],
    given: int | None,
    known: Collection[str],
) -> int:
    """Count the header's rows. `below` holds the next two rows, which `body` starts with too."""
    if not below or given == 1:
        return 1
    if len(below) > 1 and _IMPORT_ID.match(below[1][0]):
        return 3  # Qualtrics: ids, questions, and a row of its own bookkeeping.
    if given is not None:
        return 2
    one, two = (
        sum(name in known for name in name_columns(top, sub)[0]) for sub in (None, below[0])
    )
    return 2 if (two > one if one != two else _is_second_header(top, below[0], body[1:])) else 1


def _is_second_header(top: list[str], row: list[str], body: list[list[str]]) -> bool:
    kinds = _kinds(row, body)
    strange = kinds["text over numbers"] + kinds["foreign"]
    counts = Counter(top)
    # A blank first name is usually an index column, not part of a question.
    parts = [
        cell
        for n, (name, cell) in enumerate(zip(top, row, strict=True))
        if (counts[name] > 1 if name else n)
    ]
    if _PLACEHOLDERS.intersection(row) and strange >= kinds["native"]:
        return bool(strange or any(parts))
    if any(parts):
        return strange + kinds["only label"] > 4 * kinds["native"] and (strange > 0 or all(parts))
    if kinds["native"] or strange < 2:
        return False
    wordy = sum(" " in cell for cell in row) > len(row) / 2
    return len(body) >= 5 and (
        wordy or (kinds["text over numbers"] >= 2 and len(set(row)) == len(row))
    )


def name_columns(
    top: list[str], sub: list[str] | None
) -> tuple[tuple[Name, ...], frozenset[Name], list[str]]:
    """Return distinct names, those made up for blanks, and what to tell the user."""
    notes, wanted, question = [], top, ""
    if sub is not None:
        notes.append("joined two header rows into the names" + hint("header"))
        wanted = []
        for name, part in zip(top, sub, strict=True):
            question = name or question
            pieces = [
                question if name or part else "",
                "" if name and part in _PLACEHOLDERS else part,
            ]
            wanted.append(": ".join(dict.fromkeys(filter(None, pieces))))
    names: dict[str, None] = {}
    taken, copies, unnamed, renamed = set(wanted), Counter[str](), set(), []
    for number, written in enumerate(wanted, 1):
        name = stem = written or f"column {number}"
        while name in names or (name != written and name in taken):
            copies[stem] += 1
            name = f"{stem} ({copies[stem] + 1})"
        names[name] = None
        if not written:
            unnamed.add(name)
        elif name != written:
            renamed.append(name)
    if renamed:
        notes.append(f"renamed repeated columns to {listing(renamed)}")
    return tuple(names), frozenset(unnamed), notes
