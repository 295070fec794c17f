"""Gather the values of a report's page. `report.html` has its words and the order of its parts."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fastpmf import __version__
from fastpmf._analysis.residuals.advice import POOR_RESIDUAL, advice, worst_pairs
from fastpmf._analysis.selection.select_rank import caveats_of
from fastpmf._base.errors import listing
from fastpmf._cli.arguments import dependent_flag
from fastpmf._cli.report import classes, relations
from fastpmf._cli.report.findings import Findings
from fastpmf._cli.report.naming import name_classes
from fastpmf._io.tables.domains import rows_in
from fastpmf._model import html, summary
from fastpmf._model.class_descriptions import descriptions
from fastpmf._model.html import Cell, Row
from fastpmf._model.moments import collapse_note
from fastpmf._model.questions import short_names
from fastpmf._model.render import render
from fastpmf._schema.design import columns_of, describe_part, domain_columns


def write_page(
    findings: Findings,
    file: str,
    given_names: Sequence[str] | None,
    notes: Sequence[str],
    command: str,
    reword: Callable[[str], str],
) -> str:
    """Write the page.

    `given_names` are the analyst's for the classes, and `notes` the reader's. `reword` turns the
    library's advice into flags.
    """
    model, where = findings.model, findings.study.where
    described = descriptions(model, model.rank, from_each=True)
    cards = html.cards(model, described, given_names or name_classes(model, described))
    # The page shows no test, so it needs no caveat on one. Remedies are for the analyst.
    caveats = caveats_of(findings.selection, shown=())
    remedies = [reword(caveat.text) for caveat in caveats if caveat.remedy]
    notes = [" ".join(map(reword, summary.fit_notes(model))), *dict.fromkeys([*notes, *remedies])]
    return render(
        "report.html",
        title=f"Latent classes in {file}" + (f", where {where}" if where else ""),
        where=where and str(where),
        significant=relations.SIGNIFICANT,
        sample=_sample(findings),
        classes=cards,
        names=[f"Class {card.number}. {card.name}" for card in cards],
        given_names=given_names,
        collapse=reword(collapse_note(model) or ""),
        about=classes.about(findings, cards),
        by=relations.comparisons(findings, reword),
        odds=relations.odds(findings, reword),
        profiles=classes.profiles(findings, reword),
        choice=_choice(findings),
        caveats=[reword(caveat.finding) for caveat in caveats],
        checks=_checks(findings),
        version=__version__,
        command=command,
        for_analyst=[*notes, *advice(model, findings.residuals, dependent_flag)],
    )


def _sample(findings: Findings) -> dict[str, object]:
    model, sample, where = findings.model, findings.sample, findings.study.where
    design = None
    if sample.design is not None:
        parts = vars(replace(sample.design, domain=None)).items()
        design = [f"{part} {describe_part(name)}" for part, name in parts if name is not None]
    used = {*model.schema.names, *findings.study.columns, *columns_of(sample.design)}
    used.update(domain_columns(where))
    return {
        # Without a design, the rows that --where leaves out were never read.
        "n_given": int(rows_in(where, sample.table).sum()) if where else sample.table.n_rows,
        "n_rows": len(sample.block),
        "n_items": len(model.schema),
        "missing": 1 - sample.block.sparse().n_cells / len(sample.block) / len(model.schema),
        "design": design,
        "weighted": sample.block.weights is not None,
        "is_relative": sample.is_relative,
        "total": sample.weights.sum(),
        "others": [name for name in sample.table.names if name not in used],
    }


def _choice(findings: Findings) -> dict[str, object]:
    selection, table = findings.selection, findings.selection.table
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
        Row(
            f"{each} (collapsed)" if each in collapsed else each,
            [Cell(format(table[name][n], style)) for name, (_, style) in columns.items()],
            "chosen" if each == findings.model.rank else "",
        )
        for n, each in enumerate(table["rank"].tolist())
    ]
    return {
        "criterion": selection.criterion.upper(),
        "best": selection.best.rank,
        "titles": [title for title, _ in columns.values()],
        "rows": rows,
    }


def _checks(findings: Findings) -> dict[str, object]:
    model, residuals, errors = findings.model, findings.residuals, findings.uncertainty.result
    labels = html.numbers_and_labels(model.schema.variables)[1]
    # Only questions with labels have numbers.
    short, worst = short_names(labels), []
    for *pair, value in worst_pairs(residuals):
        label = " and ".join(summary.shorten(short.get(name, name), 70) for name in pair)
        worst.append(Row(label, [Cell(f"{value:.1f}")]))
    fixed = errors and any((errors.factors[name].standard_error == 0).any() for name in labels)
    return {
        "certainty": findings.certainty,
        "has_errors": errors is not None,
        "has_fixed_shares": fixed,
        "groups": [listing(group, 10) for group in model.schema.dependent],
        "n_pairs": len(residuals["residual"]),
        "n_poor": np.count_nonzero(residuals["residual"] > POOR_RESIDUAL),
        "poor": POOR_RESIDUAL,
        "worst": worst,
    }
