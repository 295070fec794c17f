"""Multiple choice: one column that lists options, as one yes/no column for each option."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np

from fastpmf._base.checks import Mask
from fastpmf._base.errors import InputError
from fastpmf._io.tables.columns import Column, as_column
from fastpmf._io.tables.tables import Table
from fastpmf._schema.identifiers import LEAST_CELLS
from fastpmf._schema.labels import Array, Name, object_array
from fastpmf._schema.privacy import typed_answers
from fastpmf._schema.schema import Schema, Spelling, Variable
from fastpmf._schema.tally import Case, Tallies, Tally

NO, YES = "no", "yes"
# Where a column has several of these, the first parts its options and the others lie inside them.
_MARKS = ";|,"
_MOST_OPTIONS = 1000
# So many of a column's commonest texts show whether fewer than so many options recur in them, with
# at most this share of mentions that do not.
_TEXTS_TRIED, _MOST_RECURRING, _TYPED_SHARE = 500, 100, 0.2


def recurring_options(case: Case) -> tuple[str, list[str]] | None:
    """Find the mark and the options, if a column's texts combine the same few."""
    tally = case.tally
    # Options are named after their column.
    if (
        tally.labels.dtype != object
        or tally.n_cells < LEAST_CELLS
        or not isinstance(case.name, str)
    ):
        return None
    commonest = np.argsort(-tally.counts, kind="stable")[:_TEXTS_TRIED]
    texts = tally.labels[commonest].tolist()
    if set(map(type, texts)) != {str} or (mark := _mark_of(texts)) not in "".join(texts):
        return None
    lists = [_options(text.casefold(), mark) for text in texts]
    mentions = _mentions(lists, tally.counts[commonest])
    options = {option for option, count in mentions.items() if count > 1}
    # "Paris, France" has parts too, but always two, of which none is both first and later.
    firsts = {each[0] for each in lists if each}
    anywhere = options & firsts & {option for each in lists for option in each[1:]}
    is_few = len(options) < min(len(lists), _MOST_RECURRING) and len(options) <= 3 * len(anywhere)
    is_listed = len(set(map(len, lists))) > 1 and all(len(set(x)) == len(x) for x in lists)
    is_typed = len(mentions) - len(options) > _TYPED_SHARE * mentions.total()
    is_taken = any(str(name).startswith(f"{case.name}: ") for name in case.table)
    return all_options(case) if is_few and is_listed and not (is_typed or is_taken) else None


def all_options(case: Case, mark: str | None = None) -> tuple[str, list[str]]:
    """Find a multiple choice's mark, and its options but for those that one person typed."""
    texts = _texts(case.tally.labels)
    mark = mark or _mark_of(texts)
    lists = [_options(text, mark) for text in texts]
    people = _mentions([[x.casefold() for x in each] for each in lists], case.tally.people)
    options = _distinct(list(chain.from_iterable(lists)))
    counts = np.array([people[option.casefold()] for option in options])
    tally = Tally.of_counts(object_array(options), counts, case.tally.n_rows)
    typed = set(typed_answers(replace(case, tally=tally)))
    _check_count(case.name, len(options) - len(typed))
    return mark, [option for option in options if option not in typed]


def _mentions(lists: list[list[str]], counts: Array) -> Counter[str]:
    found: Counter[str] = Counter()
    for options, count in zip(lists, counts.tolist(), strict=True):
        found.update(dict.fromkeys(options, count))
    return found


def option_variables(
    name: Name, mark: str, options: list[str], like: Spelling | None
) -> list[Variable]:
    """Make one yes/no variable for each option."""
    spellings = {option: _spelling(like, (str(name), mark, option)) for option in options}
    return [Variable(f"{name}: {x}", (NO, YES), spelling=spellings[x]) for x in options]


class Answers:
    """A multiple choice's column, beside the options that a model has for it."""

    def __init__(self, name: Name, column: Column, schema: Schema) -> None:
        self.name, self.options, self._column = name, schema.options_of(name), column
        self.mark = schema.choices[self.options[0]][1]
        # The columns also name the options that were left out of the model.
        self._known = {option.casefold() for option in _named_after(name, schema.columns)}
        self._lists = [_options(text, self.mark) for text in _texts(column.labels)]

    def known(self) -> Column:
        """Return the column, with a gap where none of a cell's options is known."""
        is_kept = [not self._known.isdisjoint(map(str.casefold, each)) for each in self._lists]
        return self._column.without(self._column.labels[~np.array(is_kept, bool)].tolist())

    def unseen(self) -> list[str]:
        """List the options that some row has, and training had not."""
        listed = chain.from_iterable(compress(self._lists, self._column.used()))
        return _distinct([option for option in listed if option.casefold() not in self._known])

    def has_unseen(self) -> Mask:
        """Mark the rows that have such an option."""
        found = [not self._known.issuperset(map(str.casefold, each)) for each in self._lists]
        return np.array([False, *found])[self._column.index]

    def new_options(self) -> list[str]:
        """List the unseen options, but for typed ones, and several with another mark."""
        tally = self._column.tally()
        shared = all_options(Case(self.name, tally, Tallies(), ()), self.mark)[1]
        found = [
            option
            for option in self.unseen()
            if option in shared and _mark_of([option, self.mark]) == self.mark
            if all(self._known.isdisjoint(_options(option.casefold(), mark)) for mark in _MARKS)
        ]
        if found:
            _check_count(self.name, len(self.options) + len(found))
        return found


def answers_in(table: Table, schema: Schema) -> list[Answers]:
    """List the columns of a table that a model splits into options."""
    if not (schema.choices and table.named):
        return []
    sources = {source for source, _, _ in schema.choices.values()}
    return [Answers(n, table.column(n), schema) for n in table.names if str(n) in sources]


def with_choices(table: Table, schema: Schema, found: list[Answers] | None = None) -> Table:
    """Add a model's yes/no columns to a table. Its `answers_in` may have been `found` already."""
    made: dict[Name, Column] = {}
    for answers in found or answers_in(table, schema):
        if wanted := [name for name in answers.options if name not in table.names]:
            column = answers.known()
            made |= {name: _ticks(column, schema.choices[name]) for name in wanted}
    return table.with_columns(made) if made else table


def rejoined(table: Table, schema: Schema) -> Table:
    """Join a multiple choice again, where it was split into other options than a model has."""
    marks = {source: mark for source, mark, _ in schema.choices.values()}
    for source, mark in marks.items():
        theirs = _named_after(source, table.names)
        if source in table.names or theirs.keys() == _named_after(source, schema.columns).keys():
            continue
        columns = {option: table.column(name) for option, name in theirs.items()}
        if split := {x: c for x, c in columns.items() if c.spelling and c.spelling.choice}:
            cells = join_choices({(source, mark, x): c.values() for x, c in split.items()})
            table = table.without({theirs[option] for option in split})
            table = table.with_columns({source: as_column(cells, source)})
    return table


def with_new_options(schema: Schema, table: Table) -> Schema:
    """Give a model's multiple choices the options that only this table has, after their own."""
    for answers in answers_in(table, schema):
        last = schema[answers.options[-1]]
        new = option_variables(answers.name, answers.mark, answers.new_options(), last.spelling)
        variables, columns = list(schema), list(schema.columns)
        place, column_place = schema.index(last.name) + 1, columns.index(last.name) + 1
        variables[place:place], columns[column_place:column_place] = new, [v.name for v in new]
        schema = Schema(variables, columns)
    return schema


def join_choices(answers: Mapping[tuple[str, ...], Array]) -> Array:
    """Write one column's cells, given each of its options' answers. With no yes, a cell is ""."""
    _, mark, _ = next(iter(answers))
    options = object_array(option for _, _, option in answers)
    rows = np.transpose([each == YES for each in answers.values()])
    return object_array(mark.join(options[row]) for row in rows)


def _ticks(column: Column, choice: tuple[str, ...]) -> Column:
    """Say which rows list an option. A row that lists none has not answered."""
    _, mark, option = choice
    lists = (_options(text.casefold(), mark) for text in _texts(column.labels))
    codes = [0, *(1 + (option.casefold() in each) if each else 0 for each in lists)]
    index = np.array(codes, np.uint32)[column.index]
    return Column(object_array([NO, YES]), index, spelling=_spelling(column.spelling, choice))


def _spelling(like: Spelling | None, choice: tuple[str, ...]) -> Spelling:
    return Spelling("text", (NO, YES), missing=like.missing if like else (), choice=choice)


def _named_after(source: Name, names: Collection[Name]) -> dict[str, Name]:
    """Find the names of the form "source: option", by their options."""
    prefix = f"{source}: "
    return {str(name).removeprefix(prefix): name for name in names if str(name).startswith(prefix)}


def _distinct(options: list[str]) -> list[str]:
    """Sort options, each in its first spelling. Codes sort as numbers."""
    spellings = {option.casefold(): option for option in reversed(options)}
    return sorted(spellings.values(), key=lambda text: text.zfill(9) if text.isdecimal() else text)


def _check_count(name: Name, n_options: int) -> None:
    if n_options > _MOST_OPTIONS:
        raise InputError(
            f"{name!r} has {n_options:,} options, which looks like free text. Leave it out."
        )


def _texts(labels: Any) -> list[str]:
    return [f"{x:.15g}" if isinstance(x, float) else str(x) for x in labels.tolist()]


def _mark_of(texts: Collection[str]) -> str:
    return next((mark for mark in _MARKS if any(mark in text for text in texts)), _MARKS[0])


def _options(text: str, mark: str) -> list[str]:
    return [option for part in text.split(mark) if (option := part.strip())]
