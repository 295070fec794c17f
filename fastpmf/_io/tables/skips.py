"""Skipped questions: a yes/no variable for each column in which a gap means "not asked"."""

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.errors import InputError
from fastpmf._io.tables.choices import NO, YES
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.tables import Table
from fastpmf._rows.blocks import Block, Codes, best_layout
from fastpmf._schema.schema import Schema, Variable

# The dense codes of the two levels.
NOT_ASKED, ASKED = 1, 2


def with_asked(schema: Schema, rules: ColumnOptions) -> Schema:
    """Add "NAME: asked" for each column that is skipped, now or in an earlier model."""
    Table(schema.columns, 0, list).require(rules.skipped, "skipped")
    earlier = rules.binning.earlier
    names = {*rules.skipped, *(earlier.skipped if earlier else ())}
    made = [
        Variable(f"{name}: asked", (NO, YES), declared=True, asked_of=name)
        for name in schema.names
        if name in names
    ]
    for variable in made:
        if variable.name in schema.columns:
            raise InputError(
                f"{variable.asked_of!r} cannot be skipped, since {variable.name!r} exists. "
                "Rename that."
            )
        if variable.asked_of in schema.choices:
            raise InputError(
                f"{variable.asked_of!r} cannot be skipped, since it is one option of a multiple "
                "choice. Add a column that says who was asked."
            )
    return Schema((*schema, *made), schema.columns) if made else schema


def mark_asked(block: Block, schema: Schema) -> Block:
    """Fill in who was asked, in new training rows, where every answer has a code."""
    if not schema.skipped:
        return block
    dense = block.dense()
    for name, asked in schema.skipped.items():
        dense.codes[schema.index(asked)] = asked_codes(dense.codes[schema.index(name)] > 0)
    return best_layout(dense)


def asked_codes(is_answered: NDArray[np.bool_]) -> Codes:
    """Return the dense codes of a yes/no variable."""
    return np.where(is_answered, ASKED, NOT_ASKED).astype(np.uint16)


def hide_unasked(codes: Codes, schema: Schema) -> None:
    """Make gaps in drawn rows, where they say that a question was not asked."""
    for name, asked in schema.skipped.items():
        codes[schema.index(name), codes[schema.index(asked)] == NOT_ASKED] = 0
