"""The values for the section of a report that regresses the class on the covariates."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from fastpmf._analysis.structural.auxiliary import Auxiliary
from fastpmf._analysis.structural.effects import Effect, contains
from fastpmf._cli.report.findings import Findings, Prediction
from fastpmf._cli.report.wording import SIGNIFICANT, label_text, p_text, together
from fastpmf._model.html import Cell, Heading, Row
from fastpmf._model.summary import beside

# Odds ratios beyond this, or its inverse, come from a class that has no rows at some value.
_MOST_ODDS = 1000


def section(findings: Findings, reword: Callable[[str], str]) -> dict[str, object] | None:
    """Tabulate each covariate's odds ratios, with a number's per a round step."""
    if findings.prediction is None:
        return None
    found, notes = findings.prediction
    return {
        "notes": list(map(reword, notes)),
        "rows": found and list(_rows(found, findings.model.rank)),
        "n_rows": found and found.regression.n_rows,
        "has_interaction": found and any(effect[1:] for effect in found.effects.members),
    }


def _rows(found: Prediction, rank: int) -> Iterator[Row | Heading]:
    regression, covariates = found.regression, found.effects.columns
    parts = [regression.table[name] for name in ("odds_ratio", "low", "high", "p_value")]
    # By term, without the intercept, and then by class.
    terms = iter(np.column_stack(parts).reshape(rank - 1, -1, 4).swapaxes(0, 1)[1:])
    for effect, p in zip(found.effects.members, regression.tests["p_value"], strict=True):
        names = [covariates[n].name for n in effect]
        yield Heading(names, f"{_where(found, effect)}{p_text(p)} overall")
        for changes in product(*(_changes(found, covariates[n]) for n in effect)):
            yield Row(" \u00d7 ".join(changes), [_cell(*figures) for figures in next(terms)])


def _changes(found: Prediction, covariate: Auxiliary) -> list[str]:
    """Say what change each of a covariate's terms stands for."""
    if covariate.labels is None:
        return [f"{covariate.name}, per {found.scales[covariate.name].step:,.15g} more"]
    first, *others = map(label_text, covariate.labels)
    return [f"{label}, against {first}" for label in others]


def _where(found: Prediction, effect: Effect) -> str:
    """Say at which values of the covariates that it interacts with an effect holds."""
    wider = (each for each in found.effects.members if contains(each, effect))
    places = sorted({n for each in wider for n in each if each.count(n) > effect.count(n)})
    values = []
    for each in (found.effects.columns[n] for n in places):
        value = (
            str(label_text(each.labels[0]))
            if each.labels
            else f"{found.scales[each.name].origin:,.15g}"
        )
        values.append(f"{each.name}{beside(each.name, value, ' is ')}{value}")
    return f"where {together(values)}; " if values else ""


def _cell(ratio: float, low: float, high: float, p: float) -> Cell:
    span = f"{_ratio(low)} to {_ratio(high)}"
    return Cell(_ratio(ratio), span, p_text(p), "significant" * bool(p < SIGNIFICANT))


def _ratio(value: float) -> str:
    if not 1 / _MOST_ODDS <= value <= _MOST_ODDS:
        return f"over {_MOST_ODDS:,}" if value > 1 else f"under {1 / _MOST_ODDS}"
    return f"{value:.{3 if value < 0.1 else 2 if value < 10 else 1}f}"
