"""A column's codes: those that mean a gap, and what its file says of their labels and type."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastpmf._base.checks import Ints, Mask
from fastpmf._io.files.text import as_text, clean, whole_or_point
from fastpmf._io.tables.column_options import labels_for
from fastpmf._io.tables.columns import Column, from_distinct
from fastpmf._schema.labels import Array, Label, Name, is_number, key
from fastpmf._schema.schema import Variable

# Codes with no label that fill no more of the cells than this are slips, wherever they lie.
_STRAY_SHARE = 0.05


@dataclass(frozen=True)
class Codebook:
    """The label of each code that has one, and the codes that the file declares missing."""

    labels: Mapping[Label, str] = field(default_factory=dict)
    missing: tuple[Label, ...] = ()
    # Whether its numbers only name things, and whether they are kept in single precision.
    nominal: bool = False
    single: bool = False
    # What its text may stand for: "numbers" and "dates". Typed formats say that text is text.
    parsed: tuple[str, ...] = ()

    def as_typed(self, codes: Array, variable: Variable | None = None) -> Array:
        """Make 2.2 of single precision's 2.200000048, unless a model has the stored numbers."""
        if not self.single:
            return codes
        if variable is not None and variable.numeric:
            known = np.array(variable.edges or variable.labels, np.float64)
            with np.errstate(over="ignore"):
                if ((known.astype(np.float32) == known) & (_shortest(known) != known)).any():
                    return codes
        if codes.dtype != object:
            return _shortest(codes) if codes.dtype.kind == "f" else codes
        codes, are_floats = codes.copy(), np.array([isinstance(x, float) for x in codes], bool)
        codes[are_floats] = _shortest(codes[are_floats]).tolist()
        return codes

    def names_the_levels(self, codes: Array, sizes: Ints) -> bool:
        """Return whether this lists a column's answers, and does not just mark a few numbers.

        A scale with labels only at its ends, or an age with one for 99, stays numbers. A stray
        code among labelled ones changes nothing.
        """
        counts = dict(zip(codes.tolist(), sizes.tolist(), strict=True)) if self.labels else {}
        found = [self.labels[code] for code in counts if code in self.labels]
        if not found or (len(set(found)) < len(found) and not self.nominal):
            return False
        if not (strays := [code for code in counts if code not in self.labels]):
            return True
        # Negative codes say why there is no answer.
        named = [c for c in self.labels if c not in self.missing and not (is_number(c) and c < 0)]
        if len(named) < max(2, len(strays)) or not all(map(_is_plain, strays)):
            return False
        if sum(counts[code] for code in strays) <= _STRAY_SHARE * sum(counts.values()):
            return True
        # A list of answers has no holes at its start.
        first_two = sorted(filter(is_number, named))[:2]
        return not any(is_number(code) and 0 < code < max(first_two, default=0) for code in strays)

    def is_known_by_label(self, variable: Variable, codes: Array, sizes: Ints) -> bool:
        """Return whether a model has this column's labels as its levels, and not its codes."""
        if not self.labels or (variable.labels and variable.numeric):
            return False
        levels = set(map(key, variable.labels))
        lead = sum((label in levels) - (code in levels) for code, label in self.labels.items())
        return lead > 0 if lead else self.names_the_levels(codes, sizes)

    def texts(self, codes: Array, known: Mapping[Label, Label]) -> dict[Label, str]:
        """Label every code. A stray one is as it is `known` from a model, or as it is written."""
        strays = {code: str(known.get(code, as_text(code))) for code in codes.tolist()}
        # Two codes that are both "Other" are still two answers.
        uses = Counter(self.labels.values() if self.nominal else ())
        return strays | {c: f"{x} ({c})" if uses[x] > 1 else x for c, x in self.labels.items()}

    def labelled(self, codes: Array, known: Mapping[Label, Label]) -> Column:
        """Give a row to each code, with its label. The labels are in the order of the codes."""
        labels = list(map(self.texts(codes, known).get, codes.tolist()))
        return from_distinct(labels, np.arange(len(codes)), categorical=True, ordered=True)


def _shortest(numbers: Array) -> Array:
    import pyarrow as pa

    return np.array(pa.array(numbers.astype(np.float32)).cast(pa.string()).cast(pa.float64()))


def _is_plain(code: Label) -> bool:
    return isinstance(code, int | str) or (isinstance(code, float) and np.isfinite(code))


class Codes:
    """Some codes. A number matches however it is written, and text matches in any case."""

    def __init__(self, codes: Iterable[Label]) -> None:
        self.texts = tuple(dict.fromkeys(clean(str(code)) for code in codes))
        self._folded = {text.casefold() for text in self.texts}
        found = (float(t) if t.lstrip("-") == "inf" else whole_or_point(t) for t in self._folded)
        self._numbers = {number for number in found if number is not None}
        # A model may have single precision's numbers, which hold -9.9 only roughly.
        self._numbers |= {float(np.float32(x)) for x in self._numbers if abs(x) < 1e7}

    @classmethod
    def given(cls, option: Any, name: Name) -> "Codes":
        """Take those that `missing` or `not_missing` has for one column."""
        return cls(labels_for(name, option))

    def __contains__(self, value: Label) -> bool:
        if is_number(value):
            return value in self._numbers
        text = clean(str(value))
        is_a_number = bool(self._numbers) and whole_or_point(text) in self._numbers
        return is_a_number or text.casefold() in self._folded

    def among(self, labels: Array) -> Mask:
        """Mark the labels that are these codes."""
        if not self.texts:
            return np.zeros(len(labels), bool)
        if labels.dtype.kind in "iuf":
            return np.isin(labels, list(self._numbers))
        return np.array([label in self for label in labels.tolist()], bool)
