"""The sections of a report that say what the classes are."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastpmf._analysis.errors.uncertainty import means_of
from fastpmf._base.checks import Floats
from fastpmf._cli.report import markup
from fastpmf._cli.report.findings import Findings
from fastpmf._model import summary
from fastpmf._model.html import as_text
from fastpmf._model.model import Model
from fastpmf._model.questions import questions, short_names
from fastpmf._schema.schema import Variable

_MOST_LEVELS = 60


def name_classes(model: Model) -> list[str]:
    """Name each class after the two answers that most set it apart from every other."""
    short, names = short_names(model.schema.names), []
    for f in range(model.rank):
        traits = [
            f"{summary.shorten(short[trait.variable], 80)}: {_answer(model, trait)}"
            for trait in summary.traits(model, f, 2, from_each=True) or summary.traits(model, f, 2)
        ]
        names.append("; ".join(traits or _by_numbers(model, f)) or "Like the whole sample")
    return names


def _answer(model: Model, trait: summary.Trait) -> str:
    spelling = model.schema[trait.variable].spelling
    if spelling is not None and spelling.kind == "tick":
        return "not ticked" if trait.level == "(blank)" else "ticked"
    return summary.shorten(trait.level, 80)


def _by_numbers(model: Model, f: int) -> list[str]:
    gaps = {}
    for variable in filter(summary.is_measure, model.schema):
        means, deviations = summary.moments(model, variable)
        gaps[variable.name] = (means[f] - means[-1]) / (deviations[-1] or 1)
    apart = sorted((name for name in gaps if abs(gaps[name]) > 0.1), key=lambda n: -abs(gaps[n]))
    return [f"{'high' if gaps[n] > 0 else 'low'} {summary.shorten(n, 40)}" for n in apart[:2]]


def class_heads(model: Model, names: Sequence[str] | None) -> list[str]:
    """Write a header cell for each class, with its name if the analyst gave one."""
    return [
        f'<th style="--c: {markup.colour(f)}">{as_text(names[f]) if names else f"Class {f}"} '
        f"<small>{weight:.0%}</small></th>"
        for f, weight in enumerate(model.weights)
    ]


def cards(findings: Findings, names: Sequence[str] | None) -> Iterator[str]:
    """Give each class's name, its size, and what sets it apart."""
    model, uncertainty = findings.model, findings.uncertainty.result
    short, measures = short_names(model.schema.names), summary.measure_lines(model, model.rank)
    numbers = {
        name: n for n, each in enumerate(questions(model.schema.names), 1) for name in each.parts
    }

    def link(name: object) -> str:
        return f'<a href="#q{numbers[name]}">{as_text(summary.shorten(short[name], 90))}</a>'

    yield '<h2>The classes</h2>\n<div class="cards">'
    for f, name in enumerate(names or name_classes(model)):
        size = f"<b>{model.weights[f]:.0%}</b> of respondents"
        if uncertainty is not None:
            low, high = uncertainty.weights.low[f], uncertainty.weights.high[f]
            size += f" <small>({low:.0%} to {high:.0%})</small>"
        items = [f"<li>{link(variable)}: {text}</li>" for variable, text in measures[f]]
        items += [
            f"<li>{link(trait.variable)}: <b>{as_text(_answer(model, trait))}</b>, "
            f"{trait.within:.0%} <small>({trait.comparison})</small></li>"
            for trait in summary.traits(model, f)
        ]
        yield (
            f'<section style="--c: {markup.colour(f)}"><h3>Class {f}. {as_text(name)}</h3>'
            f"<p>{size}</p><ul>{''.join(items)}</ul></section>"
        )
    yield "</div>"
    if not names:
        yield markup.paragraphs(
            "The names are made from the answers that most set each class apart."
        )


def profiles(findings: Findings, names: Sequence[str] | None) -> Iterator[str]:
    """Tabulate every answer in every class, with each question's stem once."""
    model, uncertainty = findings.model, findings.uncertainty
    yield "<h2>How each class answered</h2>"
    yield markup.paragraphs(
        "Each figure is the share of a class that gives an answer, among those who answer."
    )
    if uncertainty.result is None:
        yield markup.paragraphs("There are no intervals. " + " ".join(uncertainty.notes))
    else:
        yield markup.paragraphs(
            "Beside it is its 95% interval. Classes whose intervals overlap much may not differ."
        )
    overall, answered = summary.observed_shares(model)
    rows, width = [], model.rank + 2
    for number, question in enumerate(questions(model.schema.names), 1):
        stem = f'<tr class="stem" id="q{number}"><th colspan="{width}">'
        stem += f"Q{number}. {as_text(question.stem)}"
        if len(question.parts) > 1:
            rows.append(f"{stem}</th></tr>")
        for name, part in question.parts.items():
            variable = model.schema[name]
            count = f" <small>{answered[model.schema.index(name)].sum():,.0f} answered</small>"
            lines = list(_answers(findings, variable, overall[model.schema.span(name)]))
            if len(question.parts) == 1:
                rows.append(f"{stem}{count}</th></tr>")
            elif len(lines) == 1 and "" in variable.labels:
                lines = [(part, lines[0][1])]
            else:
                rows.append(
                    f'<tr class="part"><th colspan="{width}">{as_text(part)}{count}</th></tr>'
                )
            rows += [markup.row(*line) for line in lines]
    yield markup.table(["<th></th>", *class_heads(model, names), "<th>All</th>"], rows)


def _answers(
    findings: Findings, variable: Variable, overall: Floats
) -> Iterator[tuple[str, list[str]]]:
    """Yield the label and the cells of each of a variable's rows."""
    model, uncertainty = findings.model, findings.uncertainty.result
    if summary.is_measure(variable):
        means, deviations = summary.moments(model, variable)
        intervals = [""] * len(means)
        if uncertainty is not None:
            found = means_of(uncertainty)[variable.name]
            ends = np.array([found.low, found.high]) - found.value + means[:-1]
            intervals[:-1] = [" to ".join(summary.rounded(pair, deviations[-1])) for pair in ends.T]
        yield "Mean", list(map(markup.cell, summary.rounded(means, deviations[-1]), intervals))
        yield "Deviation", list(map(markup.cell, summary.rounded(deviations, deviations[-1])))
        return

    estimate = None if uncertainty is None else uncertainty.factors[variable.name]
    for level in variable.order[:_MOST_LEVELS]:
        # A box that is not ticked says nothing that the tick does not.
        if variable.labels[level] == "" and len(variable.labels) == 2:
            continue
        cells = [
            markup.share_cell(
                f, share, (estimate.low[level, f], estimate.high[level, f]) if estimate else None
            )
            for f, share in enumerate(model.factor(variable.name)[level])
        ]
        yield summary.level_text(variable, level), [*cells, markup.cell(f"{overall[level]:.0%}")]
    if len(variable.labels) > _MOST_LEVELS:
        yield f"and {len(variable.labels) - _MOST_LEVELS:,} more", []
