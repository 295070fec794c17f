"""A model as plain text."""

from collections.abc import Callable

from fastpmf._base.errors import listing
from fastpmf._model import summary
from fastpmf._model.class_descriptions import Measure, Trait, descriptions, unasked
from fastpmf._model.model import Model
from fastpmf._model.summary import WIDTH, shorten

_MOST_CLASSES = 12


def summarise(model: Model, most: int = _MOST_CLASSES, reword: Callable[[str], str] = str) -> str:
    """Give the first classes' sizes and what sets each apart, after notes in the caller's words."""
    lines = [summary.headline(model), *map(reword, summary.fit_notes(model))]
    shown = min(model.rank, most) if summary.has_classes_to_show(model) else 0
    for f, found in enumerate(descriptions(model, shown)):
        lines += [f"\nClass {f}: {model.weights[f]:.1%}", *map(_line, found)]
        if names := unasked(model, f):
            lines.append(f"  Not asked: {listing(names, 2)}")
    if 0 < shown < model.rank:
        rest = model.weights[shown:]
        lines.append(f"\n{len(rest):,} more classes hold {rest.sum():.1%}.")
    return "\n".join(lines)


def _line(found: Trait | Measure) -> str:
    name = shorten(found.variable, WIDTH)
    if isinstance(found, Measure):
        return f"  {name}: {found.text}"
    text = name + summary.beside(name, found.level, " = ") + shorten(found.level, WIDTH)
    return f"  {found.within:4.0%} ({found.comparison:>11})  {text}"
