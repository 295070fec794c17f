"""fit --by, and what predict and score do with its file of many models."""

from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

import fastpmf
from fastpmf._base.errors import InputError, counted
from fastpmf._cli import fitting, input_output, names, scoring
from fastpmf._cli.query_files import QueryFile
from fastpmf._io.files.reader import naming
from fastpmf._io.files.source import Source
from fastpmf._io.files.writer import Changes
from fastpmf._io.tables.tables import Table
from fastpmf._model.many.models import Models
from fastpmf._model.many.queries import any_model, check_levels
from fastpmf._model.pmf import model_of
from fastpmf._schema.labels import Array


def fit(args: Namespace, source: Source, options: Mapping[str, Any]) -> dict[str, Any] | str:
    """Fit and save a model for each group, and describe them."""
    for flag in "counts", "long", "validation":
        if getattr(args, flag) is not None:
            raise InputError(f"--by divides one file's rows, and takes no --{flag}. Leave one out.")
    by = names.columns(args.by, args)
    data = fitting.read(args, source, {**options, "rank": args.rank}, dict.fromkeys(by, "groups"))
    with naming(source.name):
        models = fastpmf.fit_many(
            data, args.rank, by=by if by[1:] else by[0], **options, **fitting.common(args)
        )
    if args.output:
        input_output.save(models, args.output)
    lines = [
        {"group": key, "rank": model.rank, "log_likelihood": model.report.log_likelihood}
        for key, model in models.items()
    ]
    if args.json:
        return {"by": by, "models": lines}
    ranks = sorted({line["rank"] for line in lines})
    classes = " to ".join(map(str, dict.fromkeys(ranks[:1] + ranks[-1:])))
    return f"{counted(len(models), 'model')} by {', '.join(map(str, by))}, of rank {classes}"


def predict(models: Models, args: Namespace) -> None:
    """Copy a file, with its own group's prediction added to each row."""
    schema = model_of(any_model(models)).schema
    target = names.variable(args.target, schema)
    options = {"unknown": args.unknown, "n_threads": args.n_threads}
    if args.proba and target is not None:
        check_levels(models, target)

    def change(table: Table) -> Changes:
        added: dict[str, Array] = {}
        if target is None:
            chances = models.posterior(table, **options)
            added = {"latent_class": chances.argmax(axis=1), "posterior": chances.max(1).round(6)}
            outcomes = [f"class_{f}" for f in range(chances.shape[1])]
        else:
            added[f"predicted_{target}"] = models.predict(table, target, **options)
            if args.proba:
                chances = models.predict_proba(table, target, **options)
                outcomes = list(schema[target].texts)
        if args.proba:
            added |= {f"p_{text}": x.round(6) for text, x in zip(outcomes, chances.T, strict=True)}
        if target is not None and schema[target].edges is not None:
            added[f"expected_{target}"] = models.expect(table, target, **options)
        return Changes(table.n_rows, {}, {name: (x, None) for name, x in added.items()})

    QueryFile(args, schema).write(change, lambda: None)


def score(models: Models, args: Namespace) -> None:
    """Give a file's log-likelihood, and perhaps how well one column is predicted."""
    if args.cells:
        raise InputError("--cells needs one model. Fit one without --by.")
    first = model_of(any_model(models))
    file, target = QueryFile(args, first.schema), names.variable(args.target, first.schema)
    weight, options = scoring.weight_column(first, args), {"n_threads": args.n_threads}
    sums, errors = Counter[str](), scoring.SquaredErrors()
    for name, table, _ in file.parts():
        with naming(name):
            weights = scoring.weights_in(table, weight)
            log_probs = models.log_prob(table, unknown=args.unknown, **options)
            sums.update(scoring.sums_of(log_probs, weights))
            if target is None or target not in table.names:
                continue
            truth = table.column(target)
            sums.update({"labelled": weights @ (truth.index > 0)})
            if first.schema[target].edges is not None:
                means = models.expect(table, target, unknown="ignore", **options)
                errors.add(truth.floats(), means.astype(np.float64), weights)
            else:
                guesses = models.predict(table, target, unknown="ignore", **options)
                sums.update({"right": weights @ (guesses.astype(object) == truth.values())})
    scoring.report(sums, errors, target, args)
