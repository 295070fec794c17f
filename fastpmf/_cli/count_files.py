"""Read the file of `fit --counts`."""

from argparse import Namespace
from dataclasses import replace

from fastpmf._base.errors import InputError
from fastpmf._cli import input_output, names
from fastpmf._io.files.source import Source
from fastpmf._marginals.marginals import Marginals
from fastpmf._marginals.read_marginals import read_counts

_FOR_ROWS = (
    *(
        "weight",
        "design_weight",
        "strata",
        "cluster",
        "bins",
        "long",
        "multi",
        "dropout_gaps",
        "missing",
    ),
    *("skipped", "dependent", "validation", "where"),
)


def check_flags(args: Namespace) -> None:
    """Refuse the flags that do not go with the kind of file."""
    if args.counts is None:
        if args.noise is not None or args.n_rows is not None:
            flag = "--n-rows" if args.noise is None else "--noise"
            raise InputError(f"{flag} is for a file of counts. Name their column with --counts.")
        return
    given = [f"--{name.replace('_', '-')}" for name in _FOR_ROWS if getattr(args, name) is not None]
    given += ["--duplicates"] * (args.duplicates != "error")
    given += ["--method em"] * (args.method == "em")
    given += ["--finish"] * isinstance(args.finish, float)
    if given:
        raise InputError(
            f"{given[0]} needs a file of rows, but with --counts the file holds tables. Leave out "
            f"{', '.join(given)}."
        )
    if input_output.is_folder(args.file):
        raise InputError(f"{args.file} is a folder. With --counts, give one file.")


def read(args: Namespace, source: Source) -> Marginals:
    """Read the tables."""
    header = 1 if args.header is None else args.header
    options = replace(input_output.file_options(args), header=header)
    count, levels = names.column(args.counts, args), names.levels(args)
    drop = args.drop or ()
    return read_counts(source, options, count, args.noise, args.columns, drop, levels, args.n_rows)
