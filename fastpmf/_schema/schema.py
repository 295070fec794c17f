"""The schema: each variable's name, labels and encoder."""

import datetime as dt
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse, groupby
from operator import is_
from typing import Any, Generic, TypeVar

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask, check_integer
from fastpmf._base.errors import AbsentKeyError, InputError, InputTypeError, listing, suggestion
from fastpmf._schema.contents import TIE, Contents
from fastpmf._schema.dates import from_iso, seconds
from fastpmf._schema.labels import (
    Array,
    Label,
    Name,
    as_floats,
    from_text,
    is_missing,
    is_number,
    key,
    label_array,
    loose_name,
    merge_order,
    numerals,
    plain,
    retyped,
    sort_order,
)
from fastpmf._schema.order import Order, natural_order
from fastpmf._schema.unseen_numbers import readable_range

MAX_LEVELS = 65_535
_VAST = 1e100
# The level that stands for every text which only one person typed, and that of a box with no tick.
POOL, BLANK = "(other text)", ""

Value = TypeVar("Value")


@dataclass(frozen=True)
class Spelling:
    """How a file wrote a column, so that later files are read and filled the same way."""

    kind: str  # "text", "number", "date" or "tick"
    texts: tuple[str, ...] = ()  # One per label; none if the labels are bins.
    decimal: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    # For one option of a multiple choice: the column, the mark between its options, and this one.
    choice: tuple[str, ...] = ()
    # The value labels of an SPSS or Stata file, as pairs of a code and its label, by code.
    codebook: tuple[tuple[Label, str], ...] = ()
    # For a tick box: the columns that are all blank for someone who had left, and so has a gap.
    signs_of_staying: tuple[str, ...] = ()
    # Numbers that were taken for gaps unasked. They are no evidence, but are never overwritten.
    guessed_gaps: tuple[int, ...] = ()


@dataclass(frozen=True)
class Variable:
    """One variable. If it is binned, bin `i` ends at `edges[i]` and `labels` are the medians."""

    name: Name
    labels: tuple[Label, ...]
    edges: tuple[float, ...] | None = None
    spelling: Spelling | None = None
    declared: bool = field(default=False, compare=False)
    # Whether the labels came in an order of their own, as a categorical column's do.
    ordered: bool = field(default=False, compare=False)
    # Whether the user chose that order, which then holds even if it is the alphabet's.
    ranked: bool = field(default=False, compare=False)
    # What the bins held. A first-format file did not keep it.
    contents: Contents | None = field(default=None, compare=False)
    # The number and the stretch of the bins, if they were chosen to suit a shape.
    automatic_bins: tuple[int, float] | None = field(default=None, compare=False)
    # The form of its factor in a model, and the numbers that this took from the data before a fit.
    shape: str = field(default="free", compare=False)
    constants: tuple[float, ...] = field(default=(), compare=False)
    # The number of its group of dependent variables, and its place in that.
    group: tuple[int, int] | None = field(default=None, compare=False)
    # Whether the model reads its values themselves, and whether the classes share its variance.
    exact: bool = field(default=False, compare=False)
    equal_variance: bool = field(default=False, compare=False)
    # The column whose gaps mean "not asked", if this is the yes/no variable that is made from it.
    asked_of: Name | None = None
    # If its levels came as plain numbers, and not as categories: the people for each.
    people_per_number: float = field(default=0.0, compare=False)

    def __post_init__(self) -> None:
        check_level_count(self.name, len(self.labels))

    @property
    def is_free(self) -> bool:
        """Whether no shape holds its table to a form."""
        return self.shape == "free"

    @cached_property
    def array(self) -> Array:
        """The labels as an array."""
        return label_array(self.labels)

    @cached_property
    def numeric(self) -> bool:
        """Whether every label is a number."""
        return all(map(is_number, self.labels))

    @property
    def is_date(self) -> bool:
        """Whether it is binned, and its values are the seconds that dates count as."""
        return self.contents is not None and self.contents.epoch is not None

    @cached_property
    def texts(self) -> tuple[str, ...]:
        """The labels as their file spelt them."""
        spelt = self.spelling.texts if self.spelling else ()
        return spelt if len(spelt) == len(self.labels) else tuple(map(str, self.labels))

    @cached_property
    def order(self) -> Ints:
        """The levels from first to last, which for sorted text may differ from their own order."""
        return np.array(self._natural.levels) if self._natural else np.arange(len(self.labels))

    @cached_property
    def places(self) -> Ints:
        """Each level's place in `order`."""
        return np.argsort(self.order)

    @property
    def has_order(self) -> bool:
        """Whether `order` means something, and is not merely alphabetical."""
        is_scale = self._natural is not None and self._natural.whole
        is_chosen = self.declared or self.ordered or self.ranked
        return self.numeric or self.is_date or is_chosen or is_scale

    @property
    def has_own_order(self) -> bool:
        """Whether it has an order, and not only the alphabet's that a categorical column keeps."""
        is_sorted = all(isinstance(x, str) for x in self.labels) and list(self.labels) == sorted(
            self.labels
        )
        return (replace(self, ordered=False) if is_sorted else self).has_order

    @cached_property
    def synonyms(self) -> dict[Label, Label]:
        """Map each level's other spelling in a codebook, its code or its label, to the level."""
        book = self.spelling.codebook if self.spelling else ()
        codes = {str(code): code for code, _ in book}
        # Where the code 1 has the label "2", a bare 2 could be either.
        if not book or any(codes.get(label, code) != code for code, label in book):
            return {}
        levels, uses = set(map(key, self.labels)), Counter(label for _, label in book)
        # An update may have brought a code that has no label.
        strays = (x for x in self.labels if isinstance(x, str) and x not in uses and x.isdecimal())
        book += tuple((int(text), text) for text in strays)
        both_ways = (*book, *((label, code) for code, label in book if uses[label] == 1))
        return {other: own for other, own in both_ways if own in levels and other not in levels}

    @cached_property
    def _natural(self) -> Order | None:
        book = self.spelling.codebook if self.spelling and self.spelling.kind != "tick" else ()
        places = {label: place for place, (_, label) in enumerate(book)}
        if not self.declared and any(label in places for label in self.labels):
            ranks = [places.get(label, len(book)) for label in self.labels]
            return Order(np.argsort(ranks, kind="stable").tolist(), whole=True)
        found = None if self.declared or self.ranked else natural_order(self.labels)
        return found if found and list(self.labels) == sorted(self.labels) else None

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        # A frame of the same file may still hold as text what the reader parsed.
        spelt = enumerate(self.texts if self.spelling else ())
        places = {key(label): place for place, label in (*spelt, *enumerate(self.labels))}
        return {other: places[own] for other, own in self.synonyms.items()} | places

    def position(self, label: Label) -> int:
        """Find the level of `label`, or -1."""
        if self.edges is not None:
            if type(label) is float or is_number(label):
                return bisect_left(self.edges, float(label))
            is_read = isinstance(label, dt.date) and self.is_date
            return bisect_left(self.edges, seconds(label)) if is_read else -1
        position = self._positions.get(key(label) if type(label) is bool else label)
        return self._positions.get(key(retyped(label)), -1) if position is None else position

    def positions(self, labels: Array) -> Ints:
        """Find the level of each label, or -1."""
        if self.edges is not None and labels.dtype.kind in "iuf":
            return np.searchsorted(self.edges, labels)
        if self.edges is None and labels.dtype == self.array.dtype and self._has_just(labels):
            return np.arange(len(labels))
        return np.array([self.position(label) for label in labels.tolist()], np.int64)

    def own(self, label: Label) -> Label:
        """Return a number that came as text, or the reverse, in the type that the levels have."""
        if self.position(label) >= 0:
            return label
        if not isinstance(label, str):
            return self._numerals.get(key(label), label)
        if self.is_date:
            return from_iso(label)
        # Where training had decimal commas, "1.500" has two readings.
        is_open = self.spelling is not None and self.spelling.decimal == "," and "." in label
        value = label if is_open else from_text(label)
        return value if self.numeric or self.position(value) >= 0 else label

    def own_labels(self, labels: Array) -> Array:
        """Do as `own` does for each label. If none changes, return the very array."""
        if not (self._numerals or (labels.dtype == object and self._takes_numbers)):
            return labels
        given = labels.tolist()
        own = list(map(self.own, given))
        return labels if all(map(is_, own, given)) else label_array(own)

    @cached_property
    def _takes_numbers(self) -> bool:
        return bool(self.synonyms) or not all(isinstance(label, str) for label in self.labels)

    @cached_property
    def _numerals(self) -> dict[Hashable, str]:
        # Beside a codebook, a number is a code, and `synonyms` has those that are clear.
        return {} if self.spelling and self.spelling.codebook else numerals(self.labels)

    def _has_just(self, labels: Array) -> bool:
        if len(labels) != len(self.labels):
            return False
        # Among objects, True would pass for 1.
        is_plain = labels.dtype != object or set(map(type, self.labels)) == {str}
        return is_plain and tuple(labels.tolist()) == self.labels

    @cached_property
    def pool(self) -> int:
        """The level of typed answers, or -1."""
        return self.labels.index(POOL) if self.edges is None and POOL in self.labels else -1

    @cached_property
    def guessed_gaps(self) -> tuple[int, ...]:
        """The numbers that are read as gaps, although nobody named them."""
        return self.spelling.guessed_gaps if self.spelling else ()

    def read(self, labels: Array) -> tuple[Ints, Mask]:
        """Find the level that each label counts as, or -1. Also mark those that are unseen."""
        positions = self.positions(labels)
        if self.is_date:
            positions[np.fromiter(map(is_number, labels.tolist()), bool)] = -1
        if self.pool >= 0:
            is_text = np.array([isinstance(label, str) for label in labels.tolist()], bool)
            positions = np.where(is_text & (positions < 0), self.pool, positions)
        if not self.guessed_gaps:
            return positions, positions < 0
        are_gaps = np.any([labels == code for code in self.guessed_gaps], axis=0)
        return np.where(are_gaps, -1, positions), (positions < 0) & ~are_gaps

    @property
    def reads_other_numbers(self) -> bool:
        """Whether it has no bins, and yet reads some numbers that are not among its levels."""
        return self._readable is not None

    def nearest(self, labels: Array) -> Ints:
        """Find the level nearest to each number that is read although it is no level, or -1."""
        if self._readable is None:
            return np.full(len(labels), -1)
        values, (low, high, order, borders) = as_floats(labels), self._readable
        return np.where((low <= values) & (values <= high), order[borders.searchsorted(values)], -1)

    @cached_property
    def _readable(self) -> tuple[float, float, Ints, Floats] | None:
        """The range that `nearest` reads, the rising levels, and the values that part them."""
        if not (self.people_per_number and self.edges is None and self.numeric):
            return None
        order = self.numbers().argsort(kind="stable")
        values = self.numbers()[order]
        if len(values) < 2 or not np.isfinite(values).all():
            return None
        # Codes recur, and have no shape.
        ends = readable_range(values, self.people_per_number <= 2 or not self.is_free)
        if self.shape == "normal":
            ends = -_VAST, _VAST
        return ends and (*ends, order, values[:-1] / 2 + values[1:] / 2)

    def without_pool(self, probabilities: Floats) -> Floats:
        """Rule out the pool, which is nobody's answer, along the last axis."""
        if self.pool < 0:
            return probabilities
        kept = probabilities + 1e-300
        kept[..., self.pool] = 0
        return np.asarray(kept / kept.sum(axis=-1, keepdims=True))

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The bins' range in training, widened by itself each way. A number beyond it is far."""
        assert self.contents is not None
        low, high = self.contents.quantiles[[0, -1], [0, -1]].tolist()
        return low - (high - low), high + (high - low)

    def require(self, label: Label) -> int:
        """Find the level that `label` counts as, which must exist."""
        position = self.position(plain(label)) if isinstance(label, Hashable) else -1
        if position < 0 and is_number(label):
            position = int(self.nearest(np.array([float(label)]))[0])
        if position < 0:
            raise InputError(
                f"{label!r} is not a level of {self.name!r}. {suggestion(label, self.labels)}"
            )
        return position

    def numbers(self) -> Floats:
        """Return each level's value: a bin's mean, or the label, with booleans as 0 and 1."""
        if self.contents is not None:
            return self.contents.means
        if not (self.numeric or self.array.dtype == bool):
            raise InputError(
                f"{self.name!r} has labels that are not numbers ({listing(self.labels, 3)}), "
                "so it has no mean. Use predict or predict_proba."
            )
        return self.array.astype(np.float64)

    @cached_property
    def quantities(self) -> Floats:
        """What each level counts as among numbers: its value, or else its place in `order`."""
        return self.numbers() if self.numeric or self.is_date else self.places.astype(np.float64)

    def values_of(self, levels: Ints, known: Floats | None) -> Floats:
        """Return cells' values: those that are `known`, and else their levels' own.

        An infinite value counts as the nearest finite one of training.
        """
        if known is None:
            return self.quantities[levels]
        if np.isfinite(known).all():
            return known
        ends = self.numbers() if self.contents is None else self.contents.quantiles
        values = np.where(np.isnan(known), self.numbers()[levels], known)
        return np.nan_to_num(values, posinf=ends.max(), neginf=ends.min())

    def value_of(self, level: int, known: float) -> float:
        """Do as `values_of` does, for one cell."""
        if math.isinf(known):
            return float(self.values_of(np.array([level]), np.array([known]))[0])
        return self.quantities.item(level) if math.isnan(known) else known

    def quantiles(self, probabilities: Floats, chances: Floats) -> Floats:
        """Return the quantiles, of shape (rows, chances), of distributions over the levels."""
        order = np.argsort(self.numbers(), kind="stable")
        rising = probabilities[:, order]
        running = np.cumsum(rising, axis=1)
        wanted = np.maximum(chances * running[:, -1:] - TIE, 1e-300)
        places = (running[:, None] < wanted[..., None]).sum(axis=2)
        if self.contents is None:
            return np.asarray(self.numbers()[order[places]])
        own = np.take_along_axis(rising, places, axis=1)
        within = 1 - (np.take_along_axis(running, places, axis=1) - chances) / np.maximum(
            own, 1e-300
        )
        return self.contents.at(order[places], within)

    def moments(self, factor: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the deviation in each class of a factor, or of a stack of them."""
        values = self.numbers()[:, None]
        within = 0.0 if self.contents is None else self.contents.deviations[:, None]
        unit = np.abs(values).max() or 1.0
        means = (factor * values).sum(axis=-2)
        squares = (values / unit - means[..., None, :] / unit) ** 2 + (within / unit) ** 2
        return means, unit * np.sqrt((factor * squares).sum(axis=-2))

    def draw_values(self, levels: Ints, rng: np.random.Generator) -> Array:
        """Return each level's label, or for a bin, a number drawn within it."""
        return self.array[levels] if self.contents is None else self.contents.draw(levels, rng)

    def pooled(self, other: "Variable", sizes: Floats) -> "Variable":
        """Return these bins with the other side's values in them too. See `Contents.pooled`."""
        # A first-format file kept only the medians.
        ours, theirs = (v.contents or Contents.of_single(v.numbers()) for v in (self, other))
        contents = ours.pooled(theirs, sizes, self.edges or ())
        medians = contents.at(np.arange(len(self.labels)), np.full(len(self.labels), 0.5))
        return self.labelled_by(contents, medians)

    def labelled_by(self, contents: Contents, medians: Floats) -> "Variable":
        """Return these bins with other `contents`, each labelled by about its median."""
        # An empty bin's label may lie between the values that the data can have.
        near, exact = contents.rounded(medians).tolist(), contents.written(medians).tolist()
        variable = replace(self, contents=contents)
        labels = (x if variable.position(x) == n else exact[n] for n, x in enumerate(near))
        return replace(variable, labels=tuple(labels))

    def written_edges(self) -> tuple[Label, ...]:
        """Return the edges as `bins` takes them: those of dates as dates."""
        edges = np.array(self.edges or ())
        return tuple((edges if self.contents is None else self.contents.written(edges)).tolist())

    def answered(self, values: Floats) -> Array:
        """Return means or quantiles as a query gives them: those of dates as NumPy's times."""
        return values.round().astype(np.int64).astype("datetime64[s]") if self.is_date else values

    def with_labels(self, labels: Sequence[Label]) -> "Variable":
        """Return this variable with other levels."""
        spelling = self.spelling
        if spelling is not None:
            texts = dict(zip(map(key, self.labels), self.texts, strict=True))
            spelling = replace(spelling, texts=tuple(texts.get(key(x), str(x)) for x in labels))
        return replace(self, labels=tuple(labels), spelling=spelling)


def check_level_count(name: Name, count: int) -> None:
    """Refuse more levels than a code can hold."""
    if count > MAX_LEVELS:
        raise InputError(
            f"{name!r} has {count:,} levels, over the limit of {MAX_LEVELS:,}. "
            "Group its rare levels, bin it, or leave it out."
        )


def declare(name: Name, levels: Any) -> Variable:
    """Make a variable from a count of levels, or from its labels."""
    if isinstance(levels, str | bytes) or not isinstance(levels, Iterable):
        count = check_integer(f"The number of levels of {name!r}", levels, 1)
        check_level_count(name, count)
        return Variable(name, tuple(range(count)), declared=True)
    labels = [plain(label) for label in levels]
    if isinstance(levels, set | frozenset):
        labels = [labels[i] for i in sort_order(labels)]
    if not labels or any(map(is_missing, labels)):
        raise InputError(f"The levels of {name!r} must be one or more labels, without None or NaN.")
    check_distinct(labels, f"The levels of {name!r}")
    return Variable(name, tuple(labels), declared=True)


def check_distinct(items: Sequence[Any], what: str) -> None:
    """Refuse repeated or unhashable names or labels."""
    try:
        counts = Counter(map(key, items))
    except TypeError as error:
        raise InputTypeError(
            f"{what} must be values such as strings or numbers: {error}."
        ) from None
    if len(counts) < len(items):
        repeated = dict.fromkeys(item for item in items if counts[key(item)] > 1)
        raise InputError(f"{what} hold duplicates: {listing(repeated)}. Make each one distinct.")


def check_names(names: Iterable[Any], count: int | None = None) -> tuple[Name, ...]:
    """Return distinct, plain names, `count` of them if it is given."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InputTypeError(f"variables must be a sequence of names, not {names!r}.")
    checked = tuple(map(plain, names))
    check_distinct(checked, "The column names")
    if count is not None and len(checked) != count:
        raise InputError(f"There are {len(checked)} names for {count} variables. Give one each.")
    return checked


def declare_all(names: Sequence[Name], levels: Any) -> list[Variable]:
    """Make variables from one count for all, or from a count or labels for each."""
    if isinstance(levels, Mapping):
        if set(levels) != set(names):
            raise InputError(
                f"levels and the variables differ in {listing(set(levels) ^ set(names))}. "
                "Give levels for each variable, under its name."
            )
        levels = [levels[name] for name in names]
    elif isinstance(levels, str) or not isinstance(levels, Iterable):
        shared = declare("each variable", levels).labels
        return [Variable(name, shared, declared=True) for name in names]
    levels = list(levels)
    if len(levels) != len(names):
        raise InputError(
            f"levels has {len(levels)} entries for {len(names)} variables. "
            "Give one count for all, or a count or labels for each."
        )
    return [declare(name, labels) for name, labels in zip(names, levels, strict=True)]


class Schema:
    """Variables in order. `columns` also names the table's columns that were left out.

    A variable that says who was asked is no column, since it is read from another's gaps.
    """

    def __init__(
        self, variables: Iterable[Variable], columns: Sequence[Name] | None = None
    ) -> None:
        self.variables = tuple(variables)
        self.names = tuple(variable.name for variable in self.variables)
        own = (variable.name for variable in self.variables if variable.asked_of is None)
        self.columns = tuple(own if columns is None else columns)
        self.sizes: Ints = np.array([len(variable.labels) for variable in self.variables], np.int64)
        self.offsets: Ints = np.concatenate(([0], np.cumsum(self.sizes)))
        self._indices = {name: index for index, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.variables)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self.variables)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, Hashable) and name in self._indices

    def __getitem__(self, name: Name) -> Variable:
        return self.variables[self.index(name)]

    @property
    def owners(self) -> Ints:
        """Each stacked level's variable, by its place."""
        return np.arange(len(self)).repeat(self.sizes)

    @cached_property
    def entries(self) -> dict[Name, tuple[Variable, int]]:
        """Map each name to its variable and its first stacked level."""
        return dict(
            zip(self.names, zip(self.variables, self.offsets.tolist(), strict=False), strict=True)
        )

    @cached_property
    def choices(self) -> dict[Name, tuple[str, ...]]:
        """Map each variable that is an option of a multiple choice to its `Spelling.choice`."""
        return {v.name: v.spelling.choice for v in self if v.spelling and v.spelling.choice}

    @cached_property
    def boxes(self) -> dict[Name, tuple[str, ...]]:
        """Map each tick box to its `Spelling.signs_of_staying`."""
        spelt = ((v.name, v.spelling) for v in self if v.spelling)
        return {name: own.signs_of_staying for name, own in spelt if own.kind == "tick"}

    @cached_property
    def skipped(self) -> dict[Name, Name]:
        """Map each variable in which a gap means "not asked" to its yes/no variable."""
        return {v.asked_of: v.name for v in self if v.asked_of is not None and v.asked_of in self}

    @cached_property
    def dependent(self) -> tuple[tuple[Name, ...], ...]:
        """The names in each group of dependent variables."""
        places = sorted((v.group, n) for n, v in enumerate(self) if v.group is not None)
        groups = groupby(places, key=lambda place: place[0][0])
        return tuple(tuple(self.names[n] for _, n in members) for _, members in groups)

    @cached_property
    def has_grouped_numbers(self) -> bool:
        """Whether some group is one of numbers."""
        return any(variable.exact and variable.group is not None for variable in self)

    @cached_property
    def binned(self) -> tuple[Name, ...]:
        """The variables whose levels are bins."""
        return tuple(v.name for v in self if v.edges is not None)

    @cached_property
    def exact_bins(self) -> tuple[Name, ...]:
        """The binned variables whose values a model reads, so that codes alone do not do."""
        return tuple(v.name for v in self if v.exact and v.edges is not None)

    @cached_property
    def exact_levels(self) -> tuple[Name, ...]:
        """The unbinned variables whose values a model reads, where they lie between the levels."""
        return tuple(v.name for v in self if v.exact and v.reads_other_numbers)

    @cached_property
    def by_loose_name(self) -> dict[str, list[Name]]:
        """List the names that a query may hold, by what their spellings have in common."""
        found: dict[str, list[Name]] = {}
        sources = (choice[0] for choice in self.choices.values())
        for name in dict.fromkeys((*self.names, *self.columns, *sources)):
            found.setdefault(loose_name(name), []).append(name)
        return found

    def respelt(self, names: Collection[Name]) -> dict[Name, Name]:
        """Map those of `names` that are ours in another case or type to ours, if that is absent."""
        found: dict[Name, Name] = {}
        given = set(names)
        for name in filterfalse(self._indices.__contains__, names):
            alike = self.by_loose_name.get(loose_name(name), ())
            if name in alike or not (absent := [own for own in alike if own not in given]):
                continue
            if absent[1:] or absent[0] in found.values():
                theirs = [each for each in names if loose_name(each) == loose_name(name)]
                raise InputError(
                    f"The data's {listing(theirs)} and the model's {listing(absent)} can be "
                    "matched in more than one way. Name the columns as in training."
                )
            found[name] = absent[0]
        return found

    def options_of(self, column: Name) -> list[Name]:
        """List the variables that a multiple-choice column was split into, if any."""
        return [name for name, choice in self.choices.items() if choice[0] == str(column)]

    def reader_of(self, column: Name) -> Variable | None:
        """Find the variable that says how to read a column. A multiple choice has no labels."""
        if column in self:
            return self[column]
        options = self.options_of(column)
        return self[options[0]].with_labels(()) if options else None

    def index(self, name: Name) -> int:
        """Find a variable's place."""
        try:
            return self._indices[name]
        except (KeyError, TypeError):
            advice = suggestion(name, self.names)
            raise AbsentKeyError(f"There is no variable {name!r}. {advice}") from None

    def span(self, name: Name) -> slice:
        """Return a variable's rows among the stacked levels."""
        index = self.index(name)
        return slice(int(self.offsets[index]), int(self.offsets[index + 1]))

    def levels(self) -> Mapping[Name, tuple[Label, ...]]:
        """Map each name to its labels."""
        return ReadOnly({variable.name: variable.labels for variable in self})

    def locate(self, other: "Schema") -> Ints:
        """Find each of `other`'s stacked levels among ours by name and label, or -1."""
        if other.variables == self.variables:
            return np.arange(self.offsets[-1])
        found = np.full(other.offsets[-1], -1)
        for variable in other:
            if variable.name in self:
                positions = self[variable.name].positions(variable.array)
                first = self.span(variable.name).start
                found[other.span(variable.name)] = np.where(positions < 0, -1, first + positions)
        return found

    def union(self, other: "Schema") -> "Schema":
        """Merge by name and label. Labels stay sorted if both sides have them sorted."""
        merged = {variable.name: variable for variable in self}
        for theirs in other:
            ours = merged.setdefault(theirs.name, theirs)
            if ours.edges != theirs.edges:
                raise InputError(
                    f"{ours.name!r} is binned differently on the two sides. "
                    "Bin it yourself, with the same edges everywhere."
                )
            if new := theirs.array[ours.positions(theirs.array) < 0].tolist():
                merged[ours.name] = ours.with_labels(merge_order(ours.labels, theirs.labels, new))
        return Schema(merged.values(), list(dict.fromkeys(self.columns + other.columns)))


class ReadOnly(Mapping[Any, Value], Generic[Value]):
    """A mapping that cannot be changed, and that pickles."""

    def __init__(self, items: Mapping[Any, Value]) -> None:
        self._items: dict[Any, Value] = dict(items)

    def __getitem__(self, name: Any) -> Value:
        if name not in self._items:
            raise AbsentKeyError(f"There is no {name!r}. {suggestion(name, self._items)}")
        return self._items[name]

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)
