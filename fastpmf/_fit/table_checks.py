"""Compare a fit with the tables that it was given."""

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import listing, warn
from fastpmf._marginals.marginal_counts import MarginalCounts
from fastpmf._marginals.noise import row_shares
from fastpmf._marginals.samples import Samples
from fastpmf._model.marginal import joint_cells
from fastpmf._model.match import TableMatch
from fastpmf._parameters import Parameters


def check_links(counts: MarginalCounts) -> None:
    """Warn if the variables fall into sets that no chain of tables joins."""
    from scipy.sparse.csgraph import connected_components

    samples, names = Samples.of(counts), counts.schema.names
    n_sets, sets = connected_components(samples.by_pair(samples.n_rows, len(names)) > 0)
    if n_sets > 1:
        is_main = sets == np.bincount(sets).argmax()
        apart, main = ([names[n] for n in np.flatnonzero(part)] for part in (~is_main, is_main))
        warn(
            f"No table links {listing(apart)} with {listing(main)}, so the model cannot know how "
            "they go together. Add a table that holds one of each, or do not ask it that."
        )


def table_match(counts: MarginalCounts, model: Parameters) -> TableMatch:
    """Measure how far each table is from the model's, and from what chance would leave."""
    samples, offsets = Samples.of(counts), model.offsets
    # The variance of a share is `share * (1 - share) * sampling + noise`.
    sampling = np.zeros(len(samples.n_rows)) if counts.exact else row_shares(samples.n_rows)
    noise = samples.variances / samples.n_rows / samples.n_rows
    errors = np.zeros((2, len(noise)))

    owners = counts.schema.owners
    # The pairs are in the order of their first variables, and each one's are compared together.
    bounds = np.searchsorted(samples.places[samples.orders == 2, 0], np.arange(len(offsets)))
    for n in np.flatnonzero(np.diff(bounds)).tolist():
        tables = np.arange(bounds[n], bounds[n + 1])
        others = samples.places[tables, 1]
        sizes = counts.schema.sizes[others]
        columns = np.flatnonzero(np.isin(owners, others))
        each = tables.repeat(sizes)
        seen = counts.pairs[offsets[n] : offsets[n + 1], columns] / samples.n_rows[each]
        expected = (model.factor(n) * model.weights) @ model.factors[columns].T
        by_column = _distances(seen, expected, sampling[each], noise[each]).sum(axis=1)
        errors[:, tables] = np.add.reduceat(by_column, sizes.cumsum() - sizes, axis=1)

    others = counts.singles | counts.triples
    for t, (places, table) in enumerate(others.items(), start=bounds[-1]):
        expected = joint_cells(model.weights, [model.factor(n) for n in places])
        seen = table.ravel() / samples.n_rows[t]
        errors[:, t] = _distances(seen, expected, sampling[t], noise[t]).sum(axis=1)

    worst = int(np.argmax(errors[0] - errors[1]))
    names = tuple(counts.schema.names[n] for n in samples.key(worst))
    (mean, usual), (error, by_chance) = errors.mean(axis=1).tolist(), errors[:, worst].tolist()
    return TableMatch(len(noise), mean, usual, names, error, by_chance)


def _distances(seen: Floats, expected: Floats, sampling: Floats, noise: Floats) -> Floats:
    """Return half of each cell's distance from the model, and that half's mean by chance."""
    spread = np.sqrt(2 / np.pi * (np.maximum(expected * (1 - expected), 0) * sampling + noise))
    # A cell that is expected to be empty cannot be off by more than twice its share, on average.
    most = 2 * expected + np.sqrt(noise)
    return np.array([np.abs(seen - expected) / 2, np.minimum(spread, most) / 2])
