"""A schema and its typed labels as JSON."""

import datetime as dt
import math
import uuid
import zoneinfo
from collections.abc import Callable
from dataclasses import asdict, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from fastpmf._base.checks import check_integer
from fastpmf._base.errors import InputError, InputTypeError
from fastpmf._schema.contents import CHANCES, MOST_DECIMALS, Contents
from fastpmf._schema.design import Condition, Design, Where
from fastpmf._schema.grid import Grid
from fastpmf._schema.heaps import Heaps
from fastpmf._schema.labels import Label, is_missing, plain
from fastpmf._schema.schema import ReadOnly, Schema, Spelling, Variable, check_distinct, check_names


def _pandas() -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise InputError("it has pandas labels, so pandas must be installed") from None
    return pd


def _write_datetime(value: dt.datetime) -> list[str | None]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None)]


def _read_datetime(value: dt.datetime, zone: str | None) -> dt.datetime:
    return value.astimezone(zoneinfo.ZoneInfo(zone)) if zone else value


# A label that JSON has no type for is saved as {type name: content}.
_TYPES: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Label]]] = {
    "float": (repr, float),
    "bytes": (bytes.hex, bytes.fromhex),
    "tuple": (lambda v: [*map(write_label, v)], lambda v: tuple(map(read_label, v))),
    "Design": (lambda v: write_label(tuple(vars(v).values())), lambda v: Design(*read_label(v))),
    "Where": (
        lambda v: write_label(tuple(map(tuple, v.conditions))),
        lambda v: Where(tuple(Condition(*each) for each in read_label(v))),
    ),
    "ReadOnly": (
        lambda v: write_label(tuple(v.items())),
        lambda v: ReadOnly(dict(read_label(v))),
    ),
    "date": (dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time.isoformat, dt.time.fromisoformat),
    "datetime": (_write_datetime, lambda v: _read_datetime(dt.datetime.fromisoformat(v[0]), v[1])),
    "timedelta": (lambda v: [v.days, v.seconds, v.microseconds], lambda v: dt.timedelta(*v)),
    "Decimal": (str, Decimal),
    "Fraction": (lambda v: [v.numerator, v.denominator], lambda v: Fraction(v[0], v[1])),
    "UUID": (str, uuid.UUID),
    "Timestamp": (_write_datetime, lambda v: _read_datetime(_pandas().Timestamp(v[0]), v[1])),
    "Timedelta": (lambda v: v.value, lambda v: _pandas().Timedelta(v)),
    "Period": (
        lambda v: [v.ordinal, v.freqstr],
        lambda v: _pandas().Period(ordinal=v[0], freq=v[1]),
    ),
    "Interval": (
        lambda v: write_label((v.left, v.right, v.closed)),
        lambda v: _pandas().Interval(*read_label(v)),
    ),
}


def write_label(label: Label) -> Any:
    """Turn a label or a name into JSON."""
    label = plain(label)
    kind = type(label)
    if label is None or kind in (str, int, bool) or (kind is float and math.isfinite(label)):
        return label
    if kind.__name__ not in _TYPES:
        raise InputTypeError(
            f"The label {label!r}, of type {kind.__name__}, cannot be saved. Use strings, "
            "numbers, booleans, dates, times or tuples of those, or pickle the model."
        )
    return {kind.__name__: _TYPES[kind.__name__][0](label)}


def read_label(saved: Any) -> Label:
    """Undo `write_label`."""
    if isinstance(saved, list):
        raise TypeError("a label is a list")
    if not isinstance(saved, dict):
        return saved
    ((kind, content),) = saved.items()
    return _TYPES[kind][1](content)


def write_schema(schema: Schema) -> dict[str, Any]:
    """Turn a schema into JSON."""
    variables = list(map(write_variable, schema))
    return {"variables": variables, "columns": [*map(write_label, schema.columns)]}


def write_variable(variable: Variable) -> dict[str, Any]:
    """Turn one variable into JSON."""
    saved = {"name": write_label(variable.name), "labels": [*map(write_label, variable.labels)]}
    if variable.edges is not None:
        saved["edges"] = [*map(write_label, variable.edges)]
    if variable.spelling is not None:
        saved["spelling"] = asdict(variable.spelling)
    if variable.contents is not None:
        saved["contents"] = _as_lists(asdict(replace(variable.contents, epoch=None)))
        saved["contents"]["epoch"] = write_label(variable.contents.epoch)
    if variable.automatic_bins is not None:
        saved["automatic_bins"] = variable.automatic_bins
    if variable.declared:
        saved["declared"] = True
    if variable.ordered:
        saved["ordered"] = True
    if variable.ranked:
        saved["ranked"] = True
    if not variable.is_free:
        saved["shape"], saved["constants"] = variable.shape, variable.constants
    if variable.group is not None:
        saved["group"] = variable.group
    if variable.exact:
        saved["exact"], saved["equal_variance"] = True, variable.equal_variance
    if variable.asked_of is not None:
        saved["asked_of"] = write_label(variable.asked_of)
    if variable.people_per_number:
        saved["people_per_number"] = variable.people_per_number
    return saved


def _as_lists(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _as_lists(value) if isinstance(value, dict) else np.asarray(value).tolist()
        for name, value in fields.items()
    }


def read_schema(saved: dict[str, Any]) -> Schema:
    """Undo `write_schema`, checking all that queries rely on."""
    variables = [_read_variable(variable) for variable in saved["variables"]]
    check_names(variable.name for variable in variables)
    columns = check_names(map(read_label, saved["columns"]))
    if not {v.name for v in variables if v.asked_of is None} <= set(columns):
        raise ValueError("a variable is not among the columns")
    return Schema(variables, columns)


def _read_variable(saved: dict[str, Any]) -> Variable:
    name, labels = read_label(saved["name"]), tuple(map(read_label, saved["labels"]))
    check_distinct(labels, f"The levels of {name!r}")
    if not isinstance(saved["labels"], list) or any(map(is_missing, labels)):
        raise ValueError(f"the labels of {name!r} are not a list of values")
    edges = spelling = None
    if "edges" in saved:
        edges = tuple(float(read_label(edge)) for edge in saved["edges"])
    if "spelling" in saved:
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in saved["spelling"].items()
        }
        fields["codebook"] = book = tuple(map(tuple, fields.get("codebook", ())))
        spelling = Spelling(**fields)
        if not all(isinstance(c, int | float | str) and isinstance(x, str) for c, x in book):
            raise ValueError(f"the codebook of {name!r} is not one of codes and labels")
        lists = spelling.texts, spelling.missing, spelling.choice, spelling.signs_of_staying
        if not all(
            isinstance(texts, tuple) and all(isinstance(t, str) for t in texts) for texts in lists
        ):
            raise ValueError(f"the spellings of {name!r} are not text")
        if len(spelling.choice) not in (0, 3) or "" in spelling.choice:
            raise ValueError(f"the option that {name!r} stands for is incomplete")
        if not all(isinstance(code, int) for code in spelling.guessed_gaps):
            raise ValueError(f"the missing codes of {name!r} are not whole numbers")
        if spelling.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark of {name!r} is unknown")
    declared, ranked = (saved.get(field) is True for field in ("declared", "ranked"))
    variable = Variable(name, labels, edges, spelling, declared=declared, ranked=ranked)
    if saved.get("ordered") is True:
        variable = replace(variable, ordered=True)
    if "automatic_bins" in saved:
        count, stretch = saved["automatic_bins"]
        variable = replace(variable, automatic_bins=(check_integer("bins", count, 1), stretch))
    if "contents" in saved:
        variable = replace(variable, contents=_read_contents(saved["contents"], variable))
    if "shape" in saved:
        # The second format knew only a smooth table's constants, which are its marginal.
        constants = tuple(map(float, saved["marginal" if "marginal" in saved else "constants"]))
        variable = replace(variable, shape=str(saved["shape"]), constants=constants)
    if "group" in saved:
        number, place = (check_integer("group", each, 0) for each in saved["group"])
        variable = replace(variable, group=(number, place))
    if saved.get("exact") is True:
        variable = replace(variable, exact=True, equal_variance=saved["equal_variance"] is True)
    if "people_per_number" in saved:
        variable = replace(variable, people_per_number=float(saved["people_per_number"]))
    if "asked_of" in saved:
        variable = replace(variable, asked_of=read_label(saved["asked_of"]))
        if labels != ("no", "yes"):
            raise ValueError(f"{name!r} says who was asked, but not by no and yes")
    if edges is not None and [*variable.positions(variable.array)] != [*range(len(edges) + 1)]:
        raise ValueError(f"the bins of {name!r} do not match its labels")
    return variable


def _read_contents(saved: dict[str, Any], variable: Variable) -> Contents:
    arrays = [np.array(saved[name], np.float64) for name in ("means", "deviations", "quantiles")]
    size, decimals = len(variable.labels), saved["decimals"]
    if (
        variable.edges is None
        or [array.shape for array in arrays] != [(size,), (size,), (size, len(CHANCES))]
        or not all(np.isfinite(array).all() for array in arrays)
    ):
        raise ValueError(f"what the bins of {variable.name!r} held does not match them")
    means, deviations, quantiles = arrays
    if decimals is not None and check_integer("decimals", decimals, 0) > MOST_DECIMALS:
        raise ValueError(f"{variable.name!r} has too many decimals")
    # Formats before the fourth had none of these.
    grid = _read_grid(saved["grid"]) if "grid" in saved else Grid()
    heaps = _read_heaps(saved["heaps"], variable) if "heaps" in saved else Heaps()
    if not isinstance(epoch := read_label(saved.get("epoch")), dt.date | None):
        raise ValueError(f"the dates of {variable.name!r} count from no date")
    return Contents(means, deviations, quantiles, decimals, grid, heaps, epoch)


def _read_grid(saved: dict[str, Any]) -> Grid:
    step, origin = (
        check_integer("step", saved["step"], 1),
        check_integer("origin", saved["origin"], 0),
    )
    if not origin < step < 2**62:
        raise ValueError("a grid is out of range")
    return Grid(step, origin, saved["is_calendar"] is True)


def _read_heaps(saved: dict[str, Any], variable: Variable) -> Heaps:
    arrays = np.array([saved[name] for name in ("values", "bins", "starts", "ends")], np.float64)
    (values, bins, starts, ends), are_all = arrays, saved["are_all"] is True
    is_valid = arrays.ndim == 2 and np.isfinite(arrays).all() and (len(values) or not are_all)
    if not (is_valid and ((bins >= 0) & (bins < len(variable.labels))).all()):
        raise ValueError(f"the common values of {variable.name!r} do not match its bins")
    return Heaps(values, bins.astype(np.int64), starts, ends, are_all)
