"""A report's page: the sample, the classes, who is in them, the choice of rank, and the checks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from html import escape
from itertools import chain

import numpy as np

from fastpmf import __version__
from fastpmf._analysis.residuals.advice import POOR_RESIDUAL, advice, worst_pairs
from fastpmf._analysis.selection.caveats import Caveat
from fastpmf._analysis.selection.select_rank import caveats_of
from fastpmf._base.errors import counted, listing
from fastpmf._cli.flags import dependent_flag
from fastpmf._cli.report import classes, comparisons, odds
from fastpmf._cli.report.findings import Findings
from fastpmf._cli.report.naming import name_classes
from fastpmf._io.tables.domains import rows_in
from fastpmf._model import html, markup, summary
from fastpmf._model.moments import collapse_note
from fastpmf._model.questions import short_names
from fastpmf._model.traits import descriptions
from fastpmf._schema.design import columns_of, describe_part, domain_columns


def write_page(
    findings: Findings,
    file: str,
    given_names: Sequence[str] | None,
    notes: Sequence[str],
    command: str,
    reword: Callable[[str], str],
) -> str:
    """Write the page, with the findings before the methods.

    `given_names` are the analyst's for the classes, and `notes` the reader's. `reword` turns the
    library's advice into flags.
    """
    model, where = findings.model, findings.study.where
    described = descriptions(model, model.rank, from_each=True)
    names = given_names or name_classes(model, described)
    # The page shows no test, so it needs no caveat on one. Remedies are for the analyst.
    caveats = caveats_of(findings.selection, shown=())
    remedies = [str(caveat) for caveat in caveats if caveat.remedy]
    sections = chain(
        _sample(findings),
        classes.cards(findings, names, described, reword),
        [] if given_names else [markup.paragraphs(classes.ABOUT_NAMES)],
        comparisons.section(findings, names, reword),
        odds.section(findings, names, reword),
        classes.profiles(findings, names, reword),
        _choice(findings, caveats, reword),
        _checks(findings),
        _making(findings, list(dict.fromkeys([*notes, *remedies])), command, reword),
    )
    title = f"Latent classes in {file}" + (f", where {where}" if where else "")
    return markup.document(title, sections)


def _sample(findings: Findings) -> Iterator[str]:
    model, sample, where = findings.model, findings.sample, findings.study.where
    n_rows, n_cells = len(sample.block), sample.block.sparse().n_cells
    # Without a design, the rows that --where leaves out were never read.
    n_given = int(rows_in(where, sample.table).sum()) if where else sample.table.n_rows
    text = f"The file has {counted(n_given, 'row')}. "
    if where:
        text = f"This page describes only the {counted(n_given, 'row')} where {where}. "
    counting = "an answer" + " and a weight" * (sample.block.weights is not None)
    text += "They" if n_rows == n_given else f"The {n_rows:,} that have {counting}"
    text += (
        f" are grouped into {counted(model.rank, 'class', 'classes')} by their answers to "
        f"{counted(len(model.schema), 'item')}."
    )
    if missing := 1 - n_cells / n_rows / len(model.schema):
        share = f"{missing:.0%}" if missing >= 0.01 else "under 1%"
        text += f" Of the answers, {share} are missing; every row counts for those that it has."
    texts = [text]
    if sample.design is not None:
        parts = [
            f"{part} {describe_part(name)}"
            for part, name in vars(replace(sample.design, domain=None)).items()
            if name is not None
        ]
        texts.append(
            f"All figures follow the survey's design: {', '.join(parts)}. Counts of people are "
            "not weighted."
        )
    elif sample.is_relative:
        texts.append("Weights are relative, so each row counts as one person.")
    elif sample.block.weights is not None:
        texts.append(f"Weights are frequencies, so the rows count as {sample.weights.sum():,.0f}.")
    used = {*model.schema.names, *findings.study.columns, *columns_of(sample.design)}
    used.update(domain_columns(where))
    if others := [name for name in sample.table.names if name not in used]:
        texts.append(f"Not modelled: {listing(others, 10)}.")
    yield "<h2>The sample</h2>"
    yield markup.paragraphs(*texts)


def _choice(
    findings: Findings, caveats: Sequence[Caveat], reword: Callable[[str], str]
) -> Iterator[str]:
    selection, rank = findings.selection, findings.model.rank
    table, criterion = selection.table, selection.criterion.upper()
    yield "<h2>The number of classes</h2>"
    text = f"{criterion} weighs fit against complexity, and prefers {selection.best.rank}."
    if rank != selection.best.rank:
        text += (
            f" This report shows {rank}, as was asked; the notes below are on {criterion}'s choice."
        )
    yield markup.paragraphs(
        f"{text} Lower is better. Entropy near 1 means clear-cut classes. Each number of classes "
        "was fitted from several starts: the more that agree on the best fit, the surer it is."
    )
    columns = {
        "log_likelihood": ("Log-likelihood", ",.1f"),
        "n_parameters": ("Parameters", ","),
        "aic": ("AIC", ",.1f"),
        "bic": ("BIC", ",.1f"),
        "sabic": ("SABIC", ",.1f"),
        "caic": ("CAIC", ",.1f"),
        "entropy": ("Entropy", ".2f"),
        "smallest_class": ("Smallest class", ".0%"),
        "n_starts": ("Starts", ","),
        "n_best": ("That agree", ","),
    }
    # The deciding column comes first, where a narrow screen shows it.
    columns = dict(sorted(columns.items(), key=lambda each: each[0] != selection.criterion))
    collapsed = table["rank"][table.get("collapsed", slice(0))]
    rows = [
        markup.row(
            f"{each} (collapsed)" if each in collapsed else each,
            (markup.cell(format(table[name][n], style)) for name, (_, style) in columns.items()),
            "chosen" if each == rank else "",
        )
        for n, each in enumerate(table["rank"].tolist())
    ]
    yield markup.table(markup.heads("Classes", *(title for title, _ in columns.values())), rows)
    yield markup.paragraphs(*(reword(caveat.finding) for caveat in caveats))


def _checks(findings: Findings) -> Iterator[str]:
    model, residuals = findings.model, findings.residuals
    labels = html.numbers_and_labels(model.schema.variables)[1]
    n_poor = np.count_nonzero(residuals["residual"] > POOR_RESIDUAL)
    n_pairs = len(residuals["residual"])
    certainty = ", ".join(f"{share:.0%} in class {f}" for f, share in enumerate(findings.certainty))
    yield "<h2>Checks of the fit</h2>"
    texts = [
        "A respondent who is put in their most probable class belongs there with a mean chance "
        f"of {certainty}."
    ]
    if (uncertainty := findings.uncertainty.result) is not None:
        if collapse_note(model) is None:
            texts.append("The data can fix the model's parameters: it is locally identified.")
        if any((uncertainty.factors[name].standard_error == 0).any() for name in labels):
            texts.append(
                "Shares of 0% and 100% are held fixed when the others' intervals are computed."
            )
    groups = "; ".join(listing(group, 10) for group in model.schema.dependent)
    assumed = "The model takes answers to be independent within a class"
    if groups:
        assumed = f"Within a class, the model lets these depend on each other: {groups}"
        assumed += ". It takes all other pairs to be independent" * bool(n_pairs)
    texts.append(f"{assumed}.")
    if n_pairs:
        texts[-1] += (
            f" Of {counted(n_pairs, 'such pair' if groups else 'pair')} of items, {n_poor:,} "
            f"{'has' if n_poor == 1 else 'have'} a bivariate residual over {POOR_RESIDUAL}, which "
            "says otherwise."
            + (" Such items count twice, and may bring classes of their own." if n_poor else "")
        )
    yield markup.paragraphs(*texts)
    # Only questions with labels have numbers.
    short = short_names(labels)
    rows = [
        markup.row(
            " and ".join(summary.shorten(short.get(name, name), 70) for name in pair),
            [markup.cell(f"{value:.1f}")],
        )
        for *pair, value in worst_pairs(residuals)
    ]
    if rows:
        yield markup.table(markup.heads("The most dependent pairs", "Residual"), rows)


def _making(
    findings: Findings, notes: Sequence[str], command: str, reword: Callable[[str], str]
) -> Iterator[str]:
    yield "<h2>How this was made</h2>"
    yield markup.paragraphs(f"With fastpmf {__version__}:")
    yield f"<pre>{escape(command)}</pre>"
    yield "<details><summary>Notes for the analyst</summary>"
    yield markup.paragraphs(*map(reword, [" ".join(summary.fit_notes(findings.model)), *notes]))
    yield markup.paragraphs(*advice(findings.model, findings.residuals, dependent_flag))
    yield "</details>"
