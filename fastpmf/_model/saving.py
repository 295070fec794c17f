"""What a model's file holds."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, check_integer, check_number
from fastpmf._base.errors import listing
from fastpmf._model.finished import Experts, Finished, MovedTables
from fastpmf._model.handmade import check_sums
from fastpmf._model.match import TableMatch
from fastpmf._model.model import Counts, Model, Training
from fastpmf._model.report import Report
from fastpmf._model.skips import Skip
from fastpmf._parameters import Parameters
from fastpmf._parts.assign_groups import Groups, obstacle, reads_values
from fastpmf._parts.assign_shapes import suits_its_shape
from fastpmf._parts.kinds import Shapes, parts_of
from fastpmf._parts.normals.shape import Normal
from fastpmf._rows.blocks import Weighting
from fastpmf._schema.design import check_design
from fastpmf._schema.schema import ReadOnly, Schema, Variable
from fastpmf._schema.schema_json import read_label, read_schema, write_label, write_schema


def write_model(
    model: Model, start: Model | None, write: Callable[[Schema], dict[str, Any]]
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Return the header and arrays. `start` was given as `init`, and `write` takes the schema."""
    header = {**write(model.schema), "average": _write_average(model), "report": None}
    arrays = {"weights": model.weights, "factors": model.parameters.factors}
    header["training"] = None if model.training is None else asdict(model.training)
    if model.match is not None:
        header["match"] = _write_mapping(asdict(model.match))
    if model.copies:
        header["copies"] = write_label(model.copies)
    if model.skips:
        header["skips"] = [write_label(tuple(skip)) for skip in model.skips]
    if model.counts is not None:
        arrays["level_counts"] = model.counts.levels
        if model.counts.by_class is not None:
            arrays["answered"] = model.counts.by_class
        if model.counts.people is not None:
            arrays["people"] = model.counts.people
    arrays |= _write_parts(model.schema, model.parameters, "group")
    if (finish := model.finish) is not None:
        header["finish"] = {**write_schema(finish.schema), "target": finish.target}
        arrays |= {"finish": finish.parameters.array, **finish.arrays()}
        arrays |= _write_parts(finish.schema, finish.parameters, "finish_group")
    if start is not None:
        header["start_average"], arrays["start"] = _write_average(start), start.parameters.array
        arrays |= _write_parts(start.schema, start.parameters, "start_group")
    if model.report is not None:
        header["report"], arrays["objective"] = _write_report(model.report), model.report.objective
    return header, arrays


def read_model(
    header: dict[str, Any], arrays: dict[str, Floats], schema: Schema
) -> tuple[Model, Model | None]:
    """Undo `write_model`, checking that the parts agree."""
    weights, factors = arrays["weights"], arrays["factors"]
    if (
        weights.ndim != 1
        or factors.shape != (schema.offsets[-1], len(weights))
        or 0 in schema.sizes
    ):
        raise ValueError("the shapes of its arrays do not match its levels")
    if header["version"] == 1:
        header = _upgrade_first_format(header, len(weights))
    parameters = Parameters.of(factors, weights, schema.offsets)
    check_sums(schema, parameters)
    if header["version"] == 2:
        schema = _upgrade_normal_variables(schema, parameters)
    _check_shapes(schema)
    parameters = _read_parts(schema, parameters, arrays, "group")
    if "normals" in arrays:
        parameters = _read_binned_normals(schema, parameters, arrays["normals"])
    report = None if header["report"] is None else _read_report(header["report"], arrays)
    training = None if header["training"] is None else _read_training(header)
    model = _read_average(Model(schema, parameters, report, training=training), header["average"])
    if "level_counts" in arrays:
        model = replace(model, counts=_read_counts(model, arrays))
    if "match" in header:
        model = replace(model, match=_read_match(header["match"]))
    if "copies" in header:
        model = replace(model, copies=_read_copies(header["copies"], schema))
    if "skips" in header:
        model = replace(model, skips=tuple(_read_skip(each, schema) for each in header["skips"]))
    if "finish" in arrays:
        model = replace(model, finish=_read_finish(schema, header["finish"], arrays))
    if "start" not in arrays:
        return model, None
    start = Model(schema, _read_beside(schema, arrays, "start"))
    return model, _read_average(start, header["start_average"])


def _read_beside(schema: Schema, arrays: dict[str, Floats], name: str) -> Parameters:
    """Read parameters that are kept beside the model's own."""
    if arrays[name].ndim != 2 or len(arrays[name]) != schema.offsets[-1] + 1:
        raise ValueError(f"the shape of its {name} does not match its levels")
    parameters = Parameters(arrays[name], schema.offsets)
    check_sums(schema, parameters)
    return _read_parts(schema, parameters, arrays, f"{name}_group")


def _read_finish(ours: Schema, saved: dict[str, Any], arrays: dict[str, Floats]) -> Finished:
    schema, target = read_schema(saved), check_integer("target", saved["target"], 0)
    if target >= len(schema) or schema.variables != ours.variables:
        raise ValueError("its finish does not match its variables")
    _check_shapes(schema)
    kind = Experts if schema.has_grouped_numbers else MovedTables
    return kind.from_arrays(schema, target, _read_beside(schema, arrays, "finish"), arrays)


def _upgrade_first_format(header: dict[str, Any], rank: int) -> dict[str, Any]:
    """Add what version 2 keeps. An average's size follows from its ranks, but not its members."""
    settings = {} if header["report"] is None else header["report"]["settings"]
    n_members = rank // settings.get("rank", rank)
    average = {"n_members": n_members, "members": None} if n_members > 1 else None
    if header["report"] is not None:
        settings = {**settings, "bins": 10, "shapes": "free", "finish": None}
        header = {**header, "report": {**header["report"], "settings": settings}}
    return {**header, "average": average, "start_average": None, "training": None}


def _check_shapes(schema: Schema) -> None:
    for variable in schema:
        if not suits_its_shape(variable):
            raise ValueError(f"the shape of {variable.name!r} does not suit its levels")
    _check_groups(schema)


def _check_groups(schema: Schema) -> None:
    for names in schema.dependent:
        if reason := obstacle([schema[name] for name in names]):
            raise ValueError(f"{listing(names)} cannot be a group, since {reason}")
    for variable in schema:
        if variable.exact != reads_values(variable):
            raise ValueError(f"the shape of {variable.name!r} does not suit its group")


def _write_parts(schema: Schema, parameters: Parameters, prefix: str) -> dict[str, Floats]:
    signed, parts = parameters.signed, enumerate(parts_of(schema))
    return {f"{prefix}_{n}": signed[part] for n, part in parts if part in signed}


def _read_parts(
    schema: Schema, parameters: Parameters, arrays: dict[str, Floats], prefix: str
) -> Parameters:
    """Add the parts' blocks. Finished tables have them only for their groups."""
    signed = {}
    for n, part in enumerate(parts_of(schema)):
        if (block := arrays.get(f"{prefix}_{n}")) is None and part.names not in schema.dependent:
            continue
        if (
            block is None
            or block.shape != (*part.shape, parameters.rank)
            or not part.is_valid(block)
        ):
            raise ValueError(f"the joint distribution of {listing(part.names)} is none")
        signed[part] = block
    return parameters.with_signed(signed)


def _upgrade_normal_variables(schema: Schema, parameters: Parameters) -> Schema:
    """Give the second format's normal variables the scale that it did not keep."""
    shares = np.maximum(parameters.factors @ parameters.weights, 1e-12)

    def upgraded(variable: Variable) -> Variable:
        if variable.shape != "normal" or Normal.obstacle(variable):
            return variable
        constants = Normal.constants(variable, shares[schema.span(variable.name)])
        return replace(variable, constants=constants, exact=True)

    return Schema(map(upgraded, schema), schema.columns)


def _read_binned_normals(schema: Schema, parameters: Parameters, saved: Floats) -> Parameters:
    """Take the moments from what the second format kept: each class's share of rows in each bin."""
    is_normal = np.repeat([variable.exact for variable in schema], schema.sizes)
    if saved.shape != (is_normal.sum(), parameters.rank) or not ((saved >= 0) & (saved < 2)).all():
        raise ValueError("its normal variables do not match its levels")
    shares = parameters.copy()
    shares.factors[is_normal] = saved
    return parameters.with_signed(Shapes(schema).with_parts(shares).signed)


def _read_counts(model: Model, arrays: dict[str, Floats]) -> Counts:
    counts = Counts(arrays["level_counts"], arrays.get("answered"), arrays.get("people"))
    if model.training is None or counts.levels.shape != (model.schema.offsets[-1],):
        raise ValueError("its counts do not match its levels")
    answered = counts.answered(model.parameters)
    if answered.shape != (len(model.schema), model.rank) or not all(
        ((each >= 0) & (each < np.inf)).all() for each in (counts.levels, answered)
    ):
        raise ValueError("its counts do not match its classes")
    people = counts.people
    if people is not None and not (
        people.shape == (len(model.schema),) and ((people >= 0) & (people < np.inf)).all()
    ):
        raise ValueError("its counts of people do not match its variables")
    return counts


def _write_average(model: Model) -> dict[str, Any] | None:
    if model.n_members == 1:
        return None
    members = None if model.members is None else model.members.tolist()
    return {"n_members": model.n_members, "members": members}


def _read_average(model: Model, saved: dict[str, Any] | None) -> Model:
    if saved is None:
        return model
    n_members, members = check_integer("n_members", saved["n_members"], 2), saved["members"]
    if model.rank % n_members:
        raise ValueError("its classes do not divide among its members")
    if members is not None:
        if sorted(members) != np.arange(n_members).repeat(model.rank // n_members).tolist():
            raise ValueError("its members do not match its classes")
        members = np.array(members, np.int64)
    return replace(model, n_members=n_members, members=members)


def _read_training(header: dict[str, Any]) -> Training:
    saved, weighting = header["training"], Weighting()
    if header["version"] >= 4:  # Earlier fits took their weights as they were given.
        unit = check_number("unit", saved["weighting"]["unit"], math.ulp(0))
        weighting = Weighting(bool(saved["weighting"]["relative"]), unit)
    n_rows = check_number("n_rows", saved["n_rows"], math.ulp(0))
    return Training(n_rows, bool(saved["weighted"]), bool(saved["weights_apart"]), weighting)


def _read_match(saved: dict[str, Any]) -> TableMatch:
    figures = "mean", "mean_by_chance", "worst", "worst_by_chance"
    shares = {name: check_number(name, saved[name]) for name in figures}
    names: Any = read_label(saved["names"])
    return TableMatch(check_integer("n_tables", saved["n_tables"], 1), names=tuple(names), **shares)


def _read_copies(saved: Any, schema: Schema) -> Groups:
    copies: Any = read_label(saved)
    if not all(isinstance(names, tuple) and set(names) <= set(schema.names) for names in copies):
        raise ValueError("its copies are not sets of its variables")
    return tuple(copies)


def _read_skip(saved: Any, schema: Schema) -> Skip:
    skip = Skip(*read_label(saved))
    if skip.column not in schema or schema[skip.question].position(skip.answer) < 0:
        raise ValueError("its skips do not match its variables")
    return skip


def _write_report(report: Report) -> dict[str, Any]:
    return {
        "method": report.method,
        "converged": report.converged,
        "n_iter": report.n_iter,
        "n_best": report.n_best,
        "seconds": report.seconds,
        "log_likelihood": write_label(report.log_likelihood),
        "settings": _write_mapping(report.settings),
        "search": [_write_mapping(trial) for trial in report.search],
    }


def _read_report(saved: dict[str, Any], arrays: dict[str, Floats]) -> Report:
    log_likelihood = read_label(saved["log_likelihood"])
    check_number("smoothing", saved["settings"].get("smoothing", 0))
    check_design(read_label(saved["settings"].get("design")))
    return Report(
        method=str(saved["method"]),
        converged=bool(saved["converged"]),
        n_iter=int(saved["n_iter"]),
        n_best=int(saved["n_best"]),
        seconds=float(saved["seconds"]),
        objective=arrays["objective"],
        log_likelihood=None if log_likelihood is None else float(log_likelihood),
        settings=_read_mapping(saved["settings"]),
        search=tuple(map(_read_mapping, saved["search"])),
    )


def _write_mapping(mapping: Any) -> dict[str, Any]:
    return {name: write_label(value) for name, value in mapping.items()}


def _read_mapping(saved: dict[str, Any]) -> ReadOnly[Any]:
    return ReadOnly({name: read_label(value) for name, value in saved.items()})
