"""One column of any kind as its distinct labels and an index into them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, InputTypeError
from fastpmf._kernels.counts import count_rows, look_up
from fastpmf._rows.blocks import Codes, Selection
from fastpmf._schema.labels import (
    Array,
    Label,
    Name,
    as_floats,
    is_missing,
    is_number,
    key,
    label_array,
    object_array,
    plain,
    sort_order,
    unkey,
)
from fastpmf._schema.schema import Spelling
from fastpmf._schema.tally import Tally

# Whole numbers within this range index a table directly, with no sorting or hashing.
_DIRECT_RANGE = 2**16
# A column of so few rows does without kernels, so that small fits and queries compile less.
_SHORT = 4096


@dataclass(frozen=True)
class Column:
    """Row `r` is missing if `index[r]` is 0, and otherwise holds `labels[index[r] - 1]`.

    Labels are distinct and in their final order, but some may be unused. A column that waits to be
    encoded may have a narrower index.
    """

    labels: Array
    index: NDArray[np.uint32]
    categorical: bool = False
    spelling: Spelling | None = None
    # Whether the user gave the categories their order.
    ranked: bool = False

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Selection) -> "Column":
        """Select rows."""
        index = self.index[rows] if isinstance(rows, slice) else self.index.take(rows)
        return replace(self, index=np.ascontiguousarray(index))

    def compact(self) -> "Column":
        """Drop the unused labels if they are many, as in a few rows of a long table."""
        if len(self.labels) <= max(len(self), _SHORT):
            return self
        held, index = np.unique(np.append(0, self.index), return_inverse=True)
        spelling = self.spelling and replace(self.spelling, texts=())
        labels = self.labels[held[1:] - 1]
        return replace(self, labels=labels, index=index[1:].astype(np.uint32), spelling=spelling)

    def used(self) -> NDArray[np.bool_]:
        """Mark the labels that occur."""
        return self.counts() > 0

    def counts(self) -> Ints:
        """Count each label's rows."""
        return self.counted()[0]

    def counted(self) -> tuple[Ints, Ints]:
        """Count each label's rows, and find the last of them: counted from 1, or 0 for none."""
        rows = np.zeros(len(self.labels) + 1, np.int64)
        if len(self.index) <= _SHORT:
            counts = np.bincount(self.index, minlength=len(rows))
            rows[self.index] = np.arange(1, len(self.index) + 1)
        else:
            counts = np.zeros_like(rows)
            count_rows(self.index.astype(np.uint32, copy=False), counts, rows)
        return counts[1:], rows[1:]

    def tally(self, weights: Floats | None = None) -> Tally:
        """Count the labels that occur, and a categorical column's others."""
        counts, last_rows = self.counted()
        sums = counts if weights is None else np.bincount(self.index, weights, len(counts) + 1)[1:]
        each = self.labels, counts, sums.astype(np.float64), last_rows
        kind = self.categorical, self.spelling, self.ranked
        tally = Tally(*each, len(self), int(counts.sum()), 0, *kind)
        is_whole = self.categorical or np.count_nonzero(counts) == len(counts)
        return tally if is_whole else tally.only(counts > 0)

    def write_codes(self, positions: Ints, codes: Codes) -> None:
        """Write the dense code of each row, given each label's level or -1."""
        table = np.concatenate(([0], positions + 1)).astype(np.uint16)
        if len(self.index) <= _SHORT:
            codes[:] = table[self.index]
        elif np.array_equal(table, np.arange(len(table))):
            codes[:] = self.index
        else:
            look_up(self.index.astype(np.uint32, copy=False), table, codes)

    def without(self, missing: Iterable[Label]) -> "Column":
        """Turn some labels into gaps."""
        keys = {key(plain(label)) for label in missing}
        if not keys:
            return self
        kept = np.array([True, *(key(label) not in keys for label in self.labels.tolist())])
        return replace(self, index=self.index * kept[self.index])

    def values(self) -> Array:
        """Return the rows' labels, with NaN in a column of floats and None in any other."""
        if self.index.all():
            return self.labels[self.index - 1]
        if self.labels.dtype.kind == "f":
            return np.concatenate(([np.nan], self.labels))[self.index]
        return object_array([None, *self.labels.tolist()])[self.index]

    def floats(self) -> Floats:
        """Return the rows as floats, with NaN for gaps and for whatever is no number or date."""
        return np.concatenate(([np.nan], as_floats(self.labels)))[self.index]

    def numbers(self, what: str) -> Floats:
        """Return the rows as floats, with NaN for gaps."""
        labels = self.labels
        if labels.dtype == object:
            labels = np.where(self.used(), labels, 0)
            if strays := [label for label in labels.tolist() if not is_number(label)]:
                # One word makes a file's whole column text, and it is that word that is at fault.
                stray = min(strays, key=lambda label: str(label).lstrip("+-.")[:1].isdigit())
                raise InputError(f"{what} must be numbers, but one is {stray!r}. Correct it.")
        return np.concatenate(([np.nan], labels.astype(np.float64)))[self.index]


def from_distinct(
    labels: Sequence[Label], codes: Array, *, categorical: bool = False, ordered: bool = False
) -> Column:
    """Build from a library's own factorisation, in which -1 is a gap."""
    index = np.add(codes, 1, dtype=np.uint32, casting="unsafe")
    kept, places = _in_order(labels, ordered)
    if places != list(range(1, len(places) + 1)):
        index = np.array([0, *places], np.uint32).take(index)
    return Column(kept, index, categorical, ranked=ordered)


def _in_order(labels: Sequence[Label], ordered: bool) -> tuple[Array, list[int]]:
    """Merge equal labels, drop missing ones, and sort the rest unless `ordered`.

    Also return each given label's place among those, counted from 1, or 0 if it is missing.
    """
    if set(map(type, labels)) - {type(None)} in ({str}, {int}):  # The usual case needs no keys.
        keys = labels
        firsts = {label: label for label in labels if label is not None}
        order = list(firsts) if ordered else sorted(firsts)
    else:
        labels = [plain(label) for label in labels]
        keys, firsts = [None if is_missing(label) else key(label) for label in labels], {}
        for label_key, label in zip(keys, labels, strict=True):
            firsts.setdefault(label_key, label)
        firsts.pop(None, None)
        order = list(firsts)
        order = order if ordered else [order[i] for i in sort_order(list(firsts.values()))]
    places = {label_key: place for place, label_key in enumerate(order, 1)}
    return label_array([firsts[each] for each in order]), [places.get(each, 0) for each in keys]


def from_objects(values: Iterable[Any], name: Name) -> Column:
    """Factorise Python objects."""
    values = list(values)
    kinds = set(map(type, values))
    if not kinds <= {str, int, float, type(None)}:
        values = [None if value is np.ma.masked else plain(value) for value in values]
    keys = list(map(key, values)) if kinds & {bool, np.bool_} else values
    try:
        distinct = list(dict.fromkeys(keys))
    except TypeError as error:
        raise InputTypeError(
            f"Column {name!r} holds a value that cannot be a label ({error}): each argument must "
            "be a string, a number or another hashable value. Convert it, or drop the column."
        ) from None
    labels, places = _in_order(distinct if keys is values else list(map(unkey, distinct)), False)
    place_of = dict(zip(distinct, places, strict=True))
    return Column(labels, np.fromiter(map(place_of.__getitem__, keys), np.uint32, len(keys)))


def from_array(values: Array, name: Name, gaps: NDArray[np.bool_] | None = None) -> Column:
    """Factorise a 1-D array, of which `gaps` are missing whatever they hold."""
    if isinstance(values, np.ma.MaskedArray):
        values, gaps = values.data, np.ma.getmaskarray(values)
    kind = values.dtype.kind
    if kind == "c":
        raise InputError(
            f"Complex data not supported, as in column {name!r}. Convert it to labels."
        )
    if kind in "fMm":
        gaps = np.isnan(values) if gaps is None else gaps | np.isnan(values)
    if gaps is not None and gaps.any():
        seen = np.flatnonzero(~gaps)
        observed = from_array(values[seen], name)
        index = np.zeros(len(values), np.uint32)
        index[seen] = observed.index
        return replace(observed, index=index)
    if kind not in "biufMmUS" or not len(values):
        return from_objects(values.tolist(), name)
    if kind in "iuf":
        values = np.ascontiguousarray(values)
        low, high = values.min().item(), values.max().item()
        small = high - low < min(_DIRECT_RANGE, 16 * len(values)) and max(-low, high) < 2**31
        if small and (kind != "f" or np.array_equal(values, np.floor(values))):
            # The wrap-around of 32-bit integers cancels in the subtraction.
            index = values.astype(np.int32).view(np.uint32)
            index -= np.uint32((int(low) - 1) % 2**32)
            labels = np.arange(int(low), int(high) + 1)
            return Column(labels.astype(np.float64) if kind == "f" else labels, index)
    distinct, codes = np.unique(values, return_inverse=True)
    if kind in "if":
        labels = distinct.astype(np.int64 if kind == "i" else np.float64, copy=False)
        return Column(labels, np.add(codes, 1, dtype=np.uint32, casting="unsafe"))
    return from_distinct(list(distinct), codes)


def from_pandas(series: Any, name: Name) -> Column:
    """Factorise a pandas series, which may hold types that no other library has."""
    if series.dtype.name == "category":
        kind = series.dtype
        codes = series.array.codes
        return from_distinct(list(kind.categories), codes, categorical=True, ordered=kind.ordered)
    if type(getattr(series.dtype, "pyarrow_dtype", None)).__name__ == "DictionaryType":
        return from_arrow(series.array.__arrow_array__(), name)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufc":
        return from_array(series.to_numpy(), name)
    try:
        codes, distinct = series.array.factorize()
    except (TypeError, NotImplementedError):
        return from_objects(series, name)
    if series.dtype == object and any(label in (0, 1) for label in distinct):
        from pandas.api.types import infer_dtype

        if infer_dtype(series) != "integer":
            return from_objects(series, name)  # pandas may have merged True with 1.
    return from_distinct(list(distinct), codes)


def from_polars(series: Any, name: Name) -> Column:
    """Factorise a polars series."""
    kind = type(series.dtype).__name__
    if kind in ("Int128", "UInt128"):  # Arrow has no such type.
        return from_objects(series.to_list(), name)
    if kind not in ("Categorical", "Enum") or series.null_count() == len(series):
        return from_arrow(series.to_arrow(), name)
    # The categories may be shared by all columns everywhere, so look only at those in use.
    physical = from_arrow(series.to_physical().to_arrow(), name)
    rows = physical.counted()[1]
    labels = series.gather(np.maximum(rows, 1) - 1).to_list()
    labels = [label if row else None for label, row in zip(labels, rows, strict=True)]
    codes = physical.index - np.int64(1)
    return from_distinct(labels, codes, categorical=True, ordered=kind == "Enum")


def from_arrow(array: Any, name: Name) -> Column:
    """Factorise a pyarrow array."""
    import pyarrow as pa

    if getattr(array.type, "extension_name", "").startswith("pandas."):
        return from_pandas(array.to_pandas(), name)
    if pa.types.is_dictionary(array.type):
        if isinstance(array, pa.ChunkedArray) and any(
            x.dictionary.null_count for x in array.chunks
        ):
            # Arrow cannot join dictionaries that hold a null.
            plain_array = array.cast(array.type.value_type)
            return replace(from_arrow(plain_array, name), categorical=True)
        # Each chunk's labels may fill narrow indices, which all of them together would overflow.
        array = array.cast(pa.dictionary(pa.int32(), array.type.value_type, array.type.ordered))
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        if not array.null_count:
            return from_array(array.to_numpy(), name)
        gaps = array.is_null().to_numpy(zero_copy_only=False)
        if pa.types.is_floating(array.type):  # Old Arrow cannot fill the nulls of float16.
            return from_array(array.to_numpy(zero_copy_only=False), name, gaps)
        return from_array(array.fill_null(0).to_numpy(), name, gaps)
    if is_interval(array.type):
        return from_objects((ends and (*ends.values(),) for ends in array.to_pylist()), name)
    categorical = pa.types.is_dictionary(array.type)
    try:
        encoded = array if categorical else array.dictionary_encode()
    except pa.ArrowNotImplementedError:
        return from_objects(array.to_pylist(), name)
    codes = encoded.indices
    codes = codes.fill_null(-1) if codes.null_count else codes
    labels, ordered = _to_python(encoded.dictionary), encoded.type.ordered
    return from_distinct(labels, codes.to_numpy(), categorical=categorical, ordered=ordered)


def is_interval(kind: Any) -> bool:
    """Return whether an Arrow type holds pandas' intervals, as it does where pandas is absent."""
    return [kind.field(n).name for n in range(kind.num_fields)] == ["left", "right"]


def _to_python(array: Any) -> Any:
    """List an Arrow array's values. Only pandas holds nanoseconds, so without it they are cut."""
    import pyarrow as pa

    try:
        return array.to_pylist()
    except ValueError:
        zone = getattr(array.type, "tz", None)
        coarser = {unit("ns"): unit("us") for unit in (pa.duration, pa.time64)}
        coarser[pa.timestamp("ns", zone)] = pa.timestamp("us", zone)
        return array.cast(coarser.get(array.type, array.type), safe=False).to_pylist()


def arrow_labels(labels: Array) -> Any:
    """Make an Arrow array of labels, of the type that they suggest."""
    import pyarrow as pa

    values, kind = labels.tolist(), None
    # Arrow would cut pandas' nanoseconds.
    if labels.dtype == object and any(getattr(value, "nanosecond", 0) for value in values):
        kind = pa.timestamp("ns", values[0].tzinfo)
    elif labels.dtype == object and any(getattr(value, "nanoseconds", 0) for value in values):
        kind = pa.duration("ns")
    try:
        return pa.array(values, kind)
    except OverflowError:  # Arrow takes all whole numbers to be signed.
        return pa.array(values, pa.uint64())


def as_column(values: Any, name: Name) -> Column:
    """Factorise any one-dimensional sequence."""
    if isinstance(values, Column):
        return values
    library = type(values).__module__.partition(".")[0]
    if getattr(values, "ndim", 1) != 1 or not is_sequence(values):
        raise InputTypeError(
            f"{name!r} must be a one-dimensional sequence of labels, not {type(values).__name__}."
        )
    if isinstance(values, np.ndarray):
        return from_array(values, name)
    if library == "pandas":
        import pandas as pd

        series = values if type(values) is pd.Series else pd.Series(values, copy=False)
        return from_pandas(series, name)
    if library == "pyarrow":
        return from_arrow(values, name)
    if library == "polars" and str(values.dtype) != "Object":
        return from_polars(values, name)
    return from_objects(values, name)


def is_sequence(value: Any) -> bool:
    """Return whether this is a column or a row, and not a single label."""
    if isinstance(value, Column):
        return True
    if isinstance(value, str | bytes | dict | set | frozenset) or getattr(value, "ndim", 1) == 0:
        return False
    return hasattr(value, "__len__") and hasattr(value, "__getitem__")
