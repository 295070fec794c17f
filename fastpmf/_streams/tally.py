"""One column's labels and their counts, merged over parts in bounded memory."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._schema import guesses
from fastpmf._schema.labels import Array, Label, Name, key, label_array, merge_order
from fastpmf._schema.schema import Spelling, Variable, check_level_count
from fastpmf._tables.columns import Column
from fastpmf._tables.encode import Rules, learn_variable

# No variable can have the first number of levels, so past it a sample of the second will do.
_MOST_LABELS, _SAMPLE = 2**17, 2**15


@dataclass(frozen=True)
class Tally:
    """`n_distinct` adds up the parts' distinct labels, for when `labels` is only a `sample`."""

    labels: Array
    counts: Ints
    n_distinct: int
    categorical: bool = False
    spelling: Spelling | None = None
    sample: bool = False

    @classmethod
    def of(cls, column: Column) -> "Tally":
        """Count one part. Unused categories stay, since they carry the order."""
        counts = column.counts()
        kept = slice(None) if column.categorical else counts > 0
        return cls(
            column.labels[kept], counts[kept], int(np.count_nonzero(counts)), column.categorical
        )

    def __add__(self, other: "Tally") -> "Tally":
        labels, places = _merge(self.labels, other.labels, self.categorical or other.categorical)
        counts = np.bincount(places, np.append(self.counts, other.counts), len(labels)).astype(
            np.int64
        )
        sample = self.sample or other.sample
        if len(labels) > _MOST_LABELS:
            # Evenly spaced rows keep the quantiles, and any very common label.
            step = max(1, counts.sum() // _SAMPLE)
            counts = np.diff(np.cumsum(counts) // step, prepend=0) * step
            labels, counts, sample = labels[counts > 0], counts[counts > 0], True
        n_distinct, categorical = (
            self.n_distinct + other.n_distinct,
            self.categorical or other.categorical,
        )
        return Tally(labels, counts, n_distinct, categorical, sample=sample)

    def relabel(self, column: Column) -> "Tally":
        """Replace raw cells by their labels, which `column` gives one to a row."""
        counts = np.bincount(column.index, self.counts, len(column.labels) + 1)[1:].astype(np.int64)
        return replace(self, labels=column.labels, counts=counts, spelling=column.spelling)

    def variable(self, name: Name, rules: Rules) -> Variable | None:
        """Find the levels or bins, or None for an identifier."""
        column = Column(self.labels, np.empty(0, np.uint32), self.categorical, self.spelling)
        if not self.sample:
            return learn_variable(name, column, rules, self.counts)
        guess, size = not (self.categorical or name in rules.exact), self.counts.sum()
        is_named = name in rules.binning.named
        may_drop = (
            guess and rules.drop_identifiers and not is_named and name not in rules.binning.shapes
        )
        # Whole numbers cannot be more distinct than their range allows.
        room = np.ptp(self.labels.astype(np.float64)) + 1 if self.labels.dtype != object else size
        if may_drop and guesses.is_identifier(self.labels, min(self.n_distinct, room), size):
            return None
        if not (is_named or (guess and rules.bin_numbers and guesses.needs_bins(self.labels))):
            check_level_count(name, max(self.n_distinct, _MOST_LABELS))
        return learn_variable(name, column, replace(rules, drop_identifiers=False), self.counts)


def _merge(ours: Array, theirs: Array, keep_order: bool) -> tuple[Array, Ints]:
    """Return the union, and the place in it of each of our labels and then of theirs."""
    if not len(ours) or not len(theirs):
        return (ours if len(ours) else theirs), np.arange(len(ours) + len(theirs))
    if ours.dtype.kind in "if" and theirs.dtype.kind in "if" and not keep_order:
        return np.unique(np.append(ours, theirs), return_inverse=True)
    first, second = ours.tolist(), theirs.tolist()
    known = set(map(key, first))
    labels: list[Label] = merge_order(first, second, [x for x in second if key(x) not in known])
    places: dict[Hashable, int] = {key(label): place for place, label in enumerate(labels)}
    return label_array(labels), np.array([places[key(label)] for label in first + second])
