"""Read a file that a command queries, a part at a time, and write it again with the answers."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from fastpmf._cli import input_output, names
from fastpmf._io.files.file import File
from fastpmf._io.files.format import Batch
from fastpmf._io.files.reader import naming
from fastpmf._io.files.writer import Changes, rewrite, write_tables
from fastpmf._io.inputs.align import match_columns, query_table, ready
from fastpmf._io.tables.choices import with_choices
from fastpmf._io.tables.fill import Patch, fill
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Name, object_array
from fastpmf._schema.schema import BLANK, Schema


class QueryRows(NamedTuple):
    """A file's name, some of its rows as the model reads them, and how to get those as Arrow."""

    name: str
    table: Table
    to_arrow: Callable[[], Any]


class QueryFile:
    """The FILE of a command: a file of any format, or a folder of Parquet."""

    def __init__(self, args: Namespace, schema: Schema) -> None:
        self._args, self._schema = args, schema
        self._source, options = input_output.open_input(args), input_output.file_options(args)
        self._file: File | None = None
        if args.long:
            return
        with naming(self._source.name):
            self._file = File(self._source, options, schema)
            args.column_names = partial(tuple, self._file.names)

    def parts(self) -> Iterator[QueryRows]:
        """Go through the rows."""
        if self._file is None:
            yield self._long_part()
            return
        for batch, table in self._file.parts():
            yield QueryRows(batch.name, table, partial(self._as_arrow, self._file, batch, table))
        self._file.report()

    def write(self, change: Callable[[Table], Changes], at_the_end: Callable[[], None]) -> None:
        """Copy the file to the output, with what `change` makes of each part."""
        args, schema = self._args, self._schema

        def changed() -> Iterator[tuple[QueryRows, Changes]]:
            for part in self.parts():
                with naming(part.name):
                    changes = change(ready(part.table, schema))
                added = {_unused(name, part.table): each for name, each in changes.added.items()}
                yield part, changes._replace(added=added)
            at_the_end()

        if args.long:
            ((part, changes),) = changed()
            input_output.write_columns(args.output, self._long_columns(part.table, changes), schema)
        elif self._file and self._file.format.layout and not input_output.is_parquet(args.output):
            with input_output.output(args.output) as stream:
                rewrite(stream, self._file, schema, (changes for _, changes in changed()))
        else:
            from fastpmf._io.files import arrow_output

            tables = (_apply(part.to_arrow(), each, schema) for part, each in changed())
            with input_output.output(args.output) as stream:
                if input_output.is_parquet(args.output):
                    arrow_output.write_parquet(stream, tables)
                else:
                    write_tables(stream, map(arrow_output.as_columns, tables), None, "\r\n")

    def _long_part(self) -> QueryRows:
        weight = names.column(getattr(self._args, "weight", None), self._args)
        rows = input_output.read_rows(self._args, self._source, weight=weight)
        return QueryRows(self._source.name, query_table(rows, self._schema), lambda: None)

    def _long_columns(self, table: Table, changes: Changes) -> dict[Name, Any]:
        """Give one line for each row of long data: what is added, or else all its cells, filled."""
        columns: dict[Name, Any] = {name: values for name, (values, _) in changes.added.items()}
        columns = columns or fill(
            {n: table.column(n).values() for n in table.names}, changes.patches
        )
        return {self._args.long[0]: table.row_ids, **columns}

    def _as_arrow(self, file: File, batch: Batch, table: Table) -> Any:
        """Keep the types of a file that has them. In text, label the model's columns."""
        from fastpmf._io.files.arrow_output import arrow_table, categories, typed

        if batch.stored is not None:
            return batch.stored
        names = with_choices(table, self._schema).names
        modelled = set(match_columns(names, table.named, self._schema).values())

        def column(name: Name) -> Any:
            raw = batch.table.column(name)
            if file.format.layout:
                return table.column(name) if name in modelled else typed(raw)
            variable = self._schema.reader_of(file.own_names.get(name, name))
            spelt = file.cleaner.for_output(name, variable, raw)
            return categories(spelt.take(raw.index)) if spelt.categorical else spelt.take(raw.index)

        return arrow_table({name: column(name) for name in table.names})


def _unused(name: str, table: Table) -> str:
    while name in table.names:
        name += "_"
    return name


def _apply(batch: Any, changes: Changes, schema: Schema) -> Any:
    from fastpmf._io.files.arrow_output import to_arrow

    own = schema.respelt(changes.patches)
    patches = {str(n): _as_stored(own.get(n, n), x, schema) for n, x in changes.patches.items()}
    for name, (rows, labels) in patches.items():
        if hasattr(batch[name].type, "value_field"):  # A multiple choice that is kept as lists.
            patches[name] = Patch(rows, object_array(cell.split(";") for cell in labels))
    batch = fill(batch, patches)
    for name, (values, _) in changes.added.items():
        batch = batch.append_column(name, to_arrow(values))
    return batch


def _as_stored(name: Name, patch: Patch, schema: Schema) -> Patch:
    """Write an empty box as a null, which is all that a column of numbers can hold of it."""
    spelling = schema[name].spelling if name in schema else None
    if spelling is None or spelling.kind != "tick":
        return patch
    return Patch(patch.rows, object_array(None if x == BLANK else x for x in patch.labels.tolist()))
