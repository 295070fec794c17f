"""What a model's file holds."""

from typing import Any

from fastpmf._base.checks import Floats
from fastpmf._model.handmade import check_sums
from fastpmf._model.model import Model
from fastpmf._model.report import Report
from fastpmf._parameters import Parameters
from fastpmf._schema.schema import ReadOnly
from fastpmf._schema.schema_json import read_label, read_schema, write_label, write_schema


def write_model(model: Model, start: Model | None) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Return the header and the arrays. `start` is the model that was given as `init`."""
    report = model.report
    header = {**write_schema(model.schema), "report": None}
    arrays = {"weights": model.weights, "factors": model.parameters.factors}
    if start is not None:
        arrays["start"] = start.parameters.array
    if report is not None:
        arrays["objective"] = report.objective
        header["report"] = {
            "method": report.method,
            "converged": report.converged,
            "n_iter": report.n_iter,
            "n_best": report.n_best,
            "seconds": report.seconds,
            "log_likelihood": write_label(report.log_likelihood),
            "settings": _write_mapping(report.settings),
            "search": [_write_mapping(trial) for trial in report.search],
        }
    return header, arrays


def read_model(header: dict[str, Any], arrays: dict[str, Floats]) -> tuple[Model, Model | None]:
    """Undo `write_model`, checking that the parts agree."""
    schema, weights, factors = read_schema(header), arrays["weights"], arrays["factors"]
    if (
        weights.ndim != 1
        or factors.shape != (schema.offsets[-1], len(weights))
        or 0 in schema.sizes
    ):
        raise ValueError("the shapes of its arrays do not match its levels")
    parameters, start = Parameters.of(factors, weights, schema.offsets), None
    check_sums(schema, parameters)
    if "start" in arrays:
        if arrays["start"].ndim != 2 or len(arrays["start"]) != len(parameters.array):
            raise ValueError("the shape of its start does not match its levels")
        start = Model(schema, parameters.like(arrays["start"]))
        check_sums(schema, start.parameters)
    if (saved := header["report"]) is None:
        return Model(schema, parameters), start
    log_likelihood = read_label(saved["log_likelihood"])
    report = Report(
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
    if type(report.settings.get("n_average", 1)) is not int:
        raise ValueError("n_average is not an integer")
    return Model(schema, parameters, report), start


def _write_mapping(mapping: Any) -> dict[str, Any]:
    return {name: write_label(value) for name, value in mapping.items()}


def _read_mapping(saved: dict[str, Any]) -> ReadOnly[Any]:
    return ReadOnly({name: read_label(value) for name, value in saved.items()})
