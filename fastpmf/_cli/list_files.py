"""Read a list of ratings, purchases or crowd labels."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastpmf._base.errors import InputError, listing
from fastpmf._cli.input_output import file_options
from fastpmf._io.files.layout import find_layout
from fastpmf._io.files.reader import open_table
from fastpmf._io.files.source import Source
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.lookup import find_name


def read_list(
    args: Namespace, source: Source, usual: Sequence[str], optional: int = 0
) -> list[Column]:
    """Read the columns of a list: as given, under their `usual` names, or else the first ones.

    A file may lack the last `optional` ones, if it has no other columns.
    """
    given, options = args.long if len(usual) == 3 else None, file_options(args)
    if source.format == "text" and _starts_with_data(source, args, given):
        options = replace(options, header=0)
    with open_table(source, options, ticks=False) as table:
        if given is None and len(table.names) <= len(usual) - optional:
            usual = usual[: len(usual) - optional]
        by_name = {str(name).casefold(): name for name in table.names}
        if given is None and set(usual) <= set(by_name):
            given = [by_name[name] for name in usual]
        names = [find_name(text, table.names) for text in given] if given else table.names
        if len(names) < len(usual):
            raise InputError(
                f"it needs {len(usual)} columns: {', '.join(usual)}. Add those that it lacks."
            )
        table.require(names, "--long")
        columns = [table.column(name) for name in names[: len(usual)]]
        if "worker" in usual and len(names) > 3 and not _could_be_a_crowd(*columns):
            raise InputError(
                f"its first three columns are not a task, a worker and a label. Name those with "
                f"--long, from {listing(names, 40)}."
            )
        return columns


def _starts_with_data(source: Source, args: Namespace, given: Sequence[str] | None) -> bool:
    """Return whether there is no header. A list needs none, so the doubt goes that way."""
    layout = find_layout(source, file_options(args))
    is_numbers = all(isinstance(name, str) and name.isdecimal() for name in layout.names)
    is_named = given is not None and set(given) <= set(layout.names)
    return args.header is None and not is_named and (layout.header_in_doubt or is_numbers)


def _could_be_a_crowd(tasks: Column, workers: Column, labels: Column) -> bool:
    """Return whether labels differ, and no task is given twice to what is its only worker."""
    n_tasks = len(np.unique(tasks.index))
    n_pairs = np.unique([tasks.index, workers.index], axis=1).shape[1]
    return int(labels.used().sum()) > 1 and (n_pairs > n_tasks or n_pairs == len(tasks))
