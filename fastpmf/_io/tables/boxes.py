"""Tick boxes, in which a blank is an answer, unless the person never saw them."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from itertools import chain, groupby, takewhile

import numpy as np

from fastpmf._base.checks import Mask
from fastpmf._io.tables.columns import Column, from_distinct
from fastpmf._io.tables.tables import Origin, Table
from fastpmf._schema.labels import Label, Name, is_number
from fastpmf._schema.schema import BLANK, Schema
from fastpmf._schema.tally import Tallies, Tally

_DENIALS = frozenset({"no", "n", "false", "none", "off", "unchecked", "not selected"})
_MARKS = frozenset({"x", "checked", "selected", "\u2713", "\u2714"})
# A frame says that its gaps are gaps, so it takes this many ticks to show otherwise.
_FEWEST_IN_A_FRAME = 10
# Whoever ticks none of a run of boxes, and answers none of at least so many later questions, has
# left. Few answer "Other (specify)", so a question is one that this share of the rows answer.
_LATER_QUESTIONS, _ANSWERING_SHARE = 5, 0.25


def find_boxes(table: Tallies, origin: Origin) -> list[list[Name]]:
    """List the runs of neighbouring columns that have one label, which is a tick, and blanks."""
    ticks: dict[Name, Tally] = {}
    names, is_box = list(table), [False]
    for name, tally in table.items():
        is_box.append(False)
        # An array is no form, and so its gaps are gaps.
        is_exact = origin != "file" and (tally.categorical or not isinstance(name, str))
        if tally.n_distinct > 2 or is_exact:
            continue
        # A file's other gaps were written as such.
        has_blanks = BLANK in tally.labels.tolist() or (
            origin == "frame" and tally.n_cells < tally.n_rows
        )
        if has_blanks and (rest := tally.without([BLANK])).n_distinct == 1:
            ticks[name] = rest
            is_box[-1] = _is_a_tick(rest.labels.tolist()[0], name, is_box[-2])
    pairs = groupby(zip(names, is_box[1:], strict=True), lambda pair: pair[1])
    runs = [[name for name, _ in run] for are_boxes, run in pairs if are_boxes]
    if origin != "file":
        runs = [run for run in runs if _stands_out({name: ticks[name] for name in run})]
    # A column that is filled in wherever its form is, only happens to hold one value.
    sizes = [_form(run, table)[1] for run in runs]
    runs = [[n for n in run if ticks[n].n_cells != x] for run, x in zip(runs, sizes, strict=True)]
    return list(filter(None, runs))


def _is_a_tick(label: Label, name: Name, follows_a_box: bool) -> bool:
    """Zero and "no" are no ticks, unless the box is named so, or is the "None" that ends a list."""
    text = str(label).casefold()
    if text not in _DENIALS:
        return isinstance(label, str | bool) or (is_number(label) and label != 0)
    is_its_name = re.search(rf"(^|[:\[(-] ?){text}[])]?$", str(name).casefold()) is not None
    return (is_its_name and len(text) > 1) or (text == "none" and follows_a_box)


def _stands_out(run: dict[Name, Tally]) -> bool:
    is_marked = any(str(tally.labels[0]).casefold() in _MARKS for tally in run.values())
    n_most = max(tally.n_cells for tally in run.values())
    return (len(run) > 1 or is_marked) and n_most >= _FEWEST_IN_A_FRAME


def _form(run: list[Name], table: Tallies) -> tuple[list[Name], int]:
    """Find the columns around a run that are blank together, and in how many rows they are not.

    Those that only follow a box may be asked of whoever ticks it, unless they share its name.
    """
    names = list(table)
    before, after = names[: names.index(run[0])][::-1], names[names.index(run[-1]) + 1 :]
    stem = str(run[0]).rstrip("0123456789")
    nearest = [name for name in after[:1] if stem and str(name).startswith(stem)] + before[:1]
    size = _n_filled(table[nearest[0]]) if nearest else 0
    sides = (takewhile(lambda name: _n_filled(table[name]) == size, x) for x in (before, after))
    form, n_most = list(chain(*sides)), max(_n_filled(table[name]) for name in run)
    return (form, size) if len(form) > 1 and n_most <= size < table[run[0]].n_rows else ([], 0)


def _n_filled(tally: Tally) -> int:
    return (tally.without([BLANK]) if tally.n_distinct <= 2 else tally).n_cells


def signs_of_staying(
    runs: list[list[Name]], table: Tallies, kept: Collection[Name]
) -> dict[Name, tuple[str, ...]]:
    """Give each box the `kept` columns that are all blank for someone who never saw it."""
    boxes = {name for run in runs for name in run}
    found: dict[Name, tuple[str, ...]] = {}
    names = [name for name in table if name in kept or name in boxes]
    # A column with no gaps may have been filled in for everyone, by the survey itself.
    shares = {name: _n_filled(table[name]) / table[name].n_rows for name in names}
    partial = [name for name in names if shares[name] < 1]
    questions = {name for name in partial if name not in boxes and shares[name] >= _ANSWERING_SHARE}
    for run in runs:
        signs = [name for name in _form(run, table)[0] if name in kept]
        later = partial[partial.index(run[-1]) + 1 :]
        if not signs and len(questions.intersection(later)) >= _LATER_QUESTIONS:
            signs = later
        elif not signs and len(questions) > 1 and partial == names:
            signs = [name for name in names if name not in run]
        texts = tuple(str(name) for name in (*run, *signs) if name in kept)
        found |= dict.fromkeys(run, texts if signs else ())
    return found


def with_blanks(column: Column, blanks: Mask) -> Column:
    """Give the blank rows a label of their own."""
    labels, spelling = column.labels.tolist(), column.spelling
    box = from_distinct([*labels, BLANK], np.where(blanks, len(labels), column.index - np.int64(1)))
    if spelling is None:
        return box
    written = dict(zip(labels, spelling.texts, strict=False))
    texts = tuple(written.get(label, str(label)) for label in box.labels.tolist())
    return replace(box, spelling=replace(spelling, texts=texts))


def with_boxes(table: Table, schema: Schema) -> Table:
    """Read a model's tick boxes: a frame's gaps as blanks, and as gaps those that nobody saw."""
    if not schema.boxes:
        return table
    by_text = {str(name): name for name in table.names}

    @cache
    def has_left(signs: tuple[str, ...]) -> Mask:
        # An absent column shows nothing.
        blank = np.full(table.n_rows, bool(signs) and all(text in by_text for text in signs))
        for text in signs:
            if not blank.any():
                break
            blank &= table.column(by_text[text]).without([BLANK]).index == 0
        return blank

    def read(name: Name) -> Column:
        column = table.column(name)
        if table.origin == "frame" and BLANK not in column.labels.tolist():
            column = with_blanks(column, column.index == 0)
        return replace(column, index=column.index * ~has_left(schema.boxes[name]))

    return table.with_columns({name: read(name) for name in schema.boxes if name in table.names})
