"""What the file of many models holds: each one's header, their common parts once, and one array."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, check_integer
from fastpmf._base.errors import InputError
from fastpmf._io.files.archive import consistent
from fastpmf._model.pmf import JointPMF, model_of, pack, unpack
from fastpmf._schema.schema import Schema, Variable
from fastpmf._schema.schema_json import read_label, read_schema, write_label, write_variable


class _Common:
    """Lists the JSON of objects that many models may share, each once."""

    def __init__(self) -> None:
        self.saved: list[Any] = []
        self._places: dict[int, int] = {}

    def place(self, shared: object, write: Callable[[], Any]) -> int:
        """Return where an object's JSON stands. The object must outlive this list."""
        if id(shared) not in self._places:
            self.saved.append(write())
            self._places[id(shared)] = len(self.saved) - 1
        return self._places[id(shared)]

    def schema(self, schema: Schema) -> dict[str, Any]:
        """Write a schema as its place."""

        def write() -> dict[str, Any]:
            places = [self.place(v, partial(self._variable, v)) for v in schema]
            return {"variables": places, "columns": [*map(write_label, schema.columns)]}

        return {"schema": self.place(schema, write)}

    def _variable(self, variable: Variable) -> dict[str, Any]:
        if variable.contents is None:
            return write_variable(variable)
        place = self.place(variable.contents, lambda: write_variable(variable)["contents"])
        return {**write_variable(replace(variable, contents=None)), "contents": place}


def write_models(
    models: Mapping[Any, Any], by: Any, has_given_rank: bool
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Return the header and the arrays."""
    common, values, size = _Common(), [np.empty(0)], 0
    entries: list[dict[str, Any]] = []
    for model in models.values():
        if not isinstance(model, JointPMF):
            entries.append({"error": str(model)})
            continue
        entry, arrays = pack(model, common.schema)
        report = entry["report"]
        report["settings"] = common.place(model_of(model).settings, report["settings"].copy)
        entries.append({**entry, "first": size, "shapes": {n: x.shape for n, x in arrays.items()}})
        values += map(np.ravel, arrays.values())
        size += sum(array.size for array in arrays.values())
    header = {
        "by": [*map(write_label, by)] if isinstance(by, list) else write_label(by),
        "has_given_rank": has_given_rank,
        "keys": [*map(write_label, models)],
    }
    return {**header, "common": common.saved, "models": entries}, {"values": np.concatenate(values)}


class SavedModels(Mapping[Any, Any]):
    """Builds each model of a file when it is first asked for."""

    def __init__(self, header: dict[str, Any], arrays: dict[str, Floats]) -> None:
        self._entries = dict(zip(map(read_label, header["keys"]), header["models"], strict=True))
        self._common, self._version = header["common"], header["version"]
        self._values, self._schema = arrays["values"], cache(self._read_schema)
        self._built: dict[Any, Any] = {}
        by = header["by"]
        self.by = [*map(read_label, by)] if isinstance(by, list) else read_label(by)
        self.has_given_rank = header["has_given_rank"] is True

    def __getitem__(self, key: Any) -> Any:
        if key not in self._built:
            entry = self._entries[key]
            with consistent(f"The saved model of {key!r}"):
                self._built[key] = self._build(entry)
        return self._built[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def _build(self, entry: dict[str, Any]) -> Any:
        if "error" in entry:
            return InputError(str(entry["error"]))
        arrays, first = {}, check_integer("first", entry["first"], 0)
        for name, shape in entry["shapes"].items():
            arrays[name] = self._values[first : first + math.prod(shape)].reshape(shape).copy()
            first += math.prod(shape)
        report = {**entry["report"], "settings": self._common[entry["report"]["settings"]]}
        header = {**entry, "report": report, "version": self._version}
        return unpack(header, arrays, self._schema(entry["schema"]))

    def _read_schema(self, place: int) -> Schema:
        common, saved = self._common, self._common[place]
        variables = [
            {**each, "contents": common[each["contents"]]} if "contents" in each else each
            for each in map(common.__getitem__, saved["variables"])
        ]
        return read_schema({**saved, "variables": variables})
