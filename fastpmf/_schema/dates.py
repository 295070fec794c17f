"""Dates as numbers, which count the seconds since 1970. Those with a time zone count in UTC."""

import datetime as dt
from collections.abc import Iterable
from typing import Any

_NAIVE, _AWARE = dt.datetime(1970, 1, 1), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
DAY = 86_400


def seconds(date: dt.date) -> float:
    """Return the number that a date, or a date with a time, counts as."""
    if not isinstance(date, dt.datetime):
        return float((date - _NAIVE.date()).days * DAY)
    return (date - (_AWARE if date.tzinfo else _NAIVE)).total_seconds()


def epoch_of(labels: Iterable[Any]) -> dt.date | None:
    """Return the start of 1970 in the form that these labels have, if they are all dates."""
    times = []
    for label in labels:
        if not isinstance(label, dt.date):
            return None
        if isinstance(label, dt.datetime):
            times.append(label)
    if not times:
        return _NAIVE.date()
    return _AWARE.astimezone(times[0].tzinfo) if times[0].tzinfo else _NAIVE


def date_at(value: float, epoch: dt.date) -> dt.date:
    """Undo `seconds`, in the form of `epoch`. A day takes a time only if it needs one."""
    passed = dt.timedelta(seconds=value)
    if not isinstance(epoch, dt.datetime):
        return _NAIVE + passed if value % DAY else epoch + passed
    return (_AWARE + passed).astimezone(epoch.tzinfo) if epoch.tzinfo else _NAIVE + passed


def from_iso(text: str) -> dt.date | str:
    """Return the date that a text such as "2024-01-31" spells, or else the text."""
    try:
        return dt.datetime.fromisoformat(text)
    except ValueError:
        return text
