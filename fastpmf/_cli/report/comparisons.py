"""The values for the section of a report that compares the classes in the variables of --by."""

from collections.abc import Callable

import numpy as np

from fastpmf._base.checks import Floats, Mask
from fastpmf._cli.report import charts
from fastpmf._cli.report.findings import Comparison, Findings
from fastpmf._cli.report.wording import SIGNIFICANT, label_text, p_text, together
from fastpmf._model.html import Cell, Row, share_cell
from fastpmf._model.summary import rounded


def section(findings: Findings, reword: Callable[[str], str]) -> list[object]:
    """List each variable's name, its comparison if one could be made, and the notes on it."""
    return [
        (name, found and _comparison(found, findings.model.rank), list(map(reword, notes)))
        for name, (found, notes) in findings.by.items()
    ]


def _comparison(found: Comparison, rank: int) -> dict[str, object]:
    table, tests, everyone = found.outcomes.table, found.outcomes.tests, found.everyone
    levels, rows = list(map(label_text, table["level"][::rank].tolist())), []
    figures = np.column_stack([table[part] for part in ("estimate", "low", "high")])
    figures, marks = figures.reshape(-1, rank, 3), _marks(found, rank)
    if is_mean := levels == [None]:
        spread = 10 * np.ptp(figures)
        texts = rounded([*figures[0, :, 0], *everyone], spread)
        chart = charts.means(figures[0], texts, everyone[0])
        spans = (" to ".join(rounded(each[1:], spread)) for each in figures[0])
        rows.append(Row("Mean", [*map(Cell, texts, spans, marks[0]), Cell(texts[-1])]))
    else:
        chart = charts.shares(levels, np.column_stack([figures[..., 0], everyone]))
        for level, own, signs, overall in zip(levels, figures, marks, everyone, strict=True):
            cells = [share_cell(own[f, 0], own[f, 1:], signs[f]) for f in range(rank)]
            rows.append(Row(level, [*cells, Cell(f"{overall:.0%}")]))
    return {
        "held": together(found.held) if found.held else None,
        "differ": tests["p_value"][0] < SIGNIFICANT,
        "p": p_text(tests["p_value"][0]),
        "n_rows": tests["n_rows"][0],
        "is_mean": is_mean,
        "chart": chart,
        "rows": rows,
    }


def _marks(found: Comparison, rank: int) -> list[list[str]]:
    """For each level and class, name the classes that are significantly lower."""
    contrasts = found.outcomes.contrasts
    pairs = np.column_stack([contrasts["class"], contrasts["other"]])
    pairs = np.where(contrasts["difference"][:, None] > 0, pairs, pairs[:, ::-1])
    n_levels, marks = len(found.everyone), []
    by_level = np.split(pairs, n_levels), np.split(contrasts["p_value"], n_levels)
    for own, p_values in zip(*by_level, strict=True):
        higher, lower = own[_holm(p_values)].T
        below = (" ".join(map(str, np.sort(lower[higher == f]))) for f in range(rank))
        marks.append([f"\u25b2 {classes}" if classes else "" for classes in below])
    return marks


def _holm(p_values: Floats) -> Mask:
    """Mark the tests that are significant, with that chance of any false one among them."""
    order = np.argsort(p_values)
    passes = p_values[order] * np.arange(len(order), 0, -1) < SIGNIFICANT
    return np.asarray(np.logical_and.accumulate(passes)[np.argsort(order)])
