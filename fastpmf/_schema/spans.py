"""The values of one variable that an event allows, as spans along its rising levels."""

import datetime as dt
import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, InputTypeError, suggestion, warn
from fastpmf._schema.dates import from_iso, seconds
from fastpmf._schema.labels import Label, from_text, is_missing, is_number, plain
from fastpmf._schema.schema import Variable


class Span(NamedTuple):
    """The values from `low` to `high`, both included. With no bins, those are levels' ranks.

    `begin` and `end` are its *positions*: the levels below it, and any share of a bin that is.
    """

    low: float
    high: float
    begin: float
    end: float


# Rising and disjoint.
Spans: TypeAlias = list[Span]
# The spans of some variables, by their places in a schema or in a part.
Event: TypeAlias = dict[int, Spans]


class Ruler:
    """Reads what a user writes of one variable. Plain Python is quickest for so little."""

    def __init__(self, variable: Variable) -> None:
        self._variable, self._contents = variable, variable.contents
        order = np.argsort(variable.quantities, kind="stable")
        self._ranks: list[int] = np.argsort(order).tolist()
        labels = variable.array[order].tolist()
        self._is_dated = all(isinstance(label, dt.date) for label in labels)
        # The rising values, if they are numbers or dates.
        self._values: list[float] | None = None
        if self._is_dated or variable.numeric:
            values = list(map(seconds, labels)) if self._is_dated else labels
            self._values = values if values == sorted(values) else None

    def spans(self, wanted: Any) -> Spans:
        """Read a label, a slice, or a collection of either."""
        if type(wanted) is slice:
            return self._range(wanted)
        is_several = isinstance(wanted, Iterable) and not isinstance(wanted, str | bytes | tuple)
        if not is_several:
            return self._single(wanted)
        found: Spans = []
        for each in wanted:
            found += self._range(each) if type(each) is slice else self._single(each)
        return _merged(found, is_ranked=self._contents is None)

    def _single(self, label: Label) -> Spans:
        variable, label = self._variable, plain(label)
        if not isinstance(label, Hashable) or is_missing(label):
            raise InputError(
                f"An event gives {variable.name!r} the value {label!r}, which is no label. To "
                "allow any value, leave the variable out."
            )
        if variable.edges is None and (level := variable.position(label)) >= 0:
            return _ranked(self._ranks[level], self._ranks[level] + 1)
        if isinstance(label, tuple):
            raise InputTypeError(
                f"{label!r} is no label of {variable.name!r}. For a range, write "
                f"slice{label!r}, and for several labels, a set."
            )
        if (own := variable.own(label)) is not label:
            return self._single(own)
        if self._values is not None and (value := self._number(label)) is not None:
            return self._between(value, value)
        if variable.pool >= 0 and isinstance(label, str):
            return self._single(variable.labels[variable.pool])
        advice = "" if variable.edges is not None else f" {suggestion(label, variable.labels)}"
        warn(f"{variable.name!r} never was {label!r} in training, so that has no chance.{advice}")
        return []

    def _number(self, label: Label) -> float | None:
        if self._is_dated:
            return seconds(label) if isinstance(label, dt.date) else None
        return label if type(label) is float or is_number(label) else None

    def _range(self, wanted: slice) -> Spans:
        name = self._variable.name
        if wanted.step is not None:
            raise InputError(f"The range of {name!r} has a step. List its values in a set instead.")
        low = -math.inf if wanted.start is None else self._end(wanted.start)
        high = math.inf if wanted.stop is None else self._end(wanted.stop)
        if low > high:
            raise InputError(
                f"The range of {name!r} runs from {wanted.start!r} down to {wanted.stop!r}. Give "
                "the lower end first."
            )
        if self._values is not None:
            return self._between(low, high)
        return _ranked(max(low, 0), min(high + 1, len(self._ranks)))

    def _end(self, label: Label) -> float:
        """Return the value of a range's end, or among ordered labels its rank."""
        variable, label = self._variable, plain(label)
        if self._values is not None:
            if (value := self._number(label)) is None and isinstance(label, str):
                value = self._number(_parsed(label, self._is_dated))
            if value is None or math.isnan(value):
                what = "date" if self._is_dated else "number"
                raise InputError(
                    f"The range of {variable.name!r} ends at {label!r}. Give a {what}, or None."
                )
            return value
        if not variable.has_own_order:
            raise InputError(
                f"The labels of {variable.name!r} have no order, so they have no range. List them "
                "in a set, or declare their order as levels before the fit."
            )
        return self._ranks[variable.require(variable.own(label))]

    def _between(self, low: float, high: float) -> Spans:
        if self._contents is None:
            assert self._values is not None
            return _ranked(bisect_left(self._values, low), bisect_right(self._values, high))
        ladder = self._contents.ladder
        (low, before), (high, after) = ladder.first_from(low), ladder.last_up_to(high)
        if low > high:
            return []
        return [Span(low, high, ladder.position(before, False), ladder.position(after, True))]


def _parsed(text: str, is_date: bool) -> Label:
    return from_iso(text) if is_date else from_text(text)


def _ranked(begin: float, end: float) -> Spans:
    return [Span(begin, end - 1, begin, end)] if begin < end else []


def _merged(spans: Spans, is_ranked: bool) -> Spans:
    """Sort spans, and join those that overlap or are neighbouring levels."""
    found: Spans = []
    for span in sorted(spans):
        if not found or span.low > found[-1].high + is_ranked:
            found.append(span)
        elif span.high > found[-1].high:
            found[-1] = found[-1]._replace(high=span.high, end=span.end)
    return found


def both(first: Event, second: Event) -> Event:
    """Return the event that two events hold together."""
    found = first | second
    for n in first.keys() & second.keys():
        found[n] = [
            Span(max(a.low, b.low), min(a.high, b.high), max(a.begin, b.begin), min(a.end, b.end))
            for a in first[n]
            for b in second[n]
            if a.low <= b.high and b.low <= a.high
        ]
    return found


def admitted(spans: Sequence[Span], values: Floats | Ints) -> Floats:
    """Move values, or ranks, into the nearest span. Rounding may have left a few just outside."""
    lows, highs = np.array(spans).T[:2]
    nearest = (highs[:-1] / 2 + lows[1:] / 2).searchsorted(values)
    return np.clip(values, lows[nearest], highs[nearest])
