"""Match rows to a model's schema: columns by name, and values by label."""

import datetime as dt
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask, check_choice
from fastpmf._base.errors import InputError, InputTypeError, listing, setting, warn
from fastpmf._io.files.reader import naming, open_table
from fastpmf._io.streams.parts import is_dask, is_in_parts, is_streamed, query_parts
from fastpmf._io.tables.boxes import with_boxes
from fastpmf._io.tables.choices import answers_in, rejoined, with_choices
from fastpmf._io.tables.columns import Column, from_distinct
from fastpmf._io.tables.encode import as_variables, encode
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import as_rows
from fastpmf._io.tables.skips import asked_codes
from fastpmf._io.tables.tables import Table, as_table, from_columns, is_from, is_one_row, is_path
from fastpmf._parts.kinds import SHAPES
from fastpmf._rows.blocks import (
    SPARSE_SHARE,
    Block,
    Codes,
    Sparse,
    concatenate,
    occurring,
    without_variable,
)
from fastpmf._schema.dates import seconds
from fastpmf._schema.labels import (
    Array,
    Label,
    Name,
    as_floats,
    is_number,
    loose_name,
    object_array,
    plain,
)
from fastpmf._schema.schema import Schema, Variable

_PLAIN = frozenset((str, int, float, bool, type(None)))
UNKNOWN = "warn", "ignore", "error", "rare"
# Unseen labels of one variable that are remembered for the message, so that memory stays bounded.
_MOST_STRAYS = 1000


class Aligner:
    """Encodes tables under `schema`, with gaps for `skip`, and gathers their unseen labels.

    With `rare_logs`, which holds a logarithm for each variable, `penalties` sums them over each row
    of the last table, for its cells that are unseen or far. It is None if no cell is. With
    `all_values`, every binned number keeps its value, however far.
    """

    def __init__(
        self,
        schema: Schema,
        unknown: str,
        skip: Collection[Name] = (),
        rare_logs: Floats | None = None,
        all_values: bool = False,
        by_cell: bool = False,
    ) -> None:
        self._by_cell = by_cell
        self._valued = schema.binned if all_values else schema.exact_bins
        self._schema, self._skip = schema, skip
        self._rare_logs = rare_logs = None if unknown == "ignore" else rare_logs
        self._unknown = check_choice("unknown", unknown, UNKNOWN)
        self._strays: dict[Name, dict[Label, None]] = {}
        self._drops_far = not all_values and (unknown == "rare" or rare_logs is not None)
        self.penalties: Floats | None = None
        # The last table's values of the unbinned numbers that a model reads and that are no level.
        self._between: dict[Name, Floats] = {}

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
        schema, self.penalties = self._schema, None
        is_plain = type(data) is dict and not (schema.skipped or schema.choices)
        if is_plain and (row := self._one_row(data)) is not None:
            return row
        data = as_rows(data)
        if not isinstance(data, Encoded):
            return self.table(query_table(data, schema))

        theirs, block = data.schema, data.block
        known = ((schema[n], column) for n, column in data.originals.items() if n in schema)
        marks = ((self._far(variable, column.labels), column) for variable, column in known)
        has_far = any(far.any() and column.used()[far].any() for far, column in marks)
        if has_far or schema.skipped or (schema.choices and theirs.choices != schema.choices):
            return replace(self.table(query_table(data, schema)), weights=block.weights)
        if theirs.variables == schema.variables and (
            data.named or theirs.columns == schema.columns
        ):
            block = data.with_values(self._valued).block
            for name in self._skip:
                block = without_variable(block, schema.index(name))
            return block
        sources = match_columns(theirs.columns, data.named, schema)
        # Codes alone would lose the values of numbers.
        valued = {*self._valued, *schema.exact_levels}
        has_values = any(n in valued or x in data.originals for n, x in sources.items())
        if has_values or self._by_cell:
            return replace(self.table(query_table(data, schema)), weights=block.weights)
        return self._codes(data, sources)

    def table(self, table: Table) -> Block:
        """Encode a table."""
        schema, self.penalties, self._between = self._schema, None, {}
        table = with_boxes(table, schema)
        if schema.choices:
            table = self._split(table)
        sources = match_columns(table.names, table.named, schema)
        present = sorted((name for name in sources if name not in self._skip), key=schema.index)
        asked = self._asked(table, sources)
        # A few columns of a wide model are encoded by themselves, and so stay sparse.
        narrow = 0 < len(present) < SPARSE_SHARE * len(schema)
        encoded = schema
        if narrow:
            encoded = Schema(schema[n] for n in sorted((*present, *asked), key=schema.index))
        own = replace(table, values=lambda n: own_column(schema[n], table.column(sources[n])))
        block = encode(own, encoded, set(self._valued), {n: n for n in present}, self._locate)
        for name, codes in asked.items():
            block.codes[encoded.index(name)] = codes
        if self._between:
            block = replace(block, numbers={**block.numbers, **self._take_between(encoded)})
        self._refuse_now()
        return block.recode(schema.locate(encoded), schema.offsets) if narrow else block

    def _locate(self, variable: Variable, column: Column) -> Ints:
        positions, is_rare = self._read(variable, column.labels, column.used)
        if is_rare.any():
            self._charge(variable.name, np.append(False, is_rare)[column.index])
        if variable.exact and variable.reads_other_numbers:
            own = variable.numbers()[positions]
            if ((positions >= 0) & (own != as_floats(column.labels))).any():
                self._between[variable.name] = column.floats()
        return positions

    def _take_between(self, schema: Schema) -> dict[int, Floats]:
        found, self._between = self._between, {}
        return {schema.index(name): values for name, values in found.items()}

    def _read(
        self, variable: Variable, labels: Array, used: Callable[[], Mask]
    ) -> tuple[Ints, Mask]:
        """Find each label's level, and mark the rare ones. Note the unseen ones that are `used`."""
        positions, unseen = variable.read(labels)
        if variable.people_per_number and unseen.any():
            positions = np.where(unseen, variable.nearest(labels), positions)
            unseen = unseen & (positions < 0)
        if self._unknown in ("warn", "error") and unseen.any():
            self._note(variable.name, labels[used() & unseen].tolist())
        is_rare = unseen | (self._far(variable, labels) & (positions >= 0))
        return np.where(is_rare, -1, positions), is_rare

    def _far(self, variable: Variable, labels: Array) -> Mask:
        """Mark the numbers that are too far out for their bin to stand for them."""
        # A normal or a count gives a far number its own score, lower than that of a rare one.
        has_own_score = self._rare_logs is not None and SHAPES[variable.shape].is_exact
        if not self._drops_far or has_own_score or variable.contents is None:
            return np.zeros(len(labels), bool)
        values, (low, high) = as_floats(labels), variable.reach
        return np.asarray((values < low) | (values > high))

    def _charge(self, name: Name, is_rare: Mask) -> None:
        if self._rare_logs is not None:
            logs = is_rare * self._rare_logs[place := self._schema.index(name)]
            if self._by_cell:
                logs = np.outer(logs, np.arange(len(self._schema)) == place)
            self.penalties = logs if self.penalties is None else self.penalties + logs

    def charged(self, log_probs: Floats) -> Floats:
        """Count the last table's rare cells in the scores of its rows, or of its cells."""
        assert self.penalties is not None
        if self._by_cell:
            return np.where(self.penalties < 0, self.penalties, log_probs)
        return log_probs + self.penalties

    def _split(self, table: Table) -> Table:
        """Give multiple choices their yes/no columns. An unseen option is an unseen label."""
        table = rejoined(table, self._schema)
        found = answers_in(table, self._schema)
        for answers in found:
            self._note(answers.name, answers.unseen())
            self._charge(answers.options[0], answers.has_unseen())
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
                f"Labels unseen in training: {where}. Correct them, or pass "
                + setting("unknown", "ignore")
                + "."
            )
        warn(f"Labels unseen in training are ignored as evidence, and score as rare: {where}.")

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
                if (
                    (position := variable.position(label)) < 0
                    or label in variable.guessed_gaps
                    or (variable.contents and not variable.reach[0] <= label <= variable.reach[1])
                ):
                    if variable.own(label) is not label:
                        return None
                    column = Column(object_array([label]), np.ones(1, np.uint32))
                    if (position := self._locate(variable, column)[0]) < 0:
                        continue
                cells.append(first + position)
            elif name not in entries:
                alike = self._schema.by_loose_name.get(loose_name(name))
                if alike and name not in alike:
                    return None
        if not cells:
            return None
        # In the variables' order, so that the order of the keys cannot change a bit.
        cells.sort()
        schema, bounds = self._schema, np.array((0, len(cells)))
        numbers = row_values(schema, row, self._valued) if self._valued else {}
        if self._between:
            numbers |= self._take_between(schema)
        return Sparse(schema.offsets, bounds, np.array(cells, np.uint32), None, False, numbers)

    def _codes(self, data: Encoded, sources: dict[Name, Name]) -> Block:
        schema, theirs, block = self._schema, data.schema, data.block
        found, logs = np.full(theirs.offsets[-1], -1), np.zeros(theirs.offsets[-1])
        held = cache(lambda: occurring(block))
        for name, source in sources.items():
            if source in theirs and name not in self._skip:
                span, labels = theirs.span(source), schema[name].own_labels(theirs[source].array)
                positions, is_rare = self._read(schema[name], labels, lambda: held()[span])  # noqa: B023
                found[span] = np.where(positions < 0, -1, schema.span(name).start + positions)
                if self._rare_logs is not None:
                    logs[span] = is_rare * self._rare_logs[schema.index(name)]
        if logs.any():
            listed = block.sparse()
            self.penalties = np.asarray(
                np.bincount(listed.rows(), logs[listed.cells], len(block)), float
            )
        self._refuse_now()
        return block.recode(found, schema.offsets)


def own_column(variable: Variable, column: Column) -> Column:
    """Give numbers that came as text, or the reverse, the type of a variable's levels."""
    if (labels := variable.own_labels(column.labels)) is column.labels:
        return column
    return from_distinct(labels.tolist(), column.index - np.int64(1))


def own_row(schema: Schema, row: Mapping[Name, Label]) -> dict[Name, Label]:
    """Spell a row's names and labels as a model does. Each must be one of its variables."""
    names = schema.respelt(row)
    cells = ((schema[names.get(name, name)], plain(label)) for name, label in row.items())
    return {v.name: v.own(x) if type(x) in _PLAIN else x for v, x in cells}


def row_values(
    schema: Schema, row: Mapping[Name, Any], names: Sequence[Name] = ()
) -> dict[int, Floats]:
    """Return what `Sparse.numbers` holds for one row: by default, the values that a model reads."""
    places, values = [], []
    for name in names or (*schema.exact_bins, *schema.exact_levels):
        if type(value := row.get(name)) is float or is_number(value := plain(value)):
            places.append(schema.index(name))
            values.append(value)
        elif isinstance(value, dt.date):
            places.append(schema.index(name))
            values.append(seconds(value))
    return dict(zip(places, np.array(values, np.float64)[:, None], strict=True))


def align(data: Any, schema: Schema, unknown: str) -> Block:
    """Encode any rows under `schema`, all at once."""
    data = data.compute() if is_dask(data) else data
    return concatenate(list(Aligner(schema, unknown).parts(data)))


def query_table(data: Any, schema: Schema) -> Table:
    """View any rows, or one row, as a table."""
    if is_in_parts(data):
        raise InputTypeError("This takes one table at a time. Call it on each part, or use Dask.")
    if is_from(data, "pandas", "Series"):
        data = data.to_dict()
    if is_one_row(data):
        row = from_columns({name: object_array([label]) for name, label in data.items()})
        data = replace(row, n_rows=1, origin="exact")
    if is_path(data):
        with open_table(data, schema=schema) as table:
            return ready(table, schema)
    data = as_rows(data)
    return _with_aliases(data.table() if isinstance(data, Encoded) else as_table(data), schema)


def _with_aliases(table: Table, schema: Schema) -> Table:
    """Add, under a model's names, the columns that a table spells otherwise."""
    if not (table.named and (respelt := schema.respelt(table.names))):
        return table
    aliases = {ours: theirs for theirs, ours in respelt.items()}
    columns = {ours: table.column(theirs) for ours, theirs in aliases.items()}
    return replace(table.with_columns(columns), aliases=aliases)


def ready(table: Table, schema: Schema) -> Table:
    """Factorise now, and once, the columns that a model reads."""
    table = as_variables(_with_aliases(table, schema), schema)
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
    if len(found) < min(len(names), len(schema)):
        found |= {ours: theirs for theirs, ours in schema.respelt(names).items() if ours in schema}
    if names and not found:
        raise InputError(
            f"The data has none of the model's variables ({listing(schema.names)}). "
            f"Its columns are {listing(names)}: name them as in training."
        )
    return found
