"""Many selections of one table's rows: with the whole table's roles, and their own levels."""

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.encode import encode_table
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.roles import Role
from fastpmf._io.tables.tables import Table
from fastpmf._rows.blocks import Codes, Dense, best_layout
from fastpmf._schema.schema import Schema

# Labels in all, up to which each selection counts them all at once.
_MOST_LABELS = 2**10


class Subtables:
    """Encodes plain labels with little work. Selections that hold the same share their schema."""

    def __init__(self, table: Table) -> None:
        self._table, self._columns = table, [table.column(name) for name in table.names]
        sizes = np.array([len(column.labels) for column in self._columns], np.int64)
        roles = [(table.roles or {}).get(name) for name in table.names]
        self._is_plain = 0 < sizes.sum() <= _MOST_LABELS and all(role == Role() for role in roles)
        self._is_plain &= table.origin != "file" or all("" not in c.labels for c in self._columns)
        # Each column's gap and then its labels are numbered on from those of the column before.
        self._gaps = np.cumsum(sizes + 1) - sizes - 1
        self._n_numbers = int((sizes + 1).sum())
        self._known: dict[bytes, tuple[Schema, Codes]] = {}

    def take(self, rows: Ints) -> Encoded | Table:
        """Select rows. They come encoded, unless a column is more than a label."""
        if not self._is_plain:
            return self._table.take(rows)
        cells = np.array([column.index[rows] for column in self._columns], np.int64)
        cells += self._gaps[:, None]
        used = np.bincount(cells.ravel(), minlength=self._n_numbers) > 0
        used[self._gaps] = False
        if (key := used.tobytes()) not in self._known:
            codes = np.concatenate([np.cumsum(own) for own in np.split(used, self._gaps[1:])])
            schema = encode_table(self._table.take(rows), ColumnOptions(), None).schema
            self._known[key] = schema, codes.astype(np.uint16)
        schema, codes = self._known[key]
        return Encoded(schema, best_layout(Dense(schema.offsets, codes[cells])))
