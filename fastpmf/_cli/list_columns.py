"""Tell which columns hold ratings or crowd labels: as a list of cells, or as a grid of them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastpmf._io.tables.columns import Column, as_column
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Label, Name

_LABELS = "label answer choice response rating judgement judgment class category vote tag"
# What each role's column is called. A file's own name may end in "id" or "name" too.
_NAMES = {
    "task": "task item hit question unit example sample document doc image object",
    "worker": "worker annotator rater coder judge labeler labeller reviewer contributor user",
    "label": _LABELS,
    "truth": f"truth gold truelabel goldlabel {_LABELS}",
    "user": "user customer member client visitor reader reviewer",
    "item": "item movie film product book song track artist article game isbn sku asin",
    "rating": "rating score stars",
}


class Grid(NamedTuple):
    """The column that names the rows, if one does, and a column for each worker or item."""

    ids: Name | None
    columns: list[Name]


def of_list(table: Table, roles: Sequence[str]) -> list[Name] | None:
    """Find each role's column in a table with one cell in each row, if it clearly is one."""
    named = [_named(role, table.names) for role in roles]
    if roles[0] == "task" and (ids := _bare_id(table, repeats="worker" in roles)) is not None:
        named[0] = named[0] if _bare(named[0]) == "task" else ids
    rest = [name for name in table.names if name not in named]
    if len(table.names) == len(roles) and len(rest) == 1 and "rating" not in roles:
        names = [rest[0] if name is None else name for name in named]
    elif None not in named:
        names = named
    else:
        names = list(table.names[: len(roles)])
        if any(own not in (None, name) for own, name in zip(named, names, strict=True)):
            return None
    has_no_choice = len(table.names) == 2 or "truth" in roles
    if has_no_choice or None not in named:
        return names
    columns = [table.column(name) for name in names]
    # Beside other columns, one that never changes is a title or a batch, and holds no answers.
    is_constant = len(table.names) > 3 and columns[-1].used().sum() < 2
    return names if _could_be_a_list(*columns) and not is_constant else None


def of_grid(table: Table, roles: Sequence[str]) -> Grid | None:
    """Find the columns that share their labels, if all the others only describe the rows."""
    if _named(roles[1], table.names) is not None:
        return None
    labels = {name: _label_counts(table.column(name)) for name in table.names}
    distinct = [name for name, counts in labels.items() if len(counts) == table.n_rows]
    ids = _named(roles[0], table.names)
    ids = next(iter(distinct), None) if ids is None else ids
    others = {name: counts for name, counts in labels.items() if name != ids and counts}
    n_users = Counter(label for counts in others.values() for label in counts)
    columns = []
    for name, counts in others.items():
        n_shared = sum(count for label, count in counts.items() if n_users[label] > 1)
        if 2 * n_shared > counts.total():
            columns.append(name)
        # Free text and constants are no answers. Other labels might be, or tell another layout.
        elif 1 < len(counts) <= counts.total() / 2:
            return None
    has_a_row_each = ids is None or 2 * len(labels[ids]) > table.n_rows
    return Grid(ids, columns) if len(columns) > 1 and has_a_row_each else None


def cells_of(table: Table, grid: Grid) -> list[Column]:
    """List a grid's answered cells: the row of each, its column and its label."""
    columns = [table.column(name) for name in grid.columns]
    # Each column was read by itself, so one may spell a label, or type it, as another does not.
    spellings: dict[str, Label] = {}
    rows, labels = [], []
    for column in columns:
        own = [spellings.setdefault(_text(label), label) for label in column.labels.tolist()]
        rows.append(np.flatnonzero(column.index))
        labels += [own[code - 1] for code in column.index[rows[-1]].tolist()]
    ids = np.arange(1, table.n_rows + 1) if grid.ids is None else table.values(grid.ids)
    places = np.arange(len(columns)).repeat([len(own) for own in rows])
    return [
        as_column(ids, grid.ids).take(np.concatenate(rows)),
        as_column(grid.columns, "column").take(places),
        as_column(labels, "label"),
    ]


def _named(role: str, names: Sequence[Name]) -> Name | None:
    """Find the one column that has the role's own name, or else one of its others."""
    for words in [role], _NAMES[role].split():
        found = [name for name in names if _bare(name) in words]
        if len(found) > 1:  # As with user_id and user_name.
            found = [name for name in found if not str(name).casefold().endswith("name")]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def _bare_id(table: Table, repeats: bool) -> Name | None:
    """Find a column called "id", as Label Studio calls its task, unless it only numbers answers."""
    name = next((name for name in table.names if _bare(name) == "id"), None)
    is_counter = name is not None and repeats and len(table.column(name).labels) == table.n_rows
    return None if is_counter else name


def _bare(name: Name) -> str:
    """Reduce "WorkerId" and "worker_name" to "worker", and "Answer.colour" to "answer"."""
    letters = re.sub(r"[\W_]", "", re.sub(r"^(answer)\..+", r"\1", str(name).casefold()))
    return re.sub(r"(?<=.)(id|name)$", "", letters)


def _could_be_a_list(rows: Column, columns: Column, values: Column | None = None) -> bool:
    """Return whether some row has several cells, and few are given twice."""
    n_rows = len(np.unique(rows.index))
    n_cells = np.unique([rows.index, columns.index], axis=1).shape[1]
    if values is None:  # A purchase may be repeated.
        return bool(n_cells > n_rows)
    return bool(n_cells > max(n_rows, len(rows) / 2))


def _label_counts(column: Column) -> Counter[str]:
    counts: Counter[str] = Counter()
    for label, count in zip(column.labels.tolist(), column.counts().tolist(), strict=True):
        counts[_text(label)] += count
    return +counts


def _text(label: Label) -> str:
    is_whole = isinstance(label, float) and label.is_integer()
    return str(int(label) if is_whole else label).casefold()
