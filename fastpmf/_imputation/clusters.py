"""Draw a column's gaps so that the rows of one cluster stay as alike as its observed ones are."""

import math

import numpy as np

from fastpmf._analysis.sampling_units import sum_by
from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._imputation.cells import Cells
from fastpmf._imputation.column_models import ColumnModel
from fastpmf._parts.margins import Drawn, pick
from fastpmf._rows.blocks import Dense
from fastpmf._schema.schema import Variable

# Observed cells beyond the first of each cluster. Fewer cannot show how alike its rows are.
_FEWEST_REPEATS = 10
# The standard errors, or the nats, by which the clusters must beat chance.
_ERRORS, _NATS = 2.0, 3.0
# A number with more levels has an effect for each cluster. Others have one for each level.
_MOST_ANSWERS = 7
# The imagined rows that may hold a cluster's shares to those of all.
_STRENGTHS = 4.0 ** np.arange(-3, 6)


class ClusteredColumn:
    """Variable `n`, given each row's cluster, the rows that observe it, and its `gaps`."""

    def __init__(self, variable: Variable, n: int, clusters: Ints, seen: Ints, gaps: Ints) -> None:
        self._variable, self._n, self._seen, self._gaps = variable, n, seen, gaps
        self._of_seen, self._of_gaps = clusters[seen], clusters[gaps]
        self._sizes = np.bincount(self._of_seen, minlength=clusters.max() + 1)
        # Each cluster's first observed row, or with none, its first gap.
        found, firsts = np.unique(np.append(self._of_seen, self._of_gaps), return_index=True)
        self._leaders = np.zeros(len(self._sizes), np.int64)
        self._leaders[found] = np.append(seen, gaps)[firsts]

    def redraw(self, rows: Dense, fit: ColumnModel, cells: Cells, rng: np.random.Generator) -> bool:
        """Draw the filled gaps again, if the clusters tell more than `fit`. Return whether so."""
        if len(self._seen) - np.count_nonzero(self._sizes) < _FEWEST_REPEATS:
            return False
        variable, n, gaps = self._variable, self._n, self._gaps
        held = [rows.codes[n], *([rows.numbers[n]] if n in rows.numbers else [])]
        if (held[-1][self._seen] == held[-1][self._leaders[self._of_seen]]).all():
            cells.write(rows, n, gaps, fit.draw(rows.take(gaps), rng), rng)
            for own in held:
                own[gaps] = own[self._leaders[self._of_gaps]]
            return True
        is_amount = variable.numeric and len(variable.labels) > _MOST_ANSWERS
        draw = self._amounts if is_amount or variable.edges is not None else self._answers
        if (drawn := draw(rows, fit, rng)) is not None:
            cells.write(rows, n, gaps, drawn, rng)
        return drawn is not None

    def _amounts(self, rows: Dense, fit: ColumnModel, rng: np.random.Generator) -> Drawn | None:
        """Give each cluster a random effect on the normal scores of the model's residuals."""
        from scipy.special import ndtr, ndtri

        ranks = fit.ranks(rows.take(self._seen), rng)
        scores, sizes = ndtri(np.clip(ranks, 1e-4, 1 - 1e-4)), self._sizes
        centre, n_rows, n_clusters = scores.mean(), len(scores), np.count_nonzero(sizes)
        means = np.bincount(self._of_seen, scores - centre, len(sizes)) / np.maximum(sizes, 1)
        within = np.square(scores - centre - means[self._of_seen]).sum() / (n_rows - n_clusters)
        # The analysis of variance: what the means' squares have beyond chance.
        excess = sizes @ means**2 - (n_clusters - 1) * within
        if excess <= _ERRORS * math.sqrt(2 * n_clusters) * within + 1e-9:
            return None
        between = excess / (n_rows - sizes @ sizes / n_rows)
        known = sizes * between / (sizes * between + within + 1e-300)
        effects = centre + rng.normal(known * means, np.sqrt((1 - known) * between))
        ranks = ndtr(rng.normal(effects[self._of_gaps], math.sqrt(within)))
        return fit.at(rows.take(self._gaps), ranks)

    def _answers(self, rows: Dense, fit: ColumnModel, rng: np.random.Generator) -> Drawn | None:
        """Tilt the model's chances by each cluster's answers over those that it expects there."""
        chances = fit.chances(rows.take(self._seen)) + 1e-12
        is_given: Mask = rows.codes[self._n, self._seen, None] == 1 + np.arange(chances.shape[1])
        counts, expected = (
            sum_by(self._of_seen, x, len(self._sizes))
            for x in (is_given.astype(np.float64), chances)
        )
        shares = chances.mean(axis=0)

        def score(prior: Floats) -> float:
            """Predict each observed cell from the rest of its cluster."""
            others = counts[self._of_seen] - is_given, expected[self._of_seen] - chances
            tilted = chances * (prior + others[0]) / (prior + np.maximum(others[1], 0))
            return float(np.log(tilted[is_given] / tilted.sum(axis=1)).sum())

        scores = [score(strength * shares) for strength in _STRENGTHS]
        if max(scores) - np.log(chances[is_given]).sum() < _NATS:
            return None
        prior = _STRENGTHS[np.argmax(scores)] * shares
        chances, uniforms = fit.chances(rows.take(self._gaps)) + 1e-12, rng.random(len(self._gaps))
        # Where nothing was observed, the first gap is drawn alone, and the others follow it.
        leads = np.flatnonzero(self._leaders[self._of_gaps] == self._gaps)
        firsts = pick(chances[leads], uniforms[leads])
        counts[self._of_gaps[leads], firsts], expected[self._of_gaps[leads]] = 1, chances[leads]
        tilted = chances * (rng.gamma(prior + counts) / (prior + expected))[self._of_gaps]
        levels = pick(tilted / tilted.sum(axis=1, keepdims=True), uniforms)
        levels[leads] = firsts
        return Drawn(levels)


def clustered_columns(
    variables: tuple[Variable, ...], clusters: Ints, rows: Dense, gaps: dict[int, Ints]
) -> dict[int, ClusteredColumn]:
    """Prepare the incomplete columns of unfilled `rows`, by their places."""
    assert rows.weights is not None
    seen = {n: np.flatnonzero((rows.codes[n] > 0) & (rows.weights > 0)) for n in gaps}
    return {n: ClusteredColumn(variables[n], n, clusters, seen[n], gaps[n]) for n in gaps}
