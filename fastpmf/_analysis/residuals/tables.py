"""Pearson's chi-squared between the observed and the expected table of each pair of labels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastpmf._analysis.sample import has_gaps, pairs_of, weighted_pairs
from fastpmf._base.checks import Floats, Ints
from fastpmf._marginals.marginal_counts import Pairs, pair_totals
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, weights_of
from fastpmf._schema.schema import Schema


class Tests(NamedTuple):
    """One entry for each of some pairs of variables, which are given by their places."""

    first: Ints
    second: Ints
    chi2: Floats
    df: Ints
    n_rows: Floats


def table_tests(model: Model, counts: Floats, expected: Floats | None = None) -> Tests:
    """Compare stacked pair counts with those `expected`, by default from the model's marginals."""
    schema, stacked = model.schema, model.parameters.factors
    pairs = Pairs(counts, schema.offsets)
    if expected is None:
        expected = pairs.spread(pairs.totals) * (stacked * model.weights @ stacked.T)
    chi2 = pair_totals((counts - expected) ** 2 / np.maximum(expected, 1e-9), schema.offsets)
    freedom = np.outer(schema.sizes - 1, schema.sizes - 1)
    j, k = np.nonzero(np.triu(pairs.available))
    return Tests(j, k, chi2[j, k], freedom[j, k], pairs.totals[j, k])


def label_tests(model: Model, block: Block, posterior: Floats, labels: Ints) -> Tests:
    """Test the pairs among `labels`. The other variables' levels would only fill the memory."""
    schema = Schema(model.schema.variables[n] for n in labels)
    found = schema.locate(model.schema)
    factors = model.parameters.factors[found >= 0]
    part = Model(schema, Parameters.of(factors, model.weights, schema.offsets))
    block = replace(block, numbers={}).recode(found, schema.offsets)
    expected = _expected_with_gaps(schema, block, posterior) if has_gaps(block) else None
    tests = table_tests(part, pairs_of(part, block).pairs, expected)
    return tests._replace(first=labels[tests.first], second=labels[tests.second])


def _expected_with_gaps(schema: Schema, block: Block, posterior: Floats) -> Floats:
    """Expect each pair to be independent within each class of the rows that observe it."""
    owners, firsts = schema.owners, schema.offsets[:-1]
    expected = np.zeros((len(owners), len(owners)))
    for shares in (weights_of(block)[:, None] * posterior).T:
        # The class's count of each level, among the rows that observe each other variable.
        counts = np.add.reduceat(weighted_pairs(block, shares), firsts, axis=1)
        sizes = np.add.reduceat(counts, firsts)
        expected += (counts / np.maximum(sizes[owners], 1e-300))[:, owners] * counts.T[owners]
    return expected
