"""The command that scores a file, a part at a time."""

import math
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._cli import input_output, names
from fastpmf._cli.query_files import QueryFile
from fastpmf._io.files.reader import naming
from fastpmf._io.files.writer import Changes
from fastpmf._io.inputs.align import Aligner, match_columns, ready
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.tables import Table
from fastpmf._io.tables.weights import check_weights
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._rows.blocks import Weighting
from fastpmf._schema.labels import Name, object_array


@dataclass
class SquaredErrors:
    """The weight, mean and squared deviations of the true values, and the squared errors."""

    weight: float = 0.0
    mean: float = 0.0
    deviations: float = 0.0
    errors: float = 0.0

    def add(self, values: Floats, predicted: Floats, weights: Floats) -> None:
        """Count the rows that have a finite value."""
        kept = np.isfinite(values) & (weights > 0)
        if not kept.any():
            return
        values, predicted, weights = values[kept], predicted[kept], weights[kept]
        # Each part is centred by itself, since raw sums of squares cancel far from zero.
        weight = float(weights.sum())
        mean = float(values[0] + weights @ (values - values[0]) / weight)
        step, share = mean - self.mean, weight / (self.weight + weight)
        self.deviations += float(weights @ (values - mean) ** 2) + self.weight * share * step * step
        self.errors += float(weights @ (values - predicted) ** 2)
        self.mean += share * step
        self.weight += weight

    def figures(self) -> dict[str, float]:
        """Return the RMSE and R², if any row was counted. Values that never vary have no R²."""
        if not self.weight:
            return {}
        r2 = 1 - self.errors / self.deviations if self.deviations else math.nan
        return {"rmse": math.sqrt(self.errors / self.weight), "r2": r2}


def score(model: JointPMF, args: Namespace) -> None:
    """Give a file's log-likelihood, and perhaps how well one column is predicted."""
    if args.cells:
        _score_cells(model, args)
        return
    schema = model_of(model).schema
    file = QueryFile(args, schema)
    target, weight = names.variable(args.target, schema), weight_column(model_of(model), args)
    aligner, sums, errors = Aligner(schema, args.unknown), Counter[str](), SquaredErrors()
    for name, table, _ in file.parts():
        with naming(name):
            options = weight, target, errors, args
            sums.update(_score_part(model, ready(table, schema), aligner, *options))
    with naming(input_output.shown(args.file)):
        aligner.report()
    report(sums, errors, target, args)


def weight_column(model: Model, args: Namespace) -> Name:
    """Return the column of --weight, or else the fit's if the file has that."""
    fitted = model.design.weight if model.design else model.settings.get("sample_weight")
    if args.weight is None and not args.long and fitted in args.column_names():
        return fitted
    return names.column(args.weight, args)


def weights_in(table: Table, weight: Name) -> Floats:
    """Read some rows' weights."""
    if weight is None:
        return np.ones(table.n_rows)
    table.require([weight], "--weight")
    return check_weights(table.column(weight), table.n_rows, weight)


def sums_of(log_probs: Floats, weights: Floats) -> dict[str, Any]:
    """Sum some rows' scores."""
    total = weights[weights > 0] @ log_probs[weights > 0]
    return {"rows": len(weights), "weight": weights.sum(), "log_likelihood": total}


def report(sums: Counter[str], errors: SquaredErrors, target: Name, args: Namespace) -> None:
    """Write the figures of a whole file."""
    with naming(input_output.shown(args.file)):
        if not sums["weight"]:
            raise InputError("every row's weight is zero. Give at least one a positive weight.")
        if target is not None and not sums["labelled"]:
            raise InputError(
                f"it has no values of {target!r} to score against. Leave --target out."
            )
    figures = {
        "rows": sums["rows"],
        "log_likelihood": sums["log_likelihood"],
        "mean_log_likelihood": sums["log_likelihood"] / sums["weight"],
    } | ({"accuracy": sums["right"] / sums["labelled"]} if "right" in sums else {})
    figures |= errors.figures()
    if args.json:
        input_output.write_json(figures, args.output)
    else:
        lines = (f"{name}: {value:.10g}" for name, value in figures.items())
        input_output.write_text("\n".join(lines), args.output)


def _score_cells(model: JointPMF, args: Namespace) -> None:
    """Copy a file, with each row's oddest cell and the log-probabilities of all its cells."""
    if args.json or args.target or args.weight:
        raise InputError("--cells writes a table. Leave out --json, --target and --weight.")
    schema = model_of(model).schema
    aligner, named = Aligner(schema, args.unknown), object_array([*map(str, schema.names), None])
    # The aligner speaks of unseen labels, once for the whole file.
    unknown = "ignore" if args.unknown == "ignore" else "rare"

    def change(table: Table) -> Changes:
        aligner.table(table)
        found = model.cell_log_prob(table, unknown=unknown, n_threads=args.n_threads)
        # A row with no cells takes the last name, which is a gap.
        oddest = np.column_stack([np.nan_to_num(found, nan=2), np.ones(len(found))]).argmin(axis=1)
        columns = {"oddest_cell": named[oddest]}
        columns |= {f"log_prob_{n}": x.round(3) for n, x in zip(named, found.T, strict=False)}
        return Changes(table.n_rows, {}, {name: (x, None) for name, x in columns.items()})

    QueryFile(args, schema).write(change, aligner.report)


def _score_part(
    model: JointPMF,
    table: Table,
    aligner: Aligner,
    weight: Name,
    target: Name,
    errors: SquaredErrors,
    args: Namespace,
) -> dict[str, Any]:
    """Sum what `score` needs over some rows, and add a binned target's misses to `errors`."""
    schema, weights, n_threads = model_of(model).schema, weights_in(table, weight), args.n_threads
    if weight is not None:
        weights /= (model_of(model).weighting or Weighting()).unit
    rows = Encoded(schema, aligner.table(table))
    # The aligner speaks of unseen labels, once for the whole file.
    unknown = "ignore" if args.unknown == "ignore" else "rare"
    sums = sums_of(model.log_prob(table, unknown=unknown, n_threads=n_threads), weights)
    if (source := match_columns(table.names, table.named, schema).get(target)) is not None:
        guesses = schema[target].positions(model.predict(rows, target, n_threads=n_threads))
        sums["right"] = weights @ (guesses + 1 == rows.block.dense().codes[schema.index(target)])
        sums["labelled"] = weights @ (table.column(source).index > 0)
        if schema[target].edges is not None:
            means = model.expect(rows, target, n_threads=n_threads).astype(np.float64)
            errors.add(table.column(source).floats(), means, weights)
    return sums
