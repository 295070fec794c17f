"""Fit and query models of CSV files."""

import argparse
import csv
import io
import sys
from collections.abc import Sequence
from typing import Any

import fastpmf
from fastpmf._base.atomic import write_atomically


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    parser = argparse.ArgumentParser("fastpmf", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    fit = commands.add_parser("fit", help="fit a model to a file")
    fit.add_argument("file")
    fit.add_argument("--rank", type=int)
    fit.add_argument("--method", default="auto")
    fit.add_argument("-o", "--output")
    commands.add_parser("show", help="describe a model").add_argument("model")
    for name, job in ("predict", "predict a column or the class"), ("impute", "fill the gaps"):
        query = commands.add_parser(name, help=job)
        query.add_argument("model")
        query.add_argument("file")
        query.add_argument("-o", "--output")
    commands.choices["predict"].add_argument("--target")
    try:
        _run(parser.parse_args(argv))
    except (fastpmf.FastPMFError, OSError) as error:
        sys.stderr.write(f"fastpmf: error: {error}\n")
        return 1
    return 0


def _run(args: argparse.Namespace) -> None:
    if args.command == "fit":
        model = fastpmf.fit(
            args.file, "auto" if args.rank is None else args.rank, method=args.method
        )
        if args.output:
            model.save(args.output)
    else:
        model = fastpmf.load(args.model)
    if args.command in ("fit", "show"):
        sys.stdout.write(f"{model}\n")
    elif args.command == "impute":
        _write(model.impute(args.file).to_table(), args.output)
    elif args.target:
        _write({args.target: model.predict(args.file, args.target)}, args.output)
    else:
        posterior = model.posterior(args.file)
        _write({"class": posterior.argmax(axis=1), "posterior": posterior.max(axis=1)}, args.output)


def _write(columns: dict[str, Any], path: str | None) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    if path is None:
        sys.stdout.write(text.getvalue())
    else:
        with write_atomically(path) as stream:
            stream.write(text.getvalue().encode())
