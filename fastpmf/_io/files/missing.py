"""The codes that mean a gap, matched in the same way in text and in typed values."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastpmf._base.checks import Mask
from fastpmf._io.files.text import clean, whole_or_point
from fastpmf._io.tables.column_options import labels_for
from fastpmf._schema.labels import Array, Label, Name, is_number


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
