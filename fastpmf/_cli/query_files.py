"""Read a file that a command queries, a part at a time, and write it again with the answers."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from fastpmf._cli import input_output, names
from fastpmf._io.files.reader import naming
from fastpmf._io.files.sheet import Sheet
from fastpmf._io.files.typed import typed_table
from fastpmf._io.files.writer import Changes, rewrite
from fastpmf._io.inputs.align import match_columns, query_table, ready
from fastpmf._io.streams.parts import arrow_parts
from fastpmf._io.tables.choices import with_choices
from fastpmf._io.tables.fill import fill
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema


class Part(NamedTuple):
    """A file's name, some of its rows as the model reads them, and how to get those as Arrow."""

    name: str
    table: Table
    to_arrow: Callable[[], Any]


class QueryFile:
    """The FILE of a command: delimited text, a workbook, Parquet, or a folder of Parquet."""

    def __init__(self, args: Namespace, schema: Schema) -> None:
        self._args, self._schema, self._options = args, schema, input_output.file_options(args)
        is_folder = input_output.is_folder(args.file) and not args.long
        self._source = input_output.open_input(args)
        self._file = args.file if is_folder else self._source
        self._sheet = None
        if not (is_folder or args.long or self._source.is_typed):
            with naming(self._source.name):
                self._sheet = Sheet(self._source, self._options, schema)
            args.column_names = partial(tuple, self._sheet.names)

    def parts(self) -> Iterator[Part]:
        """Go through the rows."""
        if self._args.long:
            yield self._long_part()
        elif self._sheet is None:
            for name, batch in arrow_parts(self._file):
                yield Part(name, typed_table(batch, self._options), partial(batch.slice, 0))
        else:
            for table, as_written in self._sheet.parts():
                to_arrow = partial(self._text_as_arrow, table, as_written)
                yield Part(self._source.name, table, to_arrow)
            self._sheet.report()

    def write(self, change: Callable[[Table], Changes], at_the_end: Callable[[], None]) -> None:
        """Copy the file to the output, with what `change` makes of each part."""
        args, schema = self._args, self._schema

        def changed() -> Iterator[tuple[Part, Changes]]:
            for part in self.parts():
                with naming(part.name):
                    changes = change(ready(part.table, schema))
                yield part, changes
            at_the_end()

        if args.long:
            ((part, changes),) = changed()
            input_output.write_columns(args.output, self._long_columns(part.table, changes), schema)
        elif self._sheet is not None and not input_output.is_parquet(args.output):
            with input_output.output(args.output) as stream:
                rewrite(stream, self._sheet, schema, (changes for _, changes in changed()))
        else:
            from fastpmf._io.files import arrow_output

            is_parquet = input_output.is_parquet(args.output)
            write = arrow_output.write_parquet if is_parquet else arrow_output.write_csv
            with input_output.output(args.output) as stream:
                write(stream, (_apply(part.to_arrow(), changes) for part, changes in changed()))

    def _long_part(self) -> Part:
        weight = names.column(getattr(self._args, "weight", None), self._args)
        rows = input_output.read_rows(self._args, self._source, weight=weight)
        return Part(self._source.name, query_table(rows, self._schema), lambda: None)

    def _long_columns(self, table: Table, changes: Changes) -> dict[Name, Any]:
        """Give one line for each row of long data: what is added, or else all its cells, filled."""
        columns: dict[Name, Any] = {name: values for name, (values, _) in changes.added.items()}
        columns = columns or fill(
            {n: table.column(n).values() for n in table.names}, changes.patches
        )
        return {self._args.long[0]: table.row_ids, **columns}

    def _text_as_arrow(self, table: Table, as_written: Callable[[Name], Any]) -> Any:
        """Give the model's columns their labels, and keep every other as it is written."""
        from fastpmf._io.files.arrow_output import arrow_table, typed

        columns = with_choices(table, self._schema).names
        modelled = set(match_columns(columns, table.named, self._schema).values())
        return arrow_table(
            {n: table.column(n) if n in modelled else typed(as_written(n)) for n in table.names}
        )


def _apply(batch: Any, changes: Changes) -> Any:
    from fastpmf._io.files.arrow_output import to_arrow

    batch = fill(batch, {str(name): patch for name, patch in changes.patches.items()})
    for name, (values, _) in changes.added.items():
        batch = batch.append_column(name, to_arrow(values))
    return batch
