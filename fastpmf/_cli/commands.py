"""The commands."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

import fastpmf
from fastpmf._base.errors import InputError, listing, warn
from fastpmf._base.progress import track
from fastpmf._cli import fitting, input_output
from fastpmf._files.reader import naming, open_table
from fastpmf._files.sheet import Sheet
from fastpmf._files.source import Source
from fastpmf._files.writer import rewrite, write_table
from fastpmf._inference.selection import caveats_of
from fastpmf._inputs.align import align_table, match_columns, query_table, ready
from fastpmf._model import html, summary
from fastpmf._model import impute as imputation
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._schema.labels import Array
from fastpmf._schema.schema import Variable
from fastpmf._tables.encode import check_weights
from fastpmf._tables.encoded import Encoded
from fastpmf._tables.observations import Observations, unwrap_observations
from fastpmf._tables.tables import Table


def fit(args: Namespace) -> None:
    """Fit a model, save it, and describe it."""
    target = input_output.column_name(args.target, args)
    options = {
        name: getattr(args, name)
        for name in ("method", "smoothing", "n_init", "max_iter", "max_triples", "finish")
    } | fitting.model_options(args)
    if input_output.can_stream(args):
        data, options["sample_weight"] = args.file, fitting.frequencies(args)
    else:
        source = input_output.open_source(args.file, args)
        data = fitting.read(args, source, {**options, "target": target})
        target = next((name for name in data.variables if str(name) == args.target), target)
    options["validation"] = args.validation
    if args.validation and isinstance(data, Observations):
        source = input_output.open_source(args.validation, args)
        if args.long:
            options["validation"] = input_output.read_rows(args, source)
        else:
            schema = unwrap_observations(data).schema
            with open_table(source, input_output.file_options(args), schema) as table:
                options["validation"] = ready(table, schema)
    with naming(_shown(args.file)):
        model = fastpmf.fit(data, args.rank, target=target, **options, **fitting.common(args))
    _deliver(args, model, _described(model) if args.json else _summary(model))


def select(args: Namespace) -> None:
    """Compare ranks, and save the best model."""
    options, source = fitting.selection_options(args), input_output.open_source(args.file, args)
    data = fitting.read(args, source, {"smoothing": 0, **options})
    tests = {"n_folds": args.folds, "n_bootstrap": args.bootstrap}
    with naming(_shown(args.file)):
        found = fastpmf.select_rank(
            data, chain(*args.ranks), **tests, **options, **fitting.common(args)
        )
    figures = {"criterion": found.criterion, "best": found.best.rank, "table": found.table}
    if args.json:
        figures["caveats"] = caveats_of(found, found.table)
    _deliver(args, found.best, figures if args.json else str(found))


def report(args: Namespace) -> None:
    """Write a whole study as one page."""
    from fastpmf._cli.write_report import report

    report(args)


def show(args: Namespace) -> None:
    """Describe a saved model."""
    model = input_output.open_model(args)
    if args.html:
        input_output.write_text(html.page(model_of(model)), args.html)
    if args.json:
        input_output.write_json(_described(model))
    elif not args.html:
        input_output.write_text(_summary(model))


def predict(args: Namespace) -> None:
    """Copy a file, with a prediction added to each row."""
    model = input_output.open_model(args)
    target = None if args.target is None else input_output.variable_name(args.target, model)
    options: dict[str, Any] = {"unknown": args.unknown, "n_threads": args.n_threads}
    added: dict[str, tuple[Array, Variable | None]] = {}
    with _query(args, model) as (table, sheet):
        if target is None:
            chances, outcomes = (
                model.posterior(table, **options),
                [f"class_{f}" for f in range(model.rank)],
            )
            added["latent_class"] = chances.argmax(axis=1), None
            added["posterior"] = chances.max(axis=1).round(6), None
        else:
            variable = model_of(model).schema[target]
            chances, outcomes = model.predict_proba(table, target, **options), list(variable.texts)
            added[f"predicted_{target}"] = variable.array[chances.argmax(axis=1)], variable
        if args.proba:
            added |= {
                f"p_{text}": (chances[:, n].round(6), None) for n, text in enumerate(outcomes)
            }
        added = {_unused(name, table): column for name, column in added.items()}
        with input_output.output(args.output) as stream:
            if sheet:
                rewrite(stream, sheet, model_of(model).schema, {}, added)
            else:
                columns = {name: values for name, (values, _) in added.items()}
                write_table(stream, {args.long[0]: table.row_ids, **columns})


def impute(args: Namespace) -> None:
    """Copy a file, with its gaps filled. Long data comes out wide."""
    model = input_output.open_model(args)
    options: dict[str, Any] = {
        "how": args.how,
        "columns": args.columns and [input_output.variable_name(n, model) for n in args.columns],
        "seed": args.seed,
        "unknown": args.unknown,
        "n_threads": args.n_threads,
    }
    with _query(args, model) as (table, sheet), input_output.output(args.output) as stream:
        if sheet:
            patches = imputation.patches(table, model_of(model), **options)
            rewrite(stream, sheet, model_of(model).schema, patches, {})
        else:
            filled = model.impute(
                {name: table.column(name).values() for name in table.names}, **options
            )
            write_table(stream, {args.long[0]: table.row_ids, **filled}, model_of(model).schema)


def score(args: Namespace) -> None:
    """Give a file's log-likelihood, and perhaps the accuracy on one column."""
    model = input_output.open_model(args)
    schema = model_of(model).schema
    with _query(args, model) as (table, _):
        weights = np.ones(table.n_rows)
        if (weight := input_output.column_name(args.weight, args)) is not None:
            table.require([weight], "--weight")
            weights = check_weights(table.column(weight), table.n_rows)
        if not weights.any():
            raise InputError("every row's weight is zero. Give at least one a positive weight.")
        rows = Encoded(schema, align_table(table, schema, args.unknown))
        total = weights[weights > 0] @ model.log_prob(rows, n_threads=args.n_threads)[weights > 0]
        figures = {
            "rows": table.n_rows,
            "log_likelihood": total,
            "mean_log_likelihood": total / weights.sum(),
        }
        if args.target is not None:
            target = input_output.variable_name(args.target, model)
            source = match_columns(table.names, table.named, schema).get(target)
            labelled = weights * (0 if source is None else table.column(source).index > 0)
            if not labelled.any():
                raise InputError(
                    f"it has no values of {target!r} to score against. Leave --target out."
                )
            guesses = model.predict_proba(rows, target, n_threads=args.n_threads).argmax(axis=1)
            right = guesses + 1 == rows.block.dense().codes[schema.index(target)]
            figures["accuracy"] = np.average(right, weights=labelled)
    if args.json:
        input_output.write_json(figures)
    else:
        input_output.write_text(
            "\n".join(f"{name}: {value:.10g}" for name, value in figures.items())
        )


def sample(args: Namespace) -> None:
    """Draw rows."""
    model = input_output.open_model(args)
    rows = model.sample(args.rows, seed=args.seed)
    with input_output.output(args.output) as stream:
        write_table(stream, rows.to_table(), model_of(model).schema)


def aggregate(args: Namespace) -> None:
    """Merge crowd labels."""
    from fastpmf import crowd

    source, gold = input_output.open_source(args.file, args), None
    cells = input_output.read_cells(args, source, ("task", "worker", "label"))
    if args.gold:
        tasks, labels = input_output.read_cells(
            args, input_output.open_source(args.gold, args), ("task", "label")
        )
        gold = dict(zip(tasks.values().tolist(), labels.values().tolist(), strict=True))
    with naming(source.name):
        found = crowd.aggregate(*cells, gold=gold, n_threads=args.n_threads)
    columns = {
        "task": found.tasks,
        "label": found.labels,
        "probability": found.proba.max(axis=1).round(6),
    }
    _write_columns(args, columns, {"classes": found.classes, "confusion": found.confusion})


def recommend(args: Namespace) -> None:
    """List each user's best items."""
    from fastpmf.recommender import Recommender, is_of_purchases, known_users

    source = input_output.open_source(args.file, args)
    if source.format == "xlsx" and _holds_our_header(source):
        with source.open() as stream:
            recommender = Recommender.load(stream)
    else:
        cells = input_output.read_cells(args, source, ("user", "item", "rating"), optional=1)
        cells = cells[:2] if args.purchases else cells
        with naming(source.name):
            recommender = Recommender(rank=args.rank, **fitting.common(args)).fit(
                *cells, duplicates=args.duplicates
            )
    if args.save:
        input_output.save(recommender, args.save)
    known = {str(user): user for user in known_users(recommender)}
    if strangers := [user for user in args.user or () if user not in known]:
        warn(f"No ratings by {listing(strangers)}, who get what suits everyone.")
    figure = "probability" if is_of_purchases(recommender) else "predicted_rating"
    columns: dict[str, list[Any]] = {"user": [], "item": [], figure: []}
    users = [known.get(user, user) for user in args.user or known]
    for user in track(users, len(users), "recommend", sys.stderr.isatty()):
        # A stranger is a new user with no ratings, of whom the one warning above is enough.
        is_known = str(user) in known
        items = recommender.recommend(user if is_known else {}, args.top, by=args.by)
        columns["user"] += [user] * len(items)
        columns["item"] += items
        predicted = recommender.predict([user] * len(items) if is_known else {}, items)
        columns[figure] += predicted.round(3).tolist()
    _write_columns(args, columns, {})


@contextmanager
def _query(args: Namespace, model: JointPMF) -> Iterator[tuple[Table, Sheet | None]]:
    """Yield a file's rows as the model reads them and, unless it is long, its sheet."""
    source = input_output.open_source(args.file, args)
    with naming(source.name):
        if args.long:
            weight = input_output.column_name(getattr(args, "weight", None), args)
            yield (
                query_table(
                    input_output.read_rows(args, source, weight=weight), model_of(model).schema
                ),
                None,
            )
            return
        sheet = Sheet(source, input_output.file_options(args), model_of(model).schema)
        yield ready(sheet.table(), model_of(model).schema), sheet
        sheet.report()


def _shown(path: str) -> str:
    return "stdin" if path == "-" else path


def _deliver(args: Namespace, model: JointPMF, description: Any) -> None:
    """Save the model if asked, and print the description unless the model took stdout."""
    if args.output:
        input_output.save(model, args.output)
    if args.output != "-":
        (input_output.write_json if args.json else input_output.write_text)(description)


def _summary(model: JointPMF) -> str:
    return summary.summarise(model_of(model), most=model.rank)


def _described(model: JointPMF) -> dict[str, Any]:
    variables = [
        {"name": v.name, "levels": v.labels, "edges": v.edges, "factor": model.factors[v.name]}
        for v in model_of(model).schema
    ]
    for described, variable in zip(variables, model_of(model).schema, strict=True):
        described["shape"] = variable.shape
        if summary.is_measure(variable):
            means, deviations = summary.moments(model_of(model), variable)
            described |= {"means": means[:-1], "deviations": deviations[:-1]}
    report = model.report and vars(model.report)
    sizes = {"rank": model.rank, "n_parameters": model.n_parameters, "weights": model.weights}
    return {**sizes, "variables": variables, "report": report}


def _unused(name: str, table: Table) -> str:
    while name in table.names:
        name += "_"
    return name


def _write_columns(args: Namespace, columns: Mapping[str, Any], more: Mapping[str, Any]) -> None:
    if args.json:
        input_output.write_json({**columns, **more}, args.output)
    else:
        with input_output.output(args.output) as stream:
            write_table(stream, columns)


def _holds_our_header(source: Source) -> bool:
    """Return whether a zip file is one of our archives, and not a workbook."""
    with source.open() as stream:
        return b"header.npy" in stream.read(64)
