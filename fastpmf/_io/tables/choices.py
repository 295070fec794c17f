"""Multiple choice: one column that lists options, as one yes/no column for each option."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base.errors import InputError
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Array, Name, object_array
from fastpmf._schema.schema import Schema, Spelling

NO, YES = "no", "yes"
# Where a column has several of these, the first parts its options and the others lie inside them.
_MARKS = ";|,"
_MOST_OPTIONS = 1000


def looks_like_choices(texts: Collection[str]) -> bool:
    """Return whether distinct texts are combinations of fewer options."""
    mark = _mark_of(texts)
    lists = [_options(text, mark) for text in texts]
    options = set[str]().union(*lists)
    # "Paris, France" has parts too, but a part is never both first and later.
    firsts = {each[0] for each in lists if each}
    return len(options) < len(lists) and any(firsts.intersection(each[1:]) for each in lists)


def split_choices(table: Table, names: Collection[Name]) -> Table:
    """Replace each of these columns by one for each option that it holds."""
    if names and not table.named:
        raise InputError("Options are named after their column, so give the file a header.")
    made: dict[Name, Column] = {}
    order = {name: [name] for name in table.names}
    for name in names:
        column = table.column(name)
        texts = _texts(column.labels[column.used()])
        mark = _mark_of(texts)
        spellings = {x.casefold(): x for text in reversed(texts) for x in _options(text, mark)}
        options = list(spellings.values())
        if len(options) > _MOST_OPTIONS:
            raise InputError(
                f"{name!r} has {len(options):,} options, which looks like free text. Leave it out."
            )
        # Codes sort as numbers.
        ranked = sorted(options, key=lambda text: text.zfill(9) if text.isdecimal() else text)
        own = {f"{name}: {option}": _ticks(column, (str(name), mark, option)) for option in ranked}
        if taken := [new for new in own if new in order]:
            raise InputError(f"{name!r} cannot be split, since {taken[0]!r} exists. Rename that.")
        made, order[name] = made | own, list(own)
    return _with_columns(table, made, [new for each in order.values() for new in each])


def with_choices(table: Table, schema: Schema) -> Table:
    """Add a model's yes/no columns to a table that has only the columns that they came from."""
    if not (choices := schema.choices) or not table.named:
        return table
    sources = {str(name): name for name in table.names}
    wanted = {n: c for n, c in choices.items() if n not in table.names and c[0] in sources}
    columns = {source: table.column(sources[source]) for source, _, _ in wanted.values()}
    made = {name: _ticks(columns[choice[0]], choice) for name, choice in wanted.items()}
    return _with_columns(table, made, [*table.names, *made])


def join_choices(answers: Mapping[tuple[str, ...], Array]) -> Array:
    """Write one column's cells, given each of its options' answers. With no yes, a cell is ""."""
    _, mark, _ = next(iter(answers))
    options = object_array(option for _, _, option in answers)
    rows = np.transpose([each == YES for each in answers.values()])
    return object_array(mark.join(options[row]) for row in rows)


def _with_columns(table: Table, made: Mapping[Name, Column], names: list[Name]) -> Table:
    def values(name: Name) -> Any:
        return made[name] if name in made else table.values(name)

    return replace(table, names=tuple(names), values=values)


def _ticks(column: Column, choice: tuple[str, ...]) -> Column:
    """Say which rows list an option. A row that lists none has not answered."""
    _, mark, option = choice
    lists = (_options(text.casefold(), mark) for text in _texts(column.labels))
    codes = [0, *(1 + (option.casefold() in each) if each else 0 for each in lists)]
    missing = column.spelling.missing if column.spelling else ()
    spelling = Spelling("text", (NO, YES), missing=missing, choice=choice)
    index = np.array(codes, np.uint32)[column.index]
    return Column(object_array([NO, YES]), index, spelling=spelling)


def _texts(labels: Any) -> list[str]:
    return [f"{x:.15g}" if isinstance(x, float) else str(x) for x in labels.tolist()]


def _mark_of(texts: Collection[str]) -> str:
    return next((mark for mark in _MARKS if any(mark in text for text in texts)), _MARKS[0])


def _options(text: str, mark: str) -> list[str]:
    return [option for part in text.split(mark) if (option := part.strip())]
