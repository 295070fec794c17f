"""Match rows to a model's schema: columns by name, and values by label."""

import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints, check_choice
from fastpmf._base.errors import InputError, InputTypeError, listing, warn
from fastpmf._io.files.reader import naming, open_table
from fastpmf._io.streams.parts import is_dask, is_in_parts, is_streamed, query_parts
from fastpmf._io.tables.boxes import with_boxes
from fastpmf._io.tables.choices import answers_in, rejoined, with_choices
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.encode import as_variables, encode
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import as_rows
from fastpmf._io.tables.skips import asked_codes
from fastpmf._io.tables.tables import Table, as_table, from_columns, is_one_row, is_path
from fastpmf._rows.blocks import (
    SPARSE_SHARE,
    Block,
    Codes,
    Sparse,
    concatenate,
    occurring,
    without_variable,
)
from fastpmf._schema.labels import Label, Name, is_number, object_array, plain
from fastpmf._schema.schema import Schema, Variable

_PLAIN = frozenset((str, int, float, bool, type(None)))
UNKNOWN = "warn", "ignore", "error", "rare"
# Unseen labels of one variable that are remembered for the message, so that memory stays bounded.
_MOST_STRAYS = 1000


class Aligner:
    """Encodes tables under `schema`, with gaps for `skip`, and gathers their unseen labels.

    With `rare_logs`, which holds a logarithm for each variable, `penalties` sums them over each row
    of the last table, for its cells that are unseen or far. With `all_values`, every binned number
    keeps its value, however far.
    """

    def __init__(
        self,
        schema: Schema,
        unknown: str,
        skip: Collection[Name] = (),
        rare_logs: Floats | None = None,
        all_values: bool = False,
    ) -> None:
        self._all_values = all_values
        self._schema, self._skip, self._rare_logs = schema, skip, rare_logs
        self._unknown = check_choice("unknown", unknown, UNKNOWN)
        self._strays: dict[Name, dict[Label, None]] = {}
        self.penalties: Floats | float = 0.0

    def parts(self, data: Any) -> Iterator[Block]:
        """Encode any source that `fit` takes, a part at a time. Then report."""
        if is_streamed(data):
            for name, table in query_parts(data, self._schema):
                with naming(name):
                    yield self.rows(table)
        else:
            yield self.rows(data)
        self.report()

    def rows(self, data: Any) -> Block:
        """Encode rows that are in memory."""
        self.penalties, is_rare = 0.0, self._unknown == "rare"
        needs_table = is_rare or bool(self._schema.skipped)
        is_plain = type(data) is dict and not (
            needs_table or self._all_values or self._schema.choices
        )
        if is_plain and (row := self._one_row(data)) is not None:
            return row
        data = as_rows(data)
        if not isinstance(data, Encoded):
            return self.table(query_table(data, self._schema))

        schema, theirs, block = self._schema, data.schema, data.block
        if needs_table or (schema.choices and theirs.choices != schema.choices):
            return replace(self.table(data.table()), weights=block.weights)
        if theirs.variables == schema.variables and (
            data.named or theirs.columns == schema.columns
        ):
            binned = [v.name for v in schema if v.edges is not None] if self._all_values else []
            block = data.with_values(binned or schema.exact_bins).block
            for name in self._skip:
                block = without_variable(block, schema.index(name))
            return block
        sources = match_columns(theirs.columns, data.named, schema)
        if any(source in data.originals for source in sources.values()):
            return replace(self.table(data.table()), weights=block.weights)
        return self._codes(data, sources)

    def table(self, table: Table) -> Block:
        """Encode a table."""
        schema, self.penalties = self._schema, 0.0
        table = with_boxes(table, schema)
        if schema.choices:
            table = self._split(table)
        sources = match_columns(table.names, table.named, schema)
        present = sorted((name for name in sources if name not in self._skip), key=schema.index)
        asked = self._asked(table, sources)
        # A few columns of a wide model are encoded by themselves, and so stay sparse.
        narrow = len(present) < SPARSE_SHARE * len(schema)
        encoded = schema
        if narrow:
            encoded = Schema(schema[n] for n in sorted((*present, *asked), key=schema.index))
        binned = (name for name in present if schema[name].edges is not None)
        with_values = {name for name in binned if schema[name].exact or self._all_values}
        block = encode(table, encoded, with_values, {n: sources[n] for n in present}, self._locate)
        for name, own in asked.items():
            block.codes[encoded.index(name)] = own
        self._refuse_now()
        return block.recode(schema.locate(encoded), schema.offsets) if narrow else block

    def _locate(self, variable: Variable, column: Column) -> Ints:
        """Find each label's level, and note those that are unseen."""
        positions, unseen = variable.read(column.labels)
        if self._unknown == "rare" and not self._all_values:
            are_far = variable.are_far(column.labels) & (positions >= 0)
            positions, unseen = np.where(are_far, -1, positions), unseen | are_far
        if unseen.any():
            self._note(variable.name, column.labels[column.used() & unseen].tolist())
            if self._rare_logs is not None:
                rare_log = self._rare_logs[self._schema.index(variable.name)]
                self.penalties = self.penalties + np.append(0, unseen)[column.index] * rare_log
        return positions

    def _split(self, table: Table) -> Table:
        """Give multiple choices their yes/no columns. An unseen option is an unseen label."""
        table = rejoined(table, self._schema)
        found = answers_in(table, self._schema)
        for answers in found:
            self._note(answers.name, answers.unseen())
            if self._rare_logs is not None:
                rare_log = self._rare_logs[self._schema.index(answers.options[0])]
                self.penalties = self.penalties + answers.has_unseen() * rare_log
        return with_choices(table, self._schema, found)

    def _asked(self, table: Table, sources: Mapping[Name, Name]) -> dict[Name, Codes]:
        """Read who was asked from the gaps, unless the table says so itself."""
        found = {}
        for name, asked in self._schema.skipped.items():
            if asked in sources or asked in self._skip:
                continue
            if name in self._skip:
                # A prediction is of the answer, were the question asked.
                found[asked] = asked_codes(np.ones(table.n_rows, bool))
            elif name in sources:
                found[asked] = asked_codes(table.column(sources[name]).index > 0)
        return found

    def report(self) -> None:
        """Warn of the unseen labels so far, or refuse them, as `unknown` says."""
        if not self._strays:
            return
        marks = {c[0]: f" (options are parted by {c[1]!r})" for c in self._schema.choices.values()}
        found = [f"{listing(x)} in {n!r}{marks.get(n, '')}" for n, x in self._strays.items()]
        where = "; ".join(found[:5]) + (f"; and {len(found) - 5} more columns" if found[5:] else "")
        if self._unknown == "error":
            raise InputError(
                f"Labels unseen in training: {where}. Correct them, or pass unknown='ignore'."
            )
        warn(f"Labels unseen in training are ignored as evidence: {where}.")

    def _refuse_now(self) -> None:
        """Raise an error before this part is answered. A warning can wait for all the parts."""
        if self._unknown == "error":
            self.report()

    def _note(self, name: Name, labels: list[Label]) -> None:
        if labels and self._unknown in ("warn", "error"):
            known = self._strays.setdefault(name, {})
            if len(known) < _MOST_STRAYS:
                known.update(dict.fromkeys(labels))

    def _one_row(self, row: Mapping[Name, Any]) -> Sparse | None:
        """Look up a row's labels one by one. Return None if anything needs the way of a table."""
        entries, skip, cells = self._schema.entries, self._skip, []
        for name, label in row.items():
            if type(label) not in _PLAIN and type(label := plain(label)) not in _PLAIN:
                return None
            if name in entries and name not in skip and label is not None and label == label:  # noqa: PLR0124
                variable, first = entries[name]
                if (position := variable.position(label)) < 0 or label in variable.guessed_gaps:
                    return None
                cells.append(first + position)
        if not cells:
            return None
        # In the variables' order, so that the order of the keys cannot change a bit.
        cells.sort()
        schema, bounds = self._schema, np.array((0, len(cells)))
        numbers = row_values(schema, row) if schema.exact_bins else {}
        return Sparse(schema.offsets, bounds, np.array(cells, np.uint32), None, False, numbers)

    def _codes(self, data: Encoded, sources: dict[Name, Name]) -> Block:
        schema, theirs, block = self._schema, data.schema, data.block
        found, unseen = np.full(theirs.offsets[-1], -1), {}
        for name, source in sources.items():
            if source in theirs and name not in self._skip:
                positions, lost = schema[name].read(theirs[source].array)
                first = schema.span(name).start
                found[theirs.span(source)] = np.where(positions < 0, -1, first + positions)
                if lost.any():
                    unseen[source] = lost
        if unseen and self._unknown != "ignore":
            held = occurring(block)
            for name, lost in unseen.items():
                self._note(name, theirs[name].array[held[theirs.span(name)] & lost].tolist())
        self._refuse_now()
        return block.recode(found, schema.offsets)


def row_values(schema: Schema, row: Mapping[Name, Any]) -> dict[int, Floats]:
    """Return what `Sparse.numbers` holds for one row."""
    values = {name: plain(row.get(name)) for name in schema.exact_bins}
    return {schema.index(n): np.array([x], np.float64) for n, x in values.items() if is_number(x)}


def align(data: Any, schema: Schema, unknown: str) -> Block:
    """Encode any rows under `schema`, all at once."""
    data = data.compute() if is_dask(data) else data
    return concatenate(list(Aligner(schema, unknown).parts(data)))


def query_table(data: Any, schema: Schema) -> Table:
    """View any rows, or one row, as a table."""
    if is_in_parts(data):
        raise InputTypeError("This takes one table at a time. Call it on each part, or use Dask.")
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(data, pandas.Series):
        data = data.to_dict()
    if is_one_row(data):
        row = from_columns({name: object_array([label]) for name, label in data.items()})
        return replace(row, origin="exact")
    if is_path(data):
        with open_table(data, schema=schema) as table:
            return ready(table, schema)
    data = as_rows(data)
    return data.table() if isinstance(data, Encoded) else as_table(data)


def ready(table: Table, schema: Schema) -> Table:
    """Factorise now, and once, the columns that a model reads."""
    table = as_variables(table, schema)
    sources = match_columns(table.names, table.named, schema).values()
    return table.with_columns({source: table.column(source) for source in sources})


def match_columns(names: tuple[Name, ...], named: bool, schema: Schema) -> dict[Name, Name]:
    """Map each of the model's variables that the data has to its column there."""
    if not named:
        if len(names) != len(schema.columns):
            raise InputError(
                f"The data has {len(names)} unnamed columns, but the model was fitted on "
                f"{len(schema.columns)} ({listing(schema.columns)}). Give exactly those, in "
                "order, or name the columns."
            )
        pairs = zip(schema.columns, names, strict=True)
        return {name: source for name, source in pairs if name in schema}
    found = {name: name for name in names if name in schema}
    if not found:
        raise InputError(
            f"The data has none of the model's variables ({listing(schema.names)}). "
            f"Its columns are {listing(names) or 'absent'}: name them as in training."
        )
    return found
