"""A model as HTML: a fragment for notebooks, and a self-contained page."""

from collections.abc import Iterator
from html import escape

from fastpmf._model import summary
from fastpmf._model.model import Model
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Variable

_MOST_CLASSES, _MOST_LEVELS = 30, 60

_STYLE = """<style>
.fastpmf { font: 14px/1.4 system-ui, sans-serif; overflow-wrap: anywhere; }
.fastpmf .classes { display: flex; flex-wrap: wrap; gap: 12px; margin: 16px 0; }
.fastpmf section { flex: 1 1 260px; border: 1px solid #8886; border-radius: 6px; padding: 0 14px; }
.fastpmf section ul { padding-left: 18px; }
.fastpmf table { border-collapse: collapse; }
.fastpmf th, .fastpmf td { padding: 2px 10px; text-align: right; }
.fastpmf tbody { border-top: 1px solid #8886; }
.fastpmf tbody th { text-align: left; font-weight: normal; max-width: 26em; min-width: 5em; }
.fastpmf tbody th[rowspan] { font-weight: 600; vertical-align: top; }
.fastpmf td, .fastpmf thead th { min-width: 4em; white-space: nowrap; }
.fastpmf td { background: linear-gradient(to left, #3b75af55 var(--p), transparent var(--p)); }
.fastpmf thead th { position: sticky; top: 0; background: Canvas; }
</style>"""


def fragment(model: Model, most_variables: int) -> str:
    """Describe the classes, and tabulate the variables that best tell them apart."""
    parts = [f"<h2>{summary.headline(model)}</h2>"]
    parts += [f"<p>{escape(note)}</p>" for note in summary.fit_notes(model)]
    if summary.has_classes_to_show(model):
        rank = min(model.rank, _MOST_CLASSES)
        shown = sorted(summary.telling_variables(model)[:most_variables])
        parts += [
            '<div class="classes">',
            *(_card(model, *each) for each in enumerate(summary.measure_lines(model, rank))),
            "</div>",
        ]
        if len(shown) < len(model.schema) or rank < model.rank:
            parts.append(
                f"<p>Shown: {rank} classes, and the {len(shown)} most telling variables.</p>"
            )
        parts += _table(model, shown, rank)
    return "\n".join([_STYLE, '<div class="fastpmf">', *parts, "</div>"])


def page(model: Model) -> str:
    """Wrap the whole model in a page that loads nothing else."""
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{summary.headline(model)}</title>\n"
        '<body style="max-width: 72em; margin: 2em auto; padding: 0 1em">\n'
        f"{fragment(model, len(model.schema))}\n</body>\n</html>\n"
    )


def as_text(value: object) -> str:
    """Write a user's name or label so that it stays text."""
    # Notebooks typeset whatever stands between two dollar signs of one element.
    return escape(summary.shorten(value, 300)).replace("$", "<span>$</span>")


def _card(model: Model, f: int, measures: list[tuple[Name, str]]) -> str:
    items = "".join(f"<li>{as_text(name)}: {text}</li>" for name, text in measures)
    items += "".join(
        f"<li>{as_text(trait.variable)} = <b>{as_text(trait.level)}</b>: {trait.within:.0%} "
        f"({trait.comparison})</li>"
        for trait in summary.traits(model, f)
    )
    return f"<section><h3>Class {f}: {model.weights[f]:.1%}</h3><ul>{items}</ul></section>"


def _table(model: Model, shown: list[int], rank: int) -> Iterator[str]:
    heads = "".join(f"<th>Class {f}</th>" for f in range(rank))
    yield f"<table><thead><tr><th></th><th></th>{heads}<th>Overall</th></tr></thead>"
    for n in shown:
        variable = model.schema.variables[n]
        describe = _moment_rows if summary.is_measure(variable) else _level_rows
        rows = describe(model, variable, rank)
        name = f'<th rowspan="{len(rows)}">{as_text(variable.name)}</th>'
        yield f"<tbody><tr>{name}{'</tr><tr>'.join(rows)}</tr></tbody>"
    yield "</table>"


def _level_rows(model: Model, variable: Variable, rank: int) -> list[str]:
    factor, rows = model.factor(variable.name), []
    overall = summary.observed_shares(model)[0][model.schema.span(variable.name)]
    for level in variable.order[:_MOST_LEVELS]:
        cells = [*factor[level, :rank], overall[level]]
        text = "".join(f'<td style="--p: {share:.0%}">{share:.0%}</td>' for share in cells)
        rows.append(f"<th>{as_text(summary.level_text(variable, level))}</th>{text}")
    if len(factor) > _MOST_LEVELS:
        rows.append(f"<th>and {len(factor) - _MOST_LEVELS:,} more</th>")
    return rows


def _moment_rows(model: Model, variable: Variable, rank: int) -> list[str]:
    means, deviations = summary.moments(model, variable)
    rows = []
    for title, values in ("mean", means), ("deviation", deviations):
        texts = summary.rounded([*values[:rank], values[-1]], deviations[-1])
        rows.append(f"<th>{title}</th>{''.join(f'<td>{text}</td>' for text in texts)}")
    return rows
