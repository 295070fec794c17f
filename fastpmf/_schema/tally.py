"""One column's labels and their counts: all that is needed to decide what the column is."""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._schema.binning import are_numbers
from fastpmf._schema.labels import Array, Label, Name, key, label_array, merge_order
from fastpmf._schema.schema import Spelling

# No variable can have the first number of levels, so past it a sample of the second will do.
_MOST_LABELS, _SAMPLE = 2**17, 2**15
# A sample keeps so many labels at each end, since a tail is where rows differ most.
_ENDS = 2**10


@dataclass(frozen=True)
class Tally:
    """Each label's rows, their weight and the last of them, counted from 1.

    Tallies of a table's parts add up, in bounded memory: a sample has left `n_forgotten` labels
    out. Only a categorical column has labels with no rows, since they carry its order.
    """

    labels: Array
    counts: Ints
    masses: Floats
    last_rows: Ints
    n_rows: int
    n_cells: int
    n_forgotten: int = 0
    categorical: bool = False
    spelling: Spelling | None = None
    ranked: bool = False
    # Whether the weights are a design's, under which each row is one person.
    has_design: bool = False

    @classmethod
    def of_counts(cls, labels: Array, counts: Array, n_rows: int) -> "Tally":
        """Make a tally of labels whose rows are not at hand."""
        whole = np.ceil(counts).astype(np.int64)
        return cls(labels, whole, counts, np.zeros_like(whole), n_rows, int(whole.sum()))

    @property
    def n_distinct(self) -> int:
        """The number of labels, with those that were forgotten."""
        return len(self.labels) + self.n_forgotten

    @cached_property
    def is_numeric(self) -> bool:
        """Whether it has labels, and all are numbers."""
        return len(self.labels) > 0 and are_numbers(self.labels)

    @cached_property
    def people(self) -> Array:
        """How many people gave each label. Only whole weights stand for several."""
        are_frequencies = not self.has_design and (self.masses == np.rint(self.masses)).all()
        return self.masses if are_frequencies else self.counts

    def only(self, kept: Mask) -> "Tally":
        """Turn the other labels into gaps."""
        if kept.all():
            return self
        labels, counts, spelling = self.labels[kept], self.counts[kept], self.spelling
        if spelling is not None:
            spelling = replace(spelling, texts=tuple(compress(spelling.texts, kept)))
        return replace(
            self,
            # Numbers may have lain among text.
            labels=label_array(labels.tolist()) if labels.dtype == object else labels,
            counts=counts,
            spelling=spelling,
            masses=self.masses[kept],
            last_rows=self.last_rows[kept],
            n_cells=self.n_cells - int(self.counts.sum() - counts.sum()),
        )

    def without(self, labels: Iterable[Label]) -> "Tally":
        """Turn these labels into gaps."""
        if not (gone := set(labels)):
            return self
        return self.only(np.array([label not in gone for label in self.labels.tolist()], bool))

    def without_last_row(self, weight: float) -> "Tally":
        """Forget the last row, whose weight is given."""
        held, rows = self.last_rows == self.n_rows, self.n_rows - 1
        counts, masses = self.counts - held, self.masses - weight * held
        rest = replace(self, n_rows=rows, n_cells=self.n_cells - int(held.sum()))
        return replace(rest, counts=counts, masses=masses).only(counts > 0)

    def in_brief(self) -> "Tally":
        """Keep only the ends of very many labels."""
        if len(self.labels) <= _SAMPLE:
            return self
        ends = np.r_[:_ENDS, -_ENDS:0]
        return replace(
            self,
            labels=self.labels[ends],
            counts=self.counts[ends],
            masses=self.masses[ends],
            last_rows=self.last_rows[ends],
            n_forgotten=self.n_distinct - len(ends),
            spelling=self.spelling and replace(self.spelling, texts=()),
        )

    def __add__(self, later: "Tally") -> "Tally":
        kinds = {part.categorical for part in (self, later) if len(part.labels)}
        labels, places = _merge(self.labels, later.labels, keep_order=True in kinds)
        all_counts = np.append(self.counts, later.counts)
        all_rows = np.append(self.last_rows, later.last_rows + self.n_rows)
        counts, last_rows = _by_place(places, len(labels), all_counts, all_rows)
        masses = _sums(places, len(labels), np.append(self.masses, later.masses))
        n_forgotten = self.n_forgotten + later.n_forgotten
        if len(labels) > _MOST_LABELS:
            # Evenly spaced rows keep the quantiles, and any very common label.
            inner = masses[_ENDS:-_ENDS]
            step = inner.sum() / _SAMPLE or 1.0
            inner[:] = np.diff(np.rint(np.cumsum(inner) / step), prepend=0) * step
            # The last row may turn out to hold totals.
            kept = np.flatnonzero((masses > 0) | (last_rows == last_rows.max()))
            n_forgotten += len(labels) - len(kept)
            counts = np.add.reduceat(counts, kept)
            labels, masses, last_rows = labels[kept], masses[kept], last_rows[kept]
        sizes = self.n_rows + later.n_rows, self.n_cells + later.n_cells, n_forgotten
        ranked = self.ranked or later.ranked
        both = Tally(labels, counts, masses, last_rows, *sizes, kinds == {True}, ranked=ranked)
        # `Observations` make categories of a column only where no rule has acted on it.
        return both.only(counts > 0) if len(kinds) > 1 else both

    def relabel(self, column: Any) -> "Tally":
        """Replace raw cells by their labels, which a `Column` gives one to a row."""
        counts, last_rows = _by_place(
            column.index, len(column.labels) + 1, self.counts, self.last_rows
        )
        n_cells = max(self.n_cells - int(counts[0]), 0)
        found = replace(self, labels=column.labels, spelling=column.spelling, n_cells=n_cells)
        masses = _sums(column.index, len(counts), self.masses)
        return replace(found, counts=counts[1:], masses=masses[1:], last_rows=last_rows[1:])


class Tallies(dict[Name, Tally]):
    """A table's tallies, in the order of its columns."""

    # Tallies a column again, where the rows are at hand.
    count: Callable[[Name], Tally] | None = None

    def in_full(self, name: Name) -> Tally:
        """Return a tally with all its labels, if they can still be had."""
        return self.count(name) if self.count and self[name].n_forgotten else self[name]

    @cached_property
    def common_texts(self) -> set[str]:
        """The texts that three rows give, in any columns of a few labels."""
        counts: dict[Label, int] = {}
        for tally in self.values():
            if tally.labels.dtype == object and tally.n_distinct <= _ENDS:
                for label, count in zip(tally.labels.tolist(), tally.counts, strict=True):
                    counts[label] = counts.get(label, 0) + count
        return {label for label, count in counts.items() if count >= 3}


@dataclass(frozen=True)
class Case:
    """A column to be judged. The tallies of its whole `table` may be in brief."""

    name: Name
    tally: Tally
    table: Tallies
    # The columns that are tick boxes, as only their neighbours can show.
    boxes: Collection[Name]


def _by_place(places: Array, size: int, counts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Add up the counts that share a place, and keep the last of their rows."""
    last_rows = np.zeros(size, np.int64)
    np.maximum.at(last_rows, places, rows)
    return _sums(places, size, counts).astype(np.int64), last_rows


def _sums(places: Array, size: int, terms: Array) -> Floats:
    return np.bincount(places, terms, size).astype(np.float64)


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
