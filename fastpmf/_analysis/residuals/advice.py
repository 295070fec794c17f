"""The residuals in words, and the groups that would cure the worst."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fastpmf._base.errors import counted, listing
from fastpmf._model.model import Model
from fastpmf._model.text_table import text_table
from fastpmf._parts.assign_groups import obstacle
from fastpmf._parts.kinds import SHAPES
from fastpmf._schema.labels import Array, Name
from fastpmf._schema.schema import Variable

# A residual above this shows dependence within classes.
POOR_RESIDUAL = 4
# The pairs that one piece of advice cures, since each cure changes the other residuals.
WORST_PAIRS = 5
_PRINTED_PAIRS = 10


class Residuals(dict[str, Array]):
    """A table of residuals, which prints as its worst pairs and their cure."""

    def __init__(self, table: Mapping[str, Array], model: Model) -> None:
        super().__init__(table)
        self._model = model

    def __str__(self) -> str:
        n_pairs, n_poor = len(self["residual"]), (self["residual"] > POOR_RESIDUAL).sum()
        if not n_pairs:
            return "There is no pair of variables to check."
        shown = {name: column[:_PRINTED_PAIRS] for name, column in self.items()}
        shown |= {name: np.array(list(map(str, shown[name]))) for name in ("first", "second")}
        shown["n_rows"] = np.array([f"{size:,.0f}" for size in shown["n_rows"]])
        verdict = (
            f"Of {counted(n_pairs, 'pair')}, {n_poor:,} {'has' if n_poor == 1 else 'have'} a "
            f"residual over {POOR_RESIDUAL}, which shows dependence within classes."
        )
        notes = [verdict, *advice(self._model, self, lambda groups: f"dependent={groups}")]
        # The last may be code to copy, which a break inside a name would spoil.
        return "\n".join(
            [text_table(shown), *(textwrap.fill(n, 96) for n in notes[:-1]), notes[-1]]
        )


def worst_pairs(table: Mapping[str, Array]) -> list[tuple[Name, Name, float]]:
    """List the first few poor pairs, with their residuals."""
    columns = (table[name][:WORST_PAIRS].tolist() for name in ("first", "second", "residual"))
    return [pair for pair in zip(*columns, strict=True) if pair[2] > POOR_RESIDUAL]


def advice(
    model: Model, table: Mapping[str, Array], write: Callable[[Sequence[Sequence[Name]]], str]
) -> list[str]:
    """Say which of the worst pairs cannot be joined, and `write` the groups that join the rest."""
    groups, notes = list(model.schema.dependent), []
    for *pair, _ in worst_pairs(table):
        touched = [group for group in groups if set(group) & set(pair)]
        merged = tuple(sorted(set(pair).union(*touched), key=model.schema.index))
        if reason := obstacle([_once_grouped(model, name) for name in merged]):
            notes.append(f"{listing(merged)} cannot be a group, since {reason}")
        else:
            groups = [*(group for group in groups if group not in touched), merged]
    if tuple(groups) != model.schema.dependent:
        is_em = model.report is None or model.report.method == "em"
        how = "fit" if is_em else "fit the rows by EM"
        notes.append(f"To join the worst pairs, {how} with {write(groups)}")
    return list(dict.fromkeys(notes))


def _once_grouped(model: Model, name: Name) -> Variable:
    """Return a variable as `fit` would have it in a group: if binned, smooth unless asked not."""
    variable, asked = model.schema[name], model.settings.get("shapes", "auto")
    is_asked = name in asked if isinstance(asked, Mapping) else asked != "auto"
    if is_asked or not variable.is_free or variable.edges is None:
        return variable
    if len(variable.labels) < SHAPES["smooth"].fewest_levels:
        return variable
    constants = SHAPES["smooth"].constants(variable, model.factor(name) @ model.weights)
    return replace(variable, shape="smooth", constants=constants)
