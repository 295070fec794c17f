"""Read a comma-separated file with a header."""

import os
from typing import Any

from fastpmf._base.atomic import FilePath
from fastpmf._base.errors import InputError
from fastpmf._data.observations import Observations
from fastpmf._data.schema import Schema
from fastpmf._data.tables import Table, as_table

_MISSING = ["", "?", "NA", "N/A", "NaN", "null", "#N/A"]


def read_arrow(path: FilePath) -> Any:
    """Split a file into typed columns."""
    import pyarrow as pa
    from pyarrow import csv

    markers = [form for text in _MISSING for form in (text, text.lower(), text.upper())]
    options = csv.ConvertOptions(null_values=markers, strings_can_be_null=True)
    try:
        return csv.read_csv(os.fspath(path), convert_options=options)
    except pa.ArrowInvalid as error:
        raise InputError(f"{path}: {error}. Check that it is a comma-separated table.") from None


def read_table(path: FilePath) -> Table:
    """Read a file for training."""
    return as_table(read_arrow(path))


def read_like(path: FilePath, schema: Schema) -> Table:
    """Read a file for a query."""
    return read_table(path)


def read_csv(path: FilePath) -> Observations:
    """Read a comma-separated file with a header.

    Parameters
    ----------
    path : path
        The file.

    Returns
    -------
    Observations
    """
    return Observations.from_table(read_table(path))
