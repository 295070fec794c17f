"""Who answered each of a model's variables."""

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Mask
from fastpmf._model.model import Model, implied_counts
from fastpmf._rows.blocks import Block, Dense, weights_of

# A class is due its share of a variable's answers. With fewer due, chance may leave it none.
_FEWEST_DUE = 5


def count_people(block: Block) -> Floats:
    """Count the rows that answered each variable, once each, whatever weight they have."""
    is_counted = weights_of(block) > 0
    if isinstance(block, Dense):
        return np.asarray(np.count_nonzero((block.codes > 0) & is_counted, axis=1), np.float64)
    found = np.bincount(block.variables(), is_counted[block.rows()], len(block.offsets) - 1)
    return np.asarray(found, np.float64)


def n_answered(model: Model) -> Floats | None:
    """Return how many people answered each variable, if that is known."""
    if model.counts is None or model.training is None:
        return None
    # A frequency stands for so many people, but a row of relative weight is one person.
    if model.has_relative_weights and model.training.weighted:
        return model.counts.people
    return model.counts.observed(model.schema.offsets)


def observed_shares(model: Model) -> tuple[Floats, Floats]:
    """Return each level's share of its variable's answers, and who answered, by variable and class.

    A model that has no counts gives its own marginals, and its class weights.
    """
    counts = model.counts or implied_counts(model.parameters, 1.0)
    answered = counts.answered(model.parameters)
    totals = np.maximum(answered.sum(axis=1), 1e-300).repeat(model.schema.sizes)
    return counts.levels / totals, answered


def answering_rates(model: Model) -> Floats:
    """Return the share of each class that answered each variable, by variable and class."""
    n_rows = model.training.n_rows if model.training and model.counts else 1.0
    return observed_shares(model)[1] / np.maximum(n_rows * model.weights, 1e-300)


def never_asked(model: Model, places: list[int] | slice = slice(None)) -> Mask:
    """Mark, by variable and class, where next to none of a class answered.

    The class's table there comes from the prior, the start, or a few rows of other classes.
    """
    if model.counts is None or model.counts.by_class is None:
        return np.zeros((len(model.schema), model.rank), bool)[places]
    answered = model.counts.by_class[places]
    due = np.outer(answered.sum(axis=1), model.weights)
    return (answered < np.maximum(policy.STRAY_SHARE * due, 1)) & (due >= _FEWEST_DUE)
