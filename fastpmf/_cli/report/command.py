"""The command that writes a whole study as one page."""

import shlex
import warnings
from argparse import Namespace
from functools import partial
from itertools import chain
from pathlib import Path

from fastpmf._analysis.selection.select_rank import select_rank
from fastpmf._base.errors import InputError
from fastpmf._cli import fitting, input_output, names
from fastpmf._cli.flags import with_flags
from fastpmf._cli.report.findings import analyse
from fastpmf._cli.report.page import write_page
from fastpmf._io.files.reader import naming


def report(args: Namespace) -> None:
    """Choose the rank, analyse the classes, and write the page."""
    source = input_output.open_input(args)
    by, covariates = names.columns(args.by, args), names.columns(args.covariates, args)
    aside = dict.fromkeys(by, "--by") | dict.fromkeys(covariates, "--covariates")
    rank = args.rank or (args.names and len(args.names))
    ranks = [*chain(*args.ranks), *([rank] if rank else [])]
    if args.names and len(args.names) != rank:
        raise InputError(f"--names has {len(args.names)} names for {rank} classes. Give one each.")

    options = fitting.selection_options(args)
    # What the reader and the fits have to say belongs in the page too.
    with warnings.catch_warnings(record=True) as caught, naming(source.name):
        data = fitting.read(args, source, {"smoothing": 0, **options}, aside)
        options |= fitting.long_options(args, data)
        selection = select_rank(data, ranks, **options, **fitting.common(args))
    for warning in caught:
        warnings.warn(warning.message, stacklevel=1)
    model = selection.models[rank] if rank else selection.best
    with naming(source.name):
        findings = analyse(selection, model, data, by, covariates)
    notes = list(dict.fromkeys(str(warning.message) for warning in caught))
    title = f"Latent classes in {Path(source.name).name}"
    command = shlex.join(["fastpmf", *args.words])
    page = write_page(findings, title, args.names, notes, command, partial(with_flags, args=args))
    input_output.write_text(page, args.output)
    if args.save:
        input_output.save(model, args.save)
