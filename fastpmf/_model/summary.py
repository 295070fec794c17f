"""A model in words."""

from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._model.report import Report
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, Variable

_MOST_CLASSES = 12
_TRAITS = 4
_WIDTH = 64


class Trait(NamedTuple):
    """A level that is more common in a class than overall."""

    variable: Name
    level: str
    within: float
    overall: float


def level_text(variable: Variable, level: int) -> str:
    """Write a level as its label, or a bin as its range."""
    edges, label = variable.edges, variable.labels[level]
    if not edges:
        if label == "":
            return "(blank)"
        return f"{label:.10g}" if isinstance(label, float) else str(label)
    if level == 0:
        return f"up to {edges[0]:.10g}"
    return f"over {edges[level - 1]:.10g}" + (f" to {edges[level]:.10g}" if edges[level:] else "")


def traits(schema: Schema, params: Floats, f: int, most: int = _TRAITS) -> list[Trait]:
    """List what sets class `f` apart, with one level at most from each variable."""
    overall = params[:-1] @ params[-1]
    lift = params[:-1, f] - overall
    found: dict[int, Trait] = {}
    for row in np.argsort(-lift, kind="stable"):
        if lift[row] < 0.005 or len(found) == most:
            break
        n = int(np.searchsorted(schema.offsets, row, side="right")) - 1
        text = level_text(schema.variables[n], row - schema.offsets[n])
        found.setdefault(n, Trait(schema.names[n], text, params[row, f], overall[row]))
    return list(found.values())


def telling_variables(schema: Schema, params: Floats) -> list[int]:
    """Rank the variables by how much they say about the class."""
    stacked = np.maximum(params[:-1], 1e-300)
    information = stacked * np.log(stacked / (stacked @ params[-1:].T)) @ params[-1]
    totals = np.add.reduceat(np.append(information, 0), schema.offsets)[:-1]
    return list(np.argsort(-totals, kind="stable").tolist())


def headline(schema: Schema, params: Floats) -> str:
    """Say how large the model is."""
    rank = params.shape[1]
    variables = f"{len(schema):,} variable{'s' * (len(schema) != 1)}"
    return f"JointPMF of {variables} with {rank:,} class{'es' * (rank != 1)}"


def n_averaged(report: Report | None) -> int:
    """Count the fits that a model is the mean of."""
    return int(report.settings.get("n_average", 1)) if report else 1


def fit_notes(report: Report | None) -> list[str]:
    """Say how the model was fitted."""
    if report is None:
        return []
    ending = "converged in" if report.converged else "stopped after"
    note = f"Fitted by {report.method.upper()}"
    if report.method != "spa":
        note += f", {ending} {report.n_iter:,} pass{'es' * (report.n_iter != 1)}"
    if report.log_likelihood is not None:
        note += f"; log-likelihood {report.log_likelihood:,.2f}"
    if n_averaged(report) == 1:
        return [note + "."]
    return [
        note + ".",
        f"It is an average of {n_averaged(report)} fits, made for prediction, so its classes are "
        "not for interpreting.",
        "Fit with an integer rank for classes to interpret.",
    ]


def summarise(
    schema: Schema, params: Floats, report: Report | None, most: int = _MOST_CLASSES
) -> str:
    """Give the first classes' sizes and what sets each apart."""
    lines = [headline(schema, params), *fit_notes(report)]
    shown = 0 if n_averaged(report) > 1 else min(params.shape[1], most)
    for f in range(shown):
        lines.append(f"\nClass {f}: {params[-1, f]:.1%}")
        for trait in traits(schema, params, f):
            text = f"{shorten(trait.variable, _WIDTH)} = {shorten(trait.level, _WIDTH)}"
            lines.append(f"  {trait.within:4.0%} ({trait.overall:3.0%} overall)  {text}")
    if 0 < shown < params.shape[1]:
        lines.append(
            f"\n{params.shape[1] - shown:,} more classes hold {params[-1, shown:].sum():.1%}."
        )
    return "\n".join(lines)


def shorten(value: object, width: int) -> str:
    """Fit a label on one line, keeping both ends, with no control characters."""
    text = "".join(c if c.isprintable() else " " for c in str(value))
    half = (width - 3) // 2
    return text if len(text) <= width else f"{text[:half]}...{text[-half:]}"
