"""Events: that some variables lie in sets or ranges. They are summed within classes."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, InputTypeError
from fastpmf._io.tables.choices import YES
from fastpmf._model.frozen import FrozenParameters
from fastpmf._parts.distribution import Distribution
from fastpmf._parts.margins import Margin
from fastpmf._schema.schema import Schema
from fastpmf._schema.spans import Event, Ruler, Spans, both

# Events times classes that are summed at a time, so that they stay in the cache.
_CHUNK_ENTRIES, _MOST_EVENTS = 2**15, 32


class Events:
    """Answers for one model, and keeps what it works out for every later event."""

    def __init__(self, schema: Schema, parameters: FrozenParameters) -> None:
        self._schema, self._parameters = schema, parameters
        self._rulers: dict[int, Ruler] = {}
        self._margins: dict[int, Margin] = {}

    def read(self, event: Any) -> Event:
        """Read a user's dict. Whoever has an answer to a skipped question was asked."""
        if type(event) is not dict and not isinstance(event, Mapping):
            raise InputTypeError(
                f"An event is a dict, such as {{'age': slice(30, 45)}}, not {event!r}."
            )
        schema, found = self._schema, {}
        names = {} if event.keys() <= schema.entries.keys() else schema.respelt(event)
        for name, wanted in event.items():
            place = schema.index(names.get(name, name))
            if place not in self._rulers:
                self._rulers[place] = Ruler(schema.variables[place])
            found[place] = self._rulers[place].spans(wanted)
        for name, asked in schema.skipped.items():
            if schema.index(name) in found:
                found = both(found, self.read({asked: YES}))
        return found

    def read_given(self, given: Any) -> tuple[Event, Floats]:
        """Read the argument `given`. Also return its probability together with each class."""
        event = {} if given is None else self.read(given)
        (joint,) = self.with_classes([event])
        if not joint.sum() > 0:
            raise InputError(
                f"given has probability 0 under this model, so nothing follows from it: {given!r}. "
                "Widen its sets or ranges."
            )
        return event, joint

    def probabilities(self, events: Sequence[Any], given: Any) -> Floats:
        """Return each event's probability, given another or None."""
        read, whole = list(map(self.read, events)), 1.0
        if given is not None:
            known, joint = self.read_given(given)
            read, whole = [both(event, known) for event in read], joint.sum()
        found = np.empty(len(read))
        step = min(max(_CHUNK_ENTRIES // self._parameters.rank, 1), _MOST_EVENTS)
        for first in range(0, len(read), step):
            found[first : first + step] = self.with_classes(read[first : first + step]).sum(axis=1)
        return np.minimum(found / whole, 1)

    def with_classes(self, events: Sequence[Event]) -> Floats:
        """Return the probability of each event together with each class."""
        found = self._of_tables(events)
        for each in self._parameters.distributions:
            own = [in_part(each, event) for event in events]
            if asked := [n for n, event in enumerate(own) if event]:
                found[asked] *= each.within([own[n] for n in asked], found[asked])
        return found

    def margin(self, place: int) -> Margin:
        """Return the margin of a variable that is in no part."""
        if place not in self._margins:
            self._margins[place] = Margin(
                self._schema.variables[place], self._parameters.factor(place)
            )
        return self._margins[place]

    @cached_property
    def _sums(self) -> Floats:
        """The variables' rising levels, then the sum of those below each, and then the weights."""
        margins = [Margin(v, self._parameters.factor(n)) for n, v in enumerate(self._schema)]
        rising = [each.factor[each.order] for each in margins]
        return np.vstack(
            [*rising, *(each.below[:-1] for each in margins), self._parameters.weights]
        )

    @cached_property
    def _offsets(self) -> list[int]:
        return list(self._schema.offsets.tolist())

    def _of_tables(self, events: Sequence[Event]) -> Floats:
        """Multiply the weights by each table's share: a few rows of `_sums` for each span."""
        rows: list[int] = []
        times: list[float] = []
        firsts: list[int] = []
        n_conditions, members = [], self._parameters.members
        for event in events:
            n_conditions.append(len(firsts))
            firsts.append(len(rows))
            rows.append(-1)
            times.append(1.0)
            # In the variables' order, so that the order of the keys cannot change a bit.
            for place in sorted(event.keys() - members.keys()):
                firsts.append(len(rows))
                self._add_terms(place, event[place], rows, times)
        terms = self._sums.take(rows, axis=0)
        terms *= np.array(times)[:, None]
        shares = np.maximum(np.add.reduceat(terms, firsts), 0)
        return np.multiply.reduceat(shares, n_conditions)

    def _add_terms(self, place: int, spans: Spans, rows: list[int], times: list[float]) -> None:
        offset, n_levels, n_before = self._offsets[place], self._offsets[-1], len(rows)
        for _, _, begin, end in spans:
            first, last = math.floor(begin), math.ceil(end) - 1
            if first == last:
                rows.append(offset + first)
                times.append(end - begin)
            elif first < last:
                below = n_levels + offset
                rows += below + last, below + first + 1, offset + first, offset + last
                times += 1.0, -1.0, first + 1 - begin, end - last
        if len(rows) == n_before:
            rows.append(-1)
            times.append(0.0)


def in_part(distribution: Distribution, event: Event) -> Event:
    """Return what an event says of a part's members, by their places in that."""
    return {m: event[n] for m, n in enumerate(distribution.part.places) if n in event}
