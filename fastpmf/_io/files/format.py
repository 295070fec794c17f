"""What every format gives: batches of raw columns, and what the file says of them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from fastpmf._io.files.codebook import Codebook
from fastpmf._io.files.layout import FileLayout
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.source import Source
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Name, label_array


class Batch(NamedTuple):
    """A file's name and some of its rows. Those of Parquet are also `stored` as a pyarrow table."""

    name: str
    table: Table
    stored: Any = None


class Format(ABC):
    """A file as its library decodes it. `known` has a model's column names, by their text."""

    names: tuple[Name, ...]
    # How a message calls the format, and the options that do not apply to it.
    kind = "this format"
    ignores: tuple[str, ...] = (
        *("sep", "encoding", "sheet", "skip_rows", "decimal", "day_first"),
        *("skip_empty_rows", "parse_numbers", "parse_dates"),
    )
    # The columns whose cells are lists, which come as text with semicolons between the items.
    lists: tuple[Name, ...] = ()
    # The decimal mark, if the format settles it.
    decimal: str | None = None
    # Whether the writer is known to put NA for a gap, as R does.
    writes_na = False
    # Only for rows under a header: where that lies, and the empty rows so far.
    layout: FileLayout | None = None
    n_skipped = 0

    def __init__(self, source: Source, options: FileOptions, known: Mapping[str, Name]) -> None:
        self.source, self.options = source, options
        self.books: dict[Name, Codebook] = defaultdict(Codebook)
        self.notes: list[str] = []
        self._open(known)

    @abstractmethod
    def _open(self, known: Mapping[str, Name]) -> None:
        """Find the names, from as little of the file as they take."""

    @abstractmethod
    def batches(self, whole: bool) -> Iterator[Batch]:
        """Yield the rows: a part at a time where the format can, unless they are wanted `whole`."""

    def as_text(self) -> Source:
        """Return the text that `layout` describes, to be written again."""
        return self.source


def with_whole_numbers(column: Column) -> Column:
    """Make all of a column's numbers integers if they are whole, and otherwise floats."""
    labels = column.labels.tolist()
    are_whole = all(x.is_integer() and abs(x) < 2**53 for x in labels if type(x) is float)
    kind = int if are_whole else float
    same = [kind(x) if type(x) in (int, float) else x for x in labels]
    return replace(column, labels=label_array(same))
