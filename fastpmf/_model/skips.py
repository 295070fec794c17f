"""Leave the gaps that a skip pattern explains, such as the amount of a loan that nobody took."""

from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._base.errors import listing, option, warn
from fastpmf._rows.blocks import Block
from fastpmf._schema.labels import Array, Label, Name
from fastpmf._schema.schema import Schema

_MOST_NAMED = 3


class Skip(NamedTuple):
    """In training, `column` was never answered in the many rows whose `question` had `answer`."""

    column: Name
    question: Name
    answer: Label


class SkippedGaps:
    """Takes the skipped gaps out of those to fill, table by table, and then names them once."""

    def __init__(self, schema: Schema, skips: tuple[Skip, ...]) -> None:
        self._schema, self._skips = schema, skips
        self._left: dict[Name, Skip] = {}

    def leave(self, block: Block, gaps: dict[Name, Ints], labels: dict[Name, Array]) -> None:
        """Take them out of `gaps` and of the `labels` for those, in place."""
        # An answer that is filled in counts too, or the row would contradict itself.
        for filled in (), gaps:
            for skip in self._skips:
                if skip.column not in gaps:
                    continue
                question, rows = self._schema[skip.question], gaps[skip.column]
                levels = block.column(self._schema.index(skip.question)) - np.int64(1)
                if skip.question in filled:
                    levels[gaps[skip.question]] = question.positions(labels[skip.question])
                if (is_asked := levels[rows] != question.position(skip.answer)).all():
                    continue
                self._left.setdefault(skip.column, skip)
                gaps[skip.column] = rows[is_asked]
                labels[skip.column] = labels[skip.column][is_asked]
                if not is_asked.any():
                    del gaps[skip.column], labels[skip.column]

    def report(self) -> None:
        """Warn of the gaps that were left."""
        if not self._left:
            return
        places: dict[str, dict[Name, None]] = {}
        for column, question, answer in self._left.values():
            where = f"where {listing([question])} is {listing([answer])}"
            # The options of a multiple choice go by their column.
            places.setdefault(where, {})[self._schema.choices.get(column, [column])[0]] = None
        found = [f"{listing(columns)} {where}" for where, columns in places.items()]
        found[_MOST_NAMED:] = ["and more"] * (len(found) > _MOST_NAMED)
        warn(
            f"Left as gaps, since training never had an answer there: {'; '.join(found)}. To fill "
            "them anyway, name them in " + option("columns") + "."
        )
