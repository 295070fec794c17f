"""Labels: how they compare, sort and become arrays."""

import datetime as dt
import numbers
import re
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastpmf._schema.dates import seconds

Label: TypeAlias = Any
Name: TypeAlias = Any
Array: TypeAlias = NDArray[Any]

_NUMBERS = int, float, Decimal, numbers.Real
_NUMERAL = re.compile(r"[+-]?([0-9]{1,40}(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?")
_TOTAL = re.compile(
    r"\b((sub|sous-)?tota(l|ls|le|li|les|lt|al|ux)|all|sum|summe|summa|both|overall|(ins)?gesamt"
    r"|zusammen|alle|ensemble|tous|toutes|tod[oa]s|amb[oa]s|tutti|i alt|yhteensä|razem|ogółem"
    r"|celkem|összesen|toplam|всего|итого|усього|σύνολο|المجموع|合計|合计|総数|總計|总计|계|합계)\b"
)


def plain(label: Label) -> Label:
    """Turn a NumPy scalar into the Python value that it equals."""
    if not isinstance(label, np.generic):
        return label
    if label.dtype.kind in "Mm" and isinstance(label.item(), int):
        # Nanoseconds would come back as a bare integer.
        rounded = label.astype(f"{label.dtype.kind}8[us]")
        return rounded.item() if rounded == label else label
    return float(label) if isinstance(label, np.floating) else label.item()


def is_missing(label: Label) -> bool:
    """Return whether `label` is None, NaN, NaT, masked or pandas' NA."""
    if isinstance(label, str | int):
        return False
    if label is None or label is np.ma.masked:
        return True
    pandas = sys.modules.get("pandas")
    return (pandas is not None and label is pandas.NA) or (label != label) is True  # noqa: PLR0124


def is_number(label: Label) -> bool:
    """Return whether `label` is a real number. Booleans are not."""
    return isinstance(label, _NUMBERS) and not isinstance(label, bool)


def as_floats(labels: Array) -> NDArray[np.float64]:
    """Return labels as floats, with NaN for whatever is neither a number nor a date."""
    if labels.dtype.kind in "iuf":
        return np.asarray(labels, np.float64)
    return np.array([as_float(label) for label in labels.tolist()], np.float64)


def as_float(label: Label) -> float:
    """Do as `as_floats` does, for one label."""
    if is_number(label):
        return float(label)
    return seconds(label) if isinstance(label, dt.date) else np.nan


def is_named_total(label: Label) -> bool:
    """Return whether `label` is a common word for a total. Sums alone show one in other words."""
    return isinstance(label, str) and bool(_TOTAL.search(label.casefold()))


def key(label: Label) -> Hashable:
    """Return a dict key under which 1 equals 1.0, but not True."""
    return (bool, label) if isinstance(label, bool) else label


def unkey(label_key: Any) -> Label:
    """Undo `key`."""
    is_wrapped = isinstance(label_key, tuple) and len(label_key) == 2 and label_key[0] is bool
    return label_key[1] if is_wrapped else label_key


def retyped(label: Label) -> Label:
    """Return what a change of column type can turn `label` into, or None."""
    if isinstance(label, bool):
        return int(label)
    if type(label) is float and label % 1 > 0 and np.float32(label).item() == label:
        return float(str(np.float32(label)))
    if is_number(label):
        return bool(label) if label in (0, 1) else None
    if isinstance(label, dt.time):
        return dt.datetime.combine(dt.date.min, label, None) - dt.datetime.min
    if isinstance(label, dt.timedelta):
        return (dt.datetime.min + label).time() if label.days == 0 else None
    if isinstance(label, dt.datetime):
        return label.date() if label.time() == dt.time() and not label.tzinfo else None
    return dt.datetime.combine(label, dt.time()) if isinstance(label, dt.date) else None


def from_text(label: Label) -> Label:
    """Return the number or the truth value that a text spells, and any other label as it is."""
    if not isinstance(label, str):
        return label
    if _NUMERAL.fullmatch(text := label.strip().lower()):
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    return {"true": True, "false": False}.get(text, label)


def numerals(labels: Iterable[Label]) -> dict[Hashable, str]:
    """Map the key of each number that just one text among `labels` spells, to that text."""
    pairs = [(key(value), text) for text in labels if (value := from_text(text)) is not text]
    uses = Counter(value for value, _ in pairs)
    return {value: text for value, text in pairs if uses[value] == 1}


def loose_name(name: Name) -> str:
    """Return what the spellings of one name have in common, as "Q1 " and "q1" do, or 1 and "1"."""
    return str(name).strip().casefold()


def sort_order(labels: Sequence[Label]) -> list[int]:
    """Order numbers by value first, then every other type within itself."""
    kinds = ["" if is_number(label) else type(label).__name__ for label in labels]
    try:
        return sorted(range(len(labels)), key=lambda i: (kinds[i], labels[i]))
    except TypeError:
        return sorted(range(len(labels)), key=lambda i: (kinds[i], repr(labels[i])))


def merge_order(
    ours: Sequence[Label], theirs: Sequence[Label], new: Sequence[Label]
) -> list[Label]:
    """Add their `new` labels to ours. The result is sorted if both sides were."""
    labels = [*ours, *new]
    if new and all(sort_order(side) == list(range(len(side))) for side in (ours, theirs)):
        return [labels[i] for i in sort_order(labels)]
    return labels


def object_array(items: Iterable[Any]) -> Array:
    """Make a 1-D array of objects, even of tuples."""
    return np.fromiter(items, object)


def label_array(labels: Sequence[Label]) -> Array:
    """Make an array of a native type where that keeps every label's own, else of objects."""
    kinds = set(map(type, labels))
    if kinds in ({bool}, {float}) or (kinds == {int} and max(map(abs, labels)) < 2**63):
        return np.array(labels)
    return object_array(labels)
