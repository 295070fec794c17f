"""Turn the flags of fit, select and report into arguments, and rows or tables of counts."""

import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fastpmf._base.errors import InputError
from fastpmf._cli import input_output, names
from fastpmf._fit.prepare import rules_for
from fastpmf._fit.settings import request_in
from fastpmf._io.files.source import Source
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.lookup import find_names
from fastpmf._io.tables.observations import Observations
from fastpmf._marginals.marginals import Marginals
from fastpmf._marginals.read_marginals import read_counts
from fastpmf._schema.design import Design, domain_columns
from fastpmf._schema.labels import Name

_FOR_ROWS = (
    *("weight", "design_weight", "strata", "cluster", "bins", "long", "multi", "dropout_gaps"),
    *("missing", "skipped", "dependent", "validation", "where"),
)


def common(args: Namespace) -> dict[str, Any]:
    """Return the arguments that every long call takes."""
    return {"seed": args.seed, "n_threads": args.n_threads, "progress": sys.stderr.isatty()}


def model_options(args: Namespace) -> dict[str, Any]:
    """Return the shapes, the bins, the design, and any groups, variances and skipped columns."""
    options = {
        "shapes": _one_or_by_name("--shapes", args.shapes, args, str),
        "bins": _one_or_by_name("--bins", args.bins, args, _count_or_edges),
        "design": _design(args),
    }
    if args.variances:
        options["variances"] = args.variances
    return options if args.long else options | _groups_and_skips(args, args.column_names)


def long_options(args: Namespace, data: Observations) -> dict[str, Any]:
    """Return the options that name long data's variables, which are known once it is read."""
    return _groups_and_skips(args, lambda: data.variables) if args.long else {}


def _groups_and_skips(args: Namespace, known: Callable[[], Sequence[Name]]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if args.dependent:
        options["dependent"] = names.groups(args.dependent, known())
    if args.skipped:
        options["skipped"] = find_names(args.skipped, known())
    return options


def selection_options(args: Namespace) -> dict[str, Any]:
    """Return the arguments of `select_rank` that select and report share."""
    starts = {} if args.n_init is None else {"n_init": args.n_init}
    return {**model_options(args), "criterion": args.criterion, **starts}


def frequencies(args: Namespace) -> Name | None:
    """Return the column of frequencies. Beside strata or clusters, --weight is the design's."""
    return names.column(args.weight, args) if _design(args) is None else None


def rules(options: Mapping[str, Any]) -> ColumnOptions:
    """Say how a fit with these options encodes a table."""
    return rules_for(request_in(options))


def read(
    args: Namespace,
    source: Source,
    options: Mapping[str, Any],
    aside: Mapping[Name, str] | None = None,
) -> Observations:
    """Read a file as a fit with these options needs it, with some more columns kept `aside`."""
    asked = rules(options)
    aside = {**set_aside(args, options), **(aside or {})}
    if args.long and aside:
        raise InputError(
            "Long data has no columns for a design, --where or a report. Give a row per respondent."
        )
    asked = replace(asked, levels=names.levels(args), aside=aside)
    # A design's errors need the clusters of the other rows too.
    only = args.domain() if options.get("design") is None else None
    return input_output.read_rows(args, source, asked, frequencies(args), only)


def set_aside(args: Namespace, options: Mapping[str, Any]) -> dict[Name, str]:
    """Map the columns of the design and of --where to what they are a part of."""
    conditions = dict.fromkeys(domain_columns(args.domain()), "domain")
    return {**rules(options).aside, **conditions}


def _design(args: Namespace) -> Design | None:
    if args.design_weight is None and args.strata is None and args.cluster is None:
        return None
    if args.design_weight is not None and args.weight is not None:
        raise InputError(
            "A design takes no frequencies. Give --design-weight or --weight, not both."
        )
    texts = args.design_weight or args.weight, args.strata, args.cluster
    weight, strata, cluster = (names.column(text, args) for text in texts)
    return Design(weight, strata, cluster, args.domain())


def _one_or_by_name(
    flag: str, texts: list[str] | None, args: Namespace, read: Callable[[str], Any]
) -> Any:
    is_auto = texts is None or texts == ["auto"]
    return "auto" if is_auto else names.one_or_by_column(flag, texts or (), args, read)


def _count_or_edges(text: str) -> int | list[float]:
    try:
        return [float(edge) for edge in text.rstrip(",").split(",")] if "," in text else int(text)
    except ValueError:
        raise InputError(
            f"--bins cannot be {text!r}. Give a whole number of bins, or edges with commas, as in "
            "age=18,65. One edge ends in a comma."
        ) from None


def check_count_flags(args: Namespace) -> None:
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


def read_tables(args: Namespace, source: Source) -> Marginals:
    """Read the file of `fit --counts`."""
    header = 1 if args.header is None else args.header
    options = replace(input_output.file_options(args), header=header)
    count, levels = names.column(args.counts, args), names.levels(args)
    drop = args.drop or ()
    return read_counts(source, options, count, args.noise, args.columns, drop, levels, args.n_rows)
