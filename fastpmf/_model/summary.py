"""A model in words."""

from typing import NamedTuple

import numpy as np

from fastpmf._base.errors import counted
from fastpmf._model import criteria
from fastpmf._model.model import Model
from fastpmf._model.report import Report
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Variable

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


def traits(model: Model, f: int, most: int = _TRAITS) -> list[Trait]:
    """List what sets class `f` apart, with one level at most from each variable."""
    schema, factors = model.schema, model.parameters.factors
    overall = factors @ model.weights
    excess = factors[:, f] - overall
    found: dict[int, Trait] = {}
    for row in np.argsort(-excess, kind="stable"):
        if excess[row] < 0.005 or len(found) == most:
            break
        n = int(np.searchsorted(schema.offsets, row, side="right")) - 1
        text = level_text(schema.variables[n], row - schema.offsets[n])
        found.setdefault(n, Trait(schema.names[n], text, factors[row, f], overall[row]))
    return list(found.values())


def telling_variables(model: Model) -> list[int]:
    """Rank the variables by their mutual information with the class."""
    factors = np.maximum(model.parameters.factors, 1e-300)
    overall = factors @ model.weights
    information = factors * np.log(factors / overall[:, None]) @ model.weights
    totals = np.add.reduceat(information, model.schema.offsets[:-1])
    return list(np.argsort(-totals, kind="stable").tolist())


def headline(model: Model) -> str:
    """Say how large the model is."""
    variables = counted(len(model.schema), "variable")
    return f"JointPMF of {variables} with {counted(model.rank, 'class', 'classes')}"


def fit_notes(model: Model) -> list[str]:
    """Say how the model was fitted."""
    notes = [] if model.report is None else _report_notes(model, model.report)
    if model.n_members > 1:
        notes += [
            f"It is an average of {model.n_members} fits, made for prediction, so its classes are "
            "not for interpreting.",
            "Fit with an integer rank for classes to interpret.",
        ]
    return notes


def _report_notes(model: Model, report: Report) -> list[str]:
    fitted = f"Fitted by {report.method.upper()}"
    if model.training is not None:
        noun = "weighted row" if model.training.weighted else "row"
        fitted += f" to {counted(round(model.training.n_rows, 1), noun)}"
    if report.method != "spa":
        ending = "converged in" if report.converged else "stopped after"
        fitted += f", {ending} {counted(report.n_iter, 'pass', 'passes')}"

    prior = "No prior"
    if smoothing := report.settings.get("smoothing"):
        prior = (
            f"Prior: {report.settings.get('prior')}, {counted(smoothing, 'pseudo-row')} per class"
        )
    if report.log_likelihood is None:
        return [f"{fitted}.", f"{prior}."]

    likelihood = f"Log-likelihood {report.log_likelihood:,.2f}"
    if model.training is not None and model.n_members == 1:
        n_parameters = model.parameters.n_free
        bic = criteria.bic(report.log_likelihood, n_parameters, model.training.n_rows)
        likelihood += f"; BIC {bic:,.2f}, with {counted(n_parameters, 'parameter')}"
    return [f"{fitted}.", f"{prior}.", f"{likelihood}."]


def summarise(model: Model, most: int = _MOST_CLASSES) -> str:
    """Give the first classes' sizes and what sets each apart."""
    lines = [headline(model), *fit_notes(model)]
    shown = 0 if model.n_members > 1 else min(model.rank, most)
    for f in range(shown):
        lines.append(f"\nClass {f}: {model.weights[f]:.1%}")
        for trait in traits(model, f):
            text = f"{shorten(trait.variable, _WIDTH)} = {shorten(trait.level, _WIDTH)}"
            lines.append(f"  {trait.within:4.0%} ({trait.overall:3.0%} overall)  {text}")
    if 0 < shown < model.rank:
        rest = model.weights[shown:]
        lines.append(f"\n{len(rest):,} more classes hold {rest.sum():.1%}.")
    return "\n".join(lines)


def shorten(value: object, width: int) -> str:
    """Fit a label on one line, keeping both ends, with no control characters."""
    text = "".join(c if c.isprintable() else " " for c in str(value))
    half = (width - 3) // 2
    return text if len(text) <= width else f"{text[:half]}...{text[-half:]}"
