"""Phrases that a report's sections share."""

from collections.abc import Sequence

from fastpmf._model.summary import shorten
from fastpmf._schema.labels import Label

SIGNIFICANT = 0.05


def p_text(value: float) -> str:
    """Write a p-value."""
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def together(names: Sequence[object]) -> str:
    """List names as a sentence does."""
    *first, last = (shorten(name, 70) for name in names)
    return f"{', '.join(first)} and {last}" if first else last


def label_text(label: Label) -> Label:
    """Give words to the blank that is a tick box's other answer."""
    return "Not ticked" if label == "" else label
