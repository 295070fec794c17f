"""Rows of discrete data, encoded once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.checks import Floats, check_choice
from fastpmf._base.errors import InputError, InputTypeError, listing
from fastpmf._io.tables import entries
from fastpmf._io.tables.column_options import ColumnOptions, RoleOptions
from fastpmf._io.tables.encode import encode_table
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.tables import as_table, is_sparse
from fastpmf._rows.blocks import Dense, weights_of
from fastpmf._schema.binning import Binning, check_bins
from fastpmf._schema.labels import Array, Label, Name
from fastpmf._schema.schema import BLANK


@dataclass(frozen=True, eq=False, repr=False)
class Observations:
    """Rows of discrete data with gaps, encoded for fitting and queries.

    Build one with `from_table`, `from_codes`, `from_long` or `fastpmf.read_csv`. Encoding
    once saves time when the same rows serve many calls. `len(obs)` counts the rows, and
    `obs[rows]` selects them by slice, positions or mask, keeping every level.

    See Also
    --------
    read_csv : Read them from a file.

    Examples
    --------
    >>> from fastpmf import Observations
    >>> rows = Observations.from_table({"age": [20, 60, 60], "travel": ["bike", None, "car"]})
    >>> rows
    <Observations: 3 rows, 2 variables ('age', 'travel'), 83.3% observed>
    >>> len(rows[1:]), rows[1:].levels["travel"]
    (2, ('bike', 'car'))
    """

    _encoded: Encoded

    def __post_init__(self) -> None:
        if not isinstance(self._encoded, Encoded):
            raise InputTypeError("Use Observations.from_table, from_codes or from_long.")

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        levels: Any = None,
        missing: Any = None,
        bin_numbers: bool = True,
        drop_identifiers: bool = True,
        drop_totals: bool = True,
        tick_boxes: bool = True,
        dropout_gaps: bool = True,
        multi: Sequence[Name] | Literal[False] = (),
        bins: Any = "auto",
    ) -> "Observations":
        """Encode a table of labels.

        Parameters
        ----------
        table : table
            A pandas, polars or pyarrow frame, a dict of columns, a list of rows, a 2-D
            array or a `scipy.sparse` matrix. None, NaN, nulls, masked cells and cells
            absent from a sparse matrix are gaps.
        levels : mapping or sequence, optional
            The labels of some variables by name, or one list for all. It fixes their
            order and adds those that the rows lack.
        missing : mapping or sequence, optional
            More labels that mean a gap: by name, or one list for all.
        bin_numbers : bool, default True
            Cut a numeric column with over 32 distinct values into bins.
        drop_identifiers : bool, default True
            Leave out ids, timestamps, free text, sampling weights and page timings, and let a fit
            pool the texts that one person typed.
        drop_totals : bool, default True
            Leave out a last row that holds the sums or means of the others.
        tick_boxes : bool, default True
            In neighbouring columns that each have one label, take a gap as the level "".
        dropout_gaps : bool, default True
            Keep as gaps the tick boxes of people who had left, or whose form is blank.
        multi : sequence of names or False, default ()
            Multiple choices to split, beside those that are detected. False splits none.
        bins : "auto", int or mapping, default "auto"
            The bins of each numeric column with over 32 distinct values. A mapping bins the
            columns that it names, into so many or at the given edges, each of which ends a bin.
            "auto" is 32, which `fit` cuts again where its shapes need others.

        Returns
        -------
        Observations

        Examples
        --------
        >>> from fastpmf import Observations
        >>> rows = Observations.from_table(
        ...     {"size": ["large", "small", "refused"]},
        ...     levels={"size": ["small", "medium", "large"]},
        ...     missing=["refused"],
        ... )
        >>> rows.to_codes().tolist()
        [[2], [0], [-1]]
        """
        given = locals()
        own = {name: given[name] for name in vars(RoleOptions()) if name in given}
        rules = ColumnOptions(levels, missing, Binning(check_bins(bins)), pools=False, **own)
        if rules.split:
            as_table(table).require(rules.split, "multi")
        return cls(observe(table, rules))

    @classmethod
    def from_codes(
        cls, codes: Any, levels: Any, *, variables: Sequence[Name] | None = None
    ) -> "Observations":
        """Take integer codes as they are, with no guessing.

        Parameters
        ----------
        codes : array or sparse matrix of shape (rows, variables)
            Each cell's level, from 0. A gap is -1, or absent from a sparse matrix.
        levels : int, sequence or mapping
            One number of levels for all variables, or a number or the labels for each.
        variables : sequence, optional
            The names; 0, 1, ... by default.

        Returns
        -------
        Observations

        Raises
        ------
        ValueError
            If a code is neither a level of its variable nor a gap.

        Examples
        --------
        >>> from fastpmf import Observations
        >>> levels = {"age": ["young", "old"], "travel": ["bike", "car"]}
        >>> rows = Observations.from_codes([[0, 0], [1, -1]], levels)
        >>> rows.to_table()["travel"].tolist()
        ['bike', None]
        """
        named = variables is not None or isinstance(levels, Mapping)
        return cls(Encoded(*entries.encode_codes(codes, levels, variables), named=named))

    @classmethod
    def from_long(
        cls,
        rows: Any,
        variables: Any,
        values: Any,
        *,
        levels: Any = None,
        duplicates: str = "error",
    ) -> "Observations":
        """Encode a list of cells, such as user, item and rating.

        Parameters
        ----------
        rows : sequence
            Each cell's row id, such as its user. The rows are sorted by id.
        variables : sequence
            Each cell's variable name, such as its item. The variables are sorted by name.
        values : sequence
            Each cell's label, such as its rating.
        levels : mapping or sequence, optional
            The labels of some variables by name, or one list for all. It fixes their
            order and adds those that the rows lack.
        duplicates : {"error", "last", "warn"}, default "error"
            What a cell given twice gets: an error, or its last value, silently or not.

        Returns
        -------
        Observations

        Raises
        ------
        ValueError
            If the sequences differ in length, or a cell is given twice under "error".

        Examples
        --------
        >>> from fastpmf import Observations
        >>> rows = Observations.from_long(["bo", "al", "al"], ["tea", "tea", "jam"], [5, 3, 4])
        >>> rows.row_ids.tolist(), rows.variables
        (['al', 'bo'], ('jam', 'tea'))
        >>> rows.to_table()["jam"].tolist()
        [4, None]
        """
        parts = entries.encode_long(rows, variables, values, ColumnOptions(levels), duplicates)
        return cls(Encoded(*parts, listed=True))

    @property
    def variables(self) -> tuple[Name, ...]:
        """The variables' names."""
        return self._encoded.schema.names

    @property
    def levels(self) -> Mapping[Name, tuple[Label, ...]]:
        """Each variable's labels, in the order of its codes."""
        return self._encoded.schema.levels()

    @property
    def row_ids(self) -> Array:
        """Each row's id: from `from_long`, a pandas index, or else its first position."""
        return np.asarray(self._encoded.ids())

    @property
    def weights(self) -> Floats:
        """Each row's weight: 1, unless a weight column was read."""
        return weights_of(self._encoded.block).copy()

    def __len__(self) -> int:
        return len(self._encoded.block)

    def __getitem__(self, rows: Any) -> "Observations":
        try:
            chosen = np.atleast_1d(np.arange(len(self))[rows])
        except IndexError as error:
            raise _RowError(f"Select rows by slice, positions or mask: {error}.") from None
        if chosen.ndim != 1:
            raise _RowError("Select rows by slice, positions or mask, along one axis.")
        return Observations(self._encoded.take(chosen))

    def __repr__(self) -> str:
        block = self._encoded.block
        observed = np.count_nonzero(block.codes) if isinstance(block, Dense) else block.n_cells
        return (
            f"<Observations: {len(self):,} rows, {len(self.variables):,} variables "
            f"({listing(self.variables, 3)}), "
            f"{observed / max(len(self) * len(self.variables), 1):.1%} observed>"
        )

    def to_codes(self) -> NDArray[np.int32]:
        """Return the codes.

        Returns
        -------
        ndarray of shape (rows, variables)
            Each cell's position in `levels`, or -1 for a gap.

        Examples
        --------
        >>> from fastpmf import Observations
        >>> rows = Observations.from_table({"travel": ["car", None, "bike"]})
        >>> rows.levels["travel"], rows.to_codes().tolist()
        (('bike', 'car'), [[1], [-1], [0]])
        """
        codes = self._encoded.block.dense().codes.T.astype(np.int32, order="C")
        codes -= 1
        return codes

    def to_table(self, backend: str | None = None) -> Any:
        """Return the labels, with identifiers and binned columns as they came.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            The kind of frame to build; a dict of arrays by default.

        Returns
        -------
        dict of arrays, or frame
            A gap is NaN among floats, and otherwise None or null.

        Examples
        --------
        >>> from fastpmf import Observations
        >>> rows = Observations.from_table({"travel": ["car", None, "bike"]})
        >>> rows.to_table()["travel"].tolist()
        ['car', None, 'bike']
        >>> rows.to_table("pyarrow").column_names
        ['travel']
        """
        table = self._encoded.table()
        columns = {name: table.column(name).values() for name in table.names}
        if backend is None:
            return columns
        backend = getattr(backend, "__name__", backend)
        if check_choice("backend", backend, ("pandas", "polars", "pyarrow")) == "pandas":
            import pandas as pd

            return pd.DataFrame(columns, index=self._encoded.row_ids).infer_objects()
        import narwhals as nw

        lists = {str(name): _nullable(name, values) for name, values in columns.items()}
        return nw.from_dict(lists, backend=backend).to_native()  # type: ignore[arg-type]


class _RowError(InputError, IndexError):
    """A selection of rows that do not exist."""


def unwrap_observations(data: Any) -> Any:
    """Return the `Encoded` behind `Observations`, and anything else as it is."""
    return data._encoded if isinstance(data, Observations) else data  # noqa: SLF001


def as_rows(data: Any) -> Any:
    """Do as `unwrap_observations` does, and encode a sparse matrix too."""
    return observe(data, ColumnOptions()) if is_sparse(data) else unwrap_observations(data)


def observe(table: Any, rules: ColumnOptions, weights: Floats | None = None) -> Encoded:
    """Encode anything that `Observations.from_table` takes. `weights` are for tables only."""
    if is_sparse(table):
        return Encoded(*entries.encode_sparse(table, rules), named=False, listed=True)
    table = unwrap_observations(table)
    table = table.table() if isinstance(table, Encoded) else as_table(table)
    return encode_table(table, rules, weights)


def _nullable(name: Name, values: Array) -> list[Any]:
    labels = [None if label != label else label for label in values.tolist()]  # noqa: PLR0124
    if not all(isinstance(label, str | None) for label in labels):
        # Beside a tick that is no text, a blank is a null.
        labels = [None if label == BLANK else label for label in labels]
    kinds = set(map(type, labels)) - {type(None)}
    if kinds == {int, float}:
        return [None if label is None else float(label) for label in labels]
    if len(kinds) > 1:
        raise InputError(f"{name!r} mixes types, which only backend='pandas' or None can hold.")
    return labels
